"""What reading learns about a batch's blocks that matters only beside the blocks that are stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from recall_service.store.settling import CLAIM


class PlacesKept(NamedTuple):
    """The places at which one copy of a turn holds something."""

    origin: str
    sessions: tuple[str, ...]
    """Those whose turn it may be, or none for any. A fork's copy says nothing of its parent's."""
    places: frozenset[int] = frozenset()
    revision: int | None = None
    ts_ms: int | None = None
    """Given with a former id, which another turn may hold."""

    def speaks_for(self, stored: Mapping[str, Any]) -> bool:
        return (
            CLAIM[self.origin] >= CLAIM[stored["origin"]]
            and (not self.sessions or stored["session_id"] in self.sessions)
            and (self.revision is None or self.revision >= stored["revision"])
            and self.ts_ms in (None, stored["ts_ms"])
        )


@dataclass
class Hints:
    """Keys and members are block ids, unless it says otherwise."""

    former_turn_ids: dict[str, str] = field(default_factory=dict)
    undated: set[str] = field(default_factory=set)
    """Their time is only their file's, which moves with every write."""
    appended: set[str] = field(default_factory=set)
    """From the new end of a source that has only grown. One that is stored already was written a second time."""
    places_kept: dict[tuple[str, str], list[PlacesKept]] = field(default_factory=dict)
    """By agent and turn id, for turns that may have been stored with more blocks than they have now."""
    folders: dict[str, bytes] = field(default_factory=dict)
    """What `projects.remember_folders` takes."""
    excluded: dict[str, set[str]] = field(default_factory=dict)
    """By session, the patterns that kept turns of it out."""
    compacted_ms: dict[str, int] = field(default_factory=dict)
    """By stored session."""
