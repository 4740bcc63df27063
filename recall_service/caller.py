"""Whom the work is done for: this process, or a client of the resident service.

Code that the service runs takes variables and the working folder from here, never from the process.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Client:
    environ: Mapping[str, str]
    folder: Path
    on_delivery: list[Callable[[], object]] | None = field(default=None, compare=False)
    """What the service does once this client has its reply, and only if it got it in time."""


_current: ContextVar[Client | None] = ContextVar("caller", default=None)


def caller_environ() -> Mapping[str, str]:
    return caller.environ if (caller := _current.get()) else os.environ


def caller_folder() -> Path:
    return caller.folder if (caller := _current.get()) else Path.cwd()


def after_reply(step: Callable[[], object]) -> None:
    """For bookkeeping, as a commit waits for the disk. A process that works alone does it now."""
    if (caller := _current.get()) and caller.on_delivery is not None:
        caller.on_delivery.append(step)
    else:
        step()


@contextmanager
def acting_for(caller: Client) -> Iterator[None]:
    token = _current.set(caller)
    try:
        yield
    finally:
        _current.reset(token)
