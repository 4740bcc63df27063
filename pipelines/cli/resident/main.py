"""The resident service's process, which a client starts: `python -m pipelines.cli.resident.main HOME LOCK SOCKET`."""

import gc
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from pipelines.cli.resident import commands
from pipelines.cli.resident.reviews import REVIEWS
from pipelines.cli.root import find_command
from recall_service.caller import Client, acting_for
from recall_service.errors import FunesError
from recall_service.reports.service import record_holder
from recall_service.server.allocators import limit_allocators
from recall_service.server.backend import Backend
from recall_service.server.requests import Decline, Request
from recall_service.server.service import Service
from recall_service.settings import load_settings
from recall_service.startup import keep_pandas_from_lance

# A model that has to be downloaded must not hold up the reads that need none.
WARM_UP_WAIT_S = 10


class Handlers:
    """The socket is served from the first moment, while the libraries load: first those that a handshake needs."""

    def __init__(self) -> None:
        self._can_shake_hands, self._can_read = threading.Event(), threading.Event()

    def load(self, starter: Client, leaving: threading.Event) -> None:
        try:
            import_module("pipelines.cli.resident.answering")
            find_command("mcp")
            self._can_shake_hands.set()
            import_module("recall_service.server.answers")
            import_module("recall_service.server.hooks")
            commands.load_commands()
            threading.Timer(WARM_UP_WAIT_S, self._can_read.set).start()
            with acting_for(starter), suppress(FunesError):
                Backend(load_settings(starter.environ)).load()
            gc.freeze()  # Or every full collection walks the libraries' objects again, while an agent waits.
        finally:
            self._can_shake_hands.set()
            self._can_read.set()
        with acting_for(starter), suppress(FunesError):
            Backend(load_settings(starter.environ)).keep_warm(leaving)

    def answer(self, name: str, request: Request) -> object:
        if name in ("mcp", "mcp-options"):
            self._can_shake_hands.wait()
            return self._message(request) if name == "mcp" else commands.read_mcp_options(request)
        if name in ("command", "ping"):
            self._can_read.wait()
            return commands.run_command(request) if name == "command" else os.getpid()
        if name != "remind" or not self._can_read.is_set() or REVIEWS.is_pending(request.settings, wait=False):
            raise Decline
        from recall_service.server.hooks import remind

        return remind(request)

    def _message(self, request: Request) -> object:
        from pipelines.cli.resident.answering import answer
        from recall_service.server.messages import Message, Outcome

        message = Message.of(request.payload["line"])
        if message.method == "tools/call":
            if message.parameter("name") == "remember":
                return Outcome(writes=True)
            self._can_read.wait()
        return answer(message, request.payload, request.settings, request.folder)


def serve(home: str, lock: int, listener: socket.socket) -> None:
    record_holder(lock)
    starter = Client({**os.environ, "FUNES_HOME": home}, Path(home))
    # These belong to the client that started the service, and no other may be answered under them.
    for name in [name for name in os.environ if name.startswith(("FUNES_", "GIT_"))]:
        del os.environ[name]
    keep_pandas_from_lance()
    limit_allocators()
    commands.take_over_streams()
    handlers = Handlers()
    service = Service(starter.environ, lock, listener, handlers.answer)
    signal.signal(signal.SIGTERM, lambda *_: service.leaving.set())
    threading.Thread(target=handlers.load, args=[starter, service.leaving], daemon=True).start()
    service.run()


if __name__ == "__main__":
    try:
        serve(sys.argv[1], int(sys.argv[2]), socket.socket(fileno=int(sys.argv[3])))
    finally:
        # A read may still be running in a native library, and a review in a child. Both can be cut off at any point.
        with suppress(OSError):
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)
