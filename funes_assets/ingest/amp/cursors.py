"""How far each Amp thread has been exported. A cursor is a hash of a thread's state, so it may leave this host."""

import msgspec

from recall_service.settings import Settings
from recall_service.store.database import Records
from recall_service.store.memory import Memory
from recall_service.sync.hosts import published_amp_cursors
from recall_service.sync.mirror import Mirror
from recall_service.sync.routes import read_routes


class Cursors(msgspec.Struct):
    """Losing these costs only a repeated export."""

    exported: dict[str, str] = {}
    """By thread, of those that this host has stored."""
    searched: dict[str, str] = {}
    """The same for a thread's state in the search, where only the latest threads appear."""
    unfinished: set[str] = set()
    """Threads to export again, even if neither the list nor the search names them by then."""
    pulled: set[str] = set()
    """Those on the remote that still held at the last listing."""


def read_cursors(settings: Settings) -> Cursors:
    return Records(settings.memory_dir, "amp").read("cursors", Cursors)


def write_cursors(settings: Settings, cursors: Cursors) -> None:
    Records(settings.memory_dir, "amp").write("cursors", cursors)


def cursors_to_publish(settings: Settings, mirror: Mirror) -> list[str]:
    """Read these before choosing the blocks of a push, and publish them after the blocks.

    Other hosts' cursors are passed on, since a throwaway machine's status file is soon replaced or pruned.
    """
    cursors = read_cursors(settings)
    passed_on = cursors.pulled & published_amp_cursors([mirror])
    own = [*cursors.exported.items(), *cursors.searched.items()]
    routes = read_routes(settings, Memory(settings.memory_dir)) if own else None
    return sorted({*(mark for thread, mark in own if routes and routes.remote_of(thread) == mirror.remote), *passed_on})
