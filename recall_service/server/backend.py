"""What stands behind every transport. Importing it loads no table or model, so that a handshake never waits."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

from recall_service.errors import FunesError, MemoryUnusable, describe
from recall_service.search.caller import Caller
from recall_service.settings import Settings

if TYPE_CHECKING:
    from recall_service.server.answers import Answers

Result = TypeVar("Result")
Remember = Callable[..., str]
"""Saves a note, given the settings and the tool's arguments by name, and says what became of it."""

# More would only share the same cores, and each thread keeps the memory that its largest read needed.
_READERS = ThreadPoolExecutor(4, thread_name_prefix="read")
_loading = threading.Lock()
SETTLE_S = 1.0


@dataclass(frozen=True)
class Backend:
    """Cheap to make: all of a process's backends share the tables and the models."""

    settings: Settings
    memory: str | None = None
    caller: Caller = field(default_factory=Caller)
    """A server for many knows no folder of theirs, and so reads no working tree."""
    before_read: Callable[[], Settings] | None = None
    """For a backend that is kept: gives the settings as they are now, and may wait or refuse the read."""

    async def run(self, work: Callable[["Answers"], Result]) -> Result:
        """Do a read on a worker thread. A client that leaves does not have to wait for it."""

        def read() -> Result:
            current = replace(self, settings=self.before_read()) if self.before_read else self
            return work(current._loaded())

        try:
            return await asyncio.wrap_future(_READERS.submit(copy_context().run, read))
        except (OSError, ValueError) as error:
            raise MemoryUnusable(describe(error)) from None

    def warm_up(self, after_s: float = 0) -> None:
        """Load the tables and models in the background."""
        timer = threading.Timer(after_s, self.load)
        timer.daemon = True
        timer.start()

    def load(self) -> None:
        # The first real call meets the same failure, and has someone to tell.
        with suppress(FunesError, OSError, ValueError):
            self._loaded().warm_up()

    def keep_warm(self, leaving: threading.Event) -> None:
        """Load what each turn adds while its agent is not waiting. A table that is still changing is left alone."""
        seen = loaded = self._versions()
        while not leaving.wait(SETTLE_S):
            before, seen = seen, self._versions()
            if before == seen != loaded:
                self.load()
                loaded = seen

    def _versions(self) -> list[int]:
        with suppress(FunesError, OSError, ValueError):
            return self._loaded().table_versions()
        return []

    def _loaded(self) -> "Answers":
        with _loading:
            from recall_service.server.answers import Answers

            return Answers(self.settings, self.memory, self.caller)
