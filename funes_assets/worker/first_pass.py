"""`add`'s first pass. It runs as a process of its own, since a download or a huge transcript ignores deadlines."""

import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from funes_assets.worker.unattended import attempt, embed_step, index_step
from recall_service.settings import Settings, load_settings
from recall_service.startup import keep_pandas_from_lance
from recall_service.sync.pull import pull_all

# Left for the last batch to commit, before the process is killed. The memory survives that too.
WINDING_DOWN_S = 8


def run_first_pass(agents: Sequence[str], steps: Sequence[str], limit_s: float) -> None:
    """Steps are `index`, `pull` and `embed`. Their failures are in the ledger."""
    command = [
        sys.executable,
        "-P",
        "-m",
        "funes_assets.worker.first_pass",
        ",".join(agents),
        str(limit_s - WINDING_DOWN_S),
        *steps,
    ]
    with suppress(subprocess.TimeoutExpired):
        null = subprocess.DEVNULL
        subprocess.run(command, stdin=null, stdout=null, stderr=null, timeout=limit_s, check=False)


def _take_steps(settings: Settings, agents: Sequence[str], steps: Sequence[str], deadline: float) -> None:
    if "index" in steps:
        index_step(settings, "add", agents, deadline)
    if "pull" in steps:  # Before embedding, because the remote's model wins.
        attempt(settings, "pull", lambda current: pull_all(current).require())
    if "embed" in steps:
        embed_step(settings, "add", deadline)


if __name__ == "__main__":
    keep_pandas_from_lance()
    _take_steps(load_settings(), sys.argv[1].split(","), sys.argv[3:], time.monotonic() + float(sys.argv[2]))
