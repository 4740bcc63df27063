"""The pulls that a query starts in the background: `python -m funes_assets.worker.refresh REMOTE…`.

It runs on a base install too.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from funes_assets.embedding.pulled import embed_pulled
from recall_service.errors import FunesError
from recall_service.settings import load_settings
from recall_service.startup import keep_pandas_from_lance
from recall_service.sync.binding import read_bindings
from recall_service.sync.mirror import other_mirror
from recall_service.sync.others import pull_other
from recall_service.sync.pull import pull_all


def refresh(remotes: Sequence[str]) -> None:
    settings = load_settings()
    bound = {binding.remote for binding in read_bindings(settings)}
    for remote in remotes:
        # A failure is recorded for the next query to tell, and a pull that is under way makes this one needless.
        with suppress(FunesError, TimeoutError):
            if remote in bound:
                pull_all(settings, remote=remote, wait=False)
            elif (mirror := other_mirror(settings, remote)).memory_dir.exists():
                pull_other(settings, mirror, wait=False)
    if bound.intersection(remotes):
        embed_pulled(settings)


if __name__ == "__main__":
    keep_pandas_from_lance()
    if sys.platform != "win32":
        os.nice(10)  # The query that started this is still running.
    refresh(sys.argv[1:])
