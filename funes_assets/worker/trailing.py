"""The one trailing push. Its arguments are the descriptor of the lock that it holds, and the seconds to wait."""

import os
import sys
import time
from pathlib import Path

from funes_assets.worker.markers import owed_push_file

POLL_S = 1.0


def main(lock: int, wait_s: float) -> None:
    os.set_inheritable(lock, False)
    owed, due = owed_push_file(Path(os.environ["FUNES_HOME"])), time.monotonic() + wait_s
    while owed.exists() and time.monotonic() < due:  # It goes with a push that went sooner, or with the home.
        time.sleep(POLL_S)
    os.close(lock)
    if owed.exists():
        _push()


def _push() -> None:
    from funes_assets.worker import pushes
    from funes_assets.worker.unattended import attempt
    from recall_service.settings import load_settings
    from recall_service.startup import keep_pandas_from_lance

    keep_pandas_from_lance()
    settings = load_settings()
    attempt(settings, "push", pushes.push_owed)
    attempt(settings, "push", pushes.arrange_trailing_push)


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
