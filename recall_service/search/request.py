"""What `recall` is asked and what it answers, alike for the CLI, MCP and HTTP. Cheap to import."""

from typing import Literal

import msgspec

from recall_service.errors import BadInput
from recall_service.search.caller import Caller
from recall_service.store.filters import Filters
from recall_service.text import JSON_MARK

MAX_QUERY_CHARS = 4000
MAX_K = 100
MAX_CANDIDATES = 200
MAX_NEIGHBORS = 10


class RecallRequest(msgspec.Struct, frozen=True, kw_only=True):
    query: str = ""
    k: int = 8
    filters: Filters = Filters()
    session_id: str | None = None
    file: str | None = None
    """Only passages that name this file. The query may then be empty."""
    neighbors: int = 1
    """Turns on each side of a hit to show the opening of."""
    rerank: bool | None = None
    """Unless set, the cross-encoder runs only when `candidates` is given."""
    candidates: int | None = None
    """How many passages the cross-encoder reads."""
    half_life_days: float = 30
    brief: bool = False
    timeline: bool = False
    """The same hits, oldest first."""
    correct_typos: bool = True
    caller: Caller = Caller()

    def __post_init__(self) -> None:
        """A command's argument may hold bytes that are no text."""
        for name in ("query", "file"):
            if given := getattr(self, name):
                msgspec.structs.force_setattr(self, name, given.encode(errors="replace").decode())

    def check(self) -> None:
        if not self.query.strip() and not self.file:
            raise BadInput("The query is empty. Say what to look for, or name a file.")
        if max(len(self.query), len(self.file or "")) > MAX_QUERY_CHARS:
            raise BadInput(f"A query is limited to {MAX_QUERY_CHARS} characters. Keep its most telling part.")
        ranges = {
            "k": (self.k, 1, MAX_K),
            "candidates": (1 if self.candidates is None else self.candidates, 1, MAX_CANDIDATES),
            "neighbors": (self.neighbors, 0, MAX_NEIGHBORS),
            "half-life": (self.half_life_days, 0, 36_500),
        }
        for name, (value, least, most) in ranges.items():
            if not least <= value <= most:
                raise BadInput(f"{name} must be between {least} and {most}.")


class Neighbor(msgspec.Struct, frozen=True, kw_only=True):
    seq: int
    role: str
    block_type: str
    text: str


class Hit(msgspec.Struct, frozen=True, kw_only=True):
    text: str
    agent: str
    host: str
    project: str
    session_id: str
    seq: int
    ts: str
    role: str
    block_type: str
    score: float
    age: str
    block_id: str
    start: int
    """Where the chunk begins in its block."""
    focus: int = 0
    """Where in the chunk the query's words lie thickest."""
    tool_name: str | None = None
    author: str | None = None
    remote: str | None = None
    """Where it was pulled from. None for what this host read itself."""
    neighbors: tuple[Neighbor, ...] = ()
    superseded_by: tuple[str, ...] = ()
    """Notes that say this passage no longer holds."""
    title: str = ""
    """Its session's."""
    earlier: bool = False
    """A later hit speaks of the same subject."""
    current: bool = False
    """It is the later word on what an `earlier` hit says."""
    own_session: bool = False
    """It is, or may be, from the session that asks."""


class Reply(msgspec.Struct, frozen=True, kw_only=True):
    quoted: str = JSON_MARK["quoted"]
    query: str
    confidence: Literal["ok", "weak"]
    hits: list[Hit]
    memory: str | None = None
    """Set when the hits come from one remote alone."""
    bound: bool = False
    """That remote is one of this host's."""
    remarks: list[str] = []
    """What the reader should know: a stale cache, missing vectors, a corrected word."""
