"""Masking stored text by newer rules before a server replies. It runs in a process of its own, to keep that light."""

import subprocess
import sys
import threading
import time
from collections.abc import Mapping

from recall_service.caller import caller_environ
from recall_service.errors import MemoryUnusable
from recall_service.settings import Settings, load_settings
from recall_service.startup import can_index, keep_pandas_from_lance
from recall_service.store.secret_records import is_review_due, rules_stamp

# An agent that waited much longer would give up on its call.
WAIT_S = 20
RETRY_AFTER_S = 300
BEING_MASKED = "Stored text is being masked by newer redaction rules. Try again in a minute."


class Reviews:
    def __init__(self) -> None:
        self._changing = threading.Lock()
        self._running: dict[str, tuple[threading.Thread, float]] = {}
        self._retry_at: dict[str, float] = {}

    def is_pending(self, settings: Settings, *, wait: bool) -> bool:
        """Starts the review if it is due. A mistake in a new rule stops writing, and must not stop reading."""
        if not (is_review_due(settings) and can_index()):
            return False
        stamp = rules_stamp(settings)
        with self._changing:
            if time.monotonic() < self._retry_at.get(stamp, 0):
                return False
            if stamp not in self._running:
                thread = threading.Thread(target=self._review, args=[stamp, caller_environ()], daemon=True)
                self._running[stamp] = thread, time.monotonic() + WAIT_S
                thread.start()
            thread, wait_until = self._running[stamp]
        thread.join(wait_until - time.monotonic() if wait else 0)
        return thread.is_alive()

    def _review(self, stamp: str, environ: Mapping[str, str]) -> None:
        command = [sys.executable, "-P", "-m", __name__]
        try:
            if subprocess.run(command, env=environ, input=b"", capture_output=True).returncode:
                self._retry_at[stamp] = time.monotonic() + RETRY_AFTER_S
        finally:
            with self._changing:
                del self._running[stamp]


REVIEWS = Reviews()


def reviewed_settings() -> Settings:
    """The settings as they are now, once stored text is masked by their rules."""
    settings = load_settings()
    if REVIEWS.is_pending(settings, wait=True):
        raise MemoryUnusable(BEING_MASKED)
    return settings


if __name__ == "__main__":
    keep_pandas_from_lance()
    from funes_assets.secrets.review import rescan

    rescan(load_settings())
