"""Which memory a read is about: this home's own, or the cache of one remote."""

import functools
from pathlib import Path
from weakref import WeakKeyDictionary

from recall_service.remote.address import canonical
from recall_service.settings import Settings
from recall_service.store.masked import MaskedMemory
from recall_service.store.memory import Memory
from recall_service.sync.binding import find_binding
from recall_service.sync.mirror import other_mirror
from recall_service.sync.others import current_view, pull_other

_opened_at: WeakKeyDictionary[Memory, int | None] = WeakKeyDictionary()
"""The pull of a bound remote's copy that a handle last saw."""


def open_memory(settings: Settings, name: str | None = None) -> Memory:
    """Its text is masked, for replies. Only the first use of another's memory waits for its download."""
    if name is None:
        return _shared(settings.memory_dir, settings.memory_dir)
    if binding := find_binding(settings, name):
        view = current_view(settings, binding)
        memory, pulled_ms = _shared(view.memory_dir, settings.memory_dir), view.last_pull.succeeded_ms
        if _opened_at.get(memory) != pulled_ms:
            memory.reopen()
            _opened_at[memory] = pulled_ms
        return memory
    mirror = other_mirror(settings, canonical(name))
    if mirror.last_pull.succeeded_ms is None:
        pull_other(settings, mirror)
    return _shared(mirror.memory_dir, settings.memory_dir)


@functools.lru_cache(maxsize=8)
def _shared(folder: Path, own_folder: Path) -> Memory:
    """One handle a folder, so that a server's index cache outlives a request."""
    return MaskedMemory(folder, own_folder)
