"""The resident service: it takes requests from its socket, and runs each as its client would have."""

import socket
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from recall_service import sockets
from recall_service.caller import Client, acting_for
from recall_service.errors import FunesError
from recall_service.server.allocators import release_memory
from recall_service.server.lifetime import Lifetime
from recall_service.server.requests import Decline, Request
from recall_service.server.surroundings import Surroundings
from recall_service.settings import ServiceSettings, load_settings

TICK_S = 0.5
CHECK_FILES_EVERY_S = 2
WORKERS = 16
CLIENT_PATIENCE_S = 10
# After this long a client does the work itself, and after that long the service makes way for a sound one.
GIVE_UP_AFTER_S, STUCK_AFTER_S = 45, 600
FINISH_WITHIN_S = 2


class Service:
    def __init__(
        self, environ: Mapping[str, str], lock: int, listener: socket.socket, answer: Callable[[str, Request], object]
    ) -> None:
        """`environ` is that of the client that started it."""
        self._environ, self._listener, self._handle = environ, listener, answer
        self._lifetime, self._surroundings = Lifetime(Path(environ["FUNES_HOME"]), lock), Surroundings()
        self._workers = ThreadPoolExecutor(WORKERS, thread_name_prefix="request")
        self._running: dict[Future[object], float] = {}
        self._last_used = time.monotonic()
        self._has_grown = False
        self.leaving = threading.Event()

    def run(self) -> None:
        """Returns when the process should exit. Its lock keeps the next service from starting until it has."""
        threading.Thread(target=self._accept, daemon=True).start()
        try:
            check_at = 0.0
            while not self._lifetime.is_displaced():
                if time.monotonic() > check_at:
                    check_at = time.monotonic() + CHECK_FILES_EVERY_S
                    if self._lifetime.is_outdated() or self._is_stuck() or self._is_idle():
                        break
                    self._shrink()
                if self.leaving.wait(TICK_S):
                    break
        finally:
            self.leaving.set()
            self._lifetime.stop_listening()
        wait(self._running.copy(), FINISH_WITHIN_S)

    def _shrink(self) -> None:
        if self._has_grown and not self._running:
            self._has_grown = False
            release_memory()

    def _is_stuck(self) -> bool:
        return any(time.monotonic() - began > STUCK_AFTER_S for began in self._running.copy().values())

    def _is_idle(self) -> bool:
        if self._running or self._lifetime.has_agents():
            self._last_used = time.monotonic()
        return time.monotonic() - self._last_used > self._idle_s()

    def _idle_s(self) -> float:
        with suppress(FunesError):
            return load_settings(self._environ).service.idle_s
        return ServiceSettings().idle_s

    def _accept(self) -> None:
        try:
            while True:
                with suppress(ConnectionAbortedError):
                    threading.Thread(target=self._attend, args=[self._listener.accept()[0]], daemon=True).start()
        finally:
            self.leaving.set()

    def _attend(self, connection: socket.socket) -> None:
        """A connection that is closed with no reply tells its client to look for the next service."""
        with connection, suppress(OSError, EOFError, ValueError, TypeError, KeyError):
            connection.settimeout(CLIENT_PATIENCE_S)
            message = sockets.receive(connection)
            # Of two installs the later one serves, so that they do not keep replacing each other.
            if self._lifetime.is_displaced() or message["install"][0] > self._lifetime.install[0]:
                self.leaving.set()
            if self.leaving.is_set():
                return
            if (message["protocol"], message["install"]) == (sockets.PROTOCOL, self._lifetime.install):
                self._reply(connection, message)
            else:
                sockets.send(connection, (sockets.DECLINED, None))

    def _reply(self, connection: socket.socket, message: dict[str, Any]) -> None:
        on_delivery: list[Callable[[], object]] = []
        caller = Client(message["environ"], Path(message["folder"]), on_delivery)
        work, began = self._begin(self._answer, caller, message), time.monotonic()
        while not wait([work], TICK_S).done and time.monotonic() - began < GIVE_UP_AFTER_S:
            sockets.send(connection, sockets.WORKING)
        # A client that meets the same failure in its own process can tell the person about it.
        if not work.done() or work.exception():
            sockets.send(connection, (sockets.DECLINED, None))
            return
        sockets.send(connection, (sockets.ANSWERED, work.result()))
        if sockets.receive(connection) and on_delivery:
            self._begin(_follow_up, replace(caller, on_delivery=None), on_delivery)

    def _begin(self, task: Callable[..., object], *arguments: object) -> Future[object]:
        work = self._workers.submit(task, *arguments)
        self._last_used = self._running[work] = time.monotonic()
        self._has_grown = True
        work.add_done_callback(self._running.pop)
        return work

    def _answer(self, caller: Client, message: dict[str, Any]) -> object:
        deadline = message["deadline"]
        with self._surroundings.of(caller.environ), acting_for(caller):
            settings = load_settings(caller.environ)
            if (deadline and time.monotonic() > deadline) or not settings.cache_dir.is_absolute():
                raise Decline
            return self._handle(message["name"], Request(message["payload"], settings, caller.folder, deadline))


def _follow_up(caller: Client, steps: list[Callable[[], object]]) -> None:
    with acting_for(caller):
        for step in steps:
            step()
