"""Which memory a read is about: this home's own, or the cache of another."""

import functools
from pathlib import Path

from recall_service.settings import Settings
from recall_service.store.memory import Memory


def open_memory(settings: Settings, name: str | None = None) -> Memory:
    if name is None:
        return _shared(settings.memory_dir)
    from recall_service.remote.reading import open_other

    return open_other(settings, name)


@functools.lru_cache(maxsize=8)
def _shared(folder: Path) -> Memory:
    """One handle a folder, so that a server's index cache outlives a request."""
    return Memory(folder)
