"""Worker processes for work that holds the GIL. They start when there is enough, and end with their parent."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from recall_service.errors import FunesError, describe, is_unreadable_table
from recall_service.startup import keep_pandas_from_lance

MAX_WORKERS = 8
"""Each takes about 250 MB, and the one writer cannot keep up with more."""
MIN_TASKS = 4
"""A task takes a few tenths of a second, and starting the workers takes about one."""
COLLECT_EVERY_OBJECTS = 200_000
_SAFE_PATH = "PYTHONSAFEPATH"
Task = TypeVar("Task")
Result = TypeVar("Result")


class Workers:
    """Leaving it as a context ends the processes. It can be used again afterwards."""

    def __init__(self, count: int | None = None) -> None:
        self._count = count or min(_usable_cores(), MAX_WORKERS)
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        if pool := self._pool:
            self._pool = None
            pool.shutdown(cancel_futures=True)

    @property
    def are_running(self) -> bool:
        return self._pool is not None

    def would_take(self, tasks: int) -> bool:
        return self._count > 1 and tasks >= (2 if self.are_running else MIN_TASKS)

    def map(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        """The results in order. Only a few tasks run ahead of the caller, so memory stays bounded."""
        if not (self.would_take(len(tasks)) and self._can_start()):
            yield from map(work, tasks)
            return
        running: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                running.append(self._submit(work, task))
                if len(running) > self._count + 2:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except BrokenProcessPool:
            self.__exit__()
            raise FunesError(
                "A worker process was killed, perhaps for lack of memory. Run this again: what was finished is kept."
            ) from None
        finally:
            for future in running:
                future.cancel()

    def _can_start(self) -> bool:
        """Not in a sandbox without semaphores, nor from a deleted folder. This process then works alone."""
        if not self.are_running:
            try:
                self._submit(bool, None)
            except (OSError, NotImplementedError):
                self.__exit__()
                self._count = 1
        return self.are_running

    def _submit(self, work: Callable[[Task], Result], task: Task) -> Future[Result]:
        """Any call may start a process. It runs `python -c`, which would import a project's own `signal.py`."""
        before = os.environ.get(_SAFE_PATH)
        os.environ[_SAFE_PATH] = "1"
        try:
            if not self._pool:  # Lance's threads do not survive a fork.
                self._pool = ProcessPoolExecutor(self._count, multiprocessing.get_context("spawn"), _start)
            return self._pool.submit(_described, work, task)
        finally:
            if before is None:
                del os.environ[_SAFE_PATH]


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and is the parent's to handle.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.set_threshold(COLLECT_EVERY_OBJECTS)
    keep_pandas_from_lance()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _described(work: Callable[[Task], Result], task: Task) -> Result:
    """The parent cannot tell where another process's error arose, so it is put into words here."""
    try:
        return work(task)
    except Exception as error:
        if isinstance(error, FunesError) or is_unreadable_table(error):
            raise
        raise FunesError(describe(error)) from error
