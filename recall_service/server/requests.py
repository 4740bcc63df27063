"""A request to the resident service, as its handler sees it."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recall_service.settings import Settings

if TYPE_CHECKING:
    from recall_service.search.recall import Recaller


class Decline(Exception):
    """Leave the request to the client: a command then works alone, and a hook says nothing."""


@dataclass(frozen=True)
class Request:
    payload: Any
    """It and the reply are made of None, booleans, numbers, text, bytes, tuples, lists and dicts."""
    settings: Settings
    """The client's own, read just now."""
    folder: Path
    deadline: float | None = None
    """When a hook stops listening, by `time.monotonic`."""

    @property
    def recaller(self) -> "Recaller":
        return warm_recaller(self.settings, None)


@functools.lru_cache(maxsize=16)
def warm_recaller(settings: Settings, memory: str | None) -> "Recaller":
    """They all share the tables and the model."""
    from recall_service.search.recall import Recaller

    return Recaller(settings, memory)
