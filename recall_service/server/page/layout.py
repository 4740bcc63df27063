"""A session cut into the reader's rows, and which call started each of its subagents. No text is kept here."""

import functools
import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

import lance
import pyarrow.compute as pc

from recall_service.browse.catalog import read_catalog
from recall_service.browse.get import ORDER, place
from recall_service.browse.titles import read_titles
from recall_service.errors import NotFound
from recall_service.store.derived.arguments import name_words
from recall_service.store.filters import TURNS, all_of, literal, one_of
from recall_service.store.memory import Memory

PIECE_CHARS = 40_000
_DELEGATING = frozenset({"agent", "subagent", "task", "spawn", "delegate"})
_COLUMNS = [*ORDER, "role", "block_type", "tool_name", "tool_use_id", "failed", "project", "root", "block_chars"]
_laying_out = threading.Lock()
Head = dict[str, Any]


class Piece(NamedTuple):
    """A block, or a stretch of a huge one."""

    head: Head
    start: int

    @property
    def key(self) -> str:
        return place(self.head["block_id"], self.start)

    @property
    def chars(self) -> int:
        return min(int(self.head["block_chars"]) - self.start, PIECE_CHARS)


Row = list[Piece]
"""One piece, or a call and the start of its result."""


class Subagent(NamedTuple):
    session_id: str
    first_ms: int
    call_id: str | None
    """The id of the block that started it."""


@dataclass(frozen=True)
class Layout:
    rows: list[Row]
    positions: dict[str, int]
    """Of each piece's row, by the piece's key."""
    subagents: list[Subagent]

    def position_of(self, at: str) -> int | None:
        block, _, offset = at.rpartition(":")
        return self.positions.get(place(block, int(offset) // PIECE_CHARS * PIECE_CHARS))

    def position_of_turn(self, seq: int) -> int:
        """Turn numbers have gaps, so this is the first turn from `seq` on, or else the end."""
        later = [
            (piece.head["seq"], at) for at, row in enumerate(self.rows) for piece in row if piece.head["seq"] >= seq
        ]
        return min(later)[1] if later else len(self.rows) - 1


def read_layout(memory: Memory, session_id: str) -> Layout:
    chunks = memory.reading(memory.chunks)
    with _laying_out:  # A screen asks for its rows and its outline at once.
        return _layout(memory, chunks, session_id)


@functools.lru_cache(maxsize=4)
def _layout(memory: Memory, chunks: lance.LanceDataset | None, session_id: str) -> Layout:
    """Kept by the handle, since a table that is made anew uses its versions' numbers again."""
    found = memory.heads(_COLUMNS, f"session_id = {literal(session_id)} AND {TURNS}")
    heads = found.sort_by([(name, "ascending") for name in ORDER]).to_pylist()
    if not heads:
        raise NotFound("This session has no turns. `funes sessions` lists those that have.")
    groups: list[list[Row]] = []
    unanswered: dict[str, list[Row]] = {}
    for head in heads:
        own = [[Piece(head, start)] for start in range(0, max(head["block_chars"], 1), PIECE_CHARS)]
        if head["block_type"] == "tool_result" and (call := unanswered.pop(head["tool_use_id"], None)):
            call[-1] += own[0]
            call += own[1:]
            continue
        groups.append(own)
        if head["block_type"] == "tool_use" and head["tool_use_id"]:
            unanswered[head["tool_use_id"]] = own
    rows = [row for group in groups for row in group]
    positions = {piece.key: at for at, row in enumerate(rows) for piece in row}
    return Layout(rows, positions, _subagents(memory, session_id, heads))


def _subagents(memory: Memory, session_id: str, heads: list[Head]) -> list[Subagent]:
    sessions = read_catalog(memory).sessions
    children = sessions.filter(pc.field("subagent") & (pc.field("parent_session_id") == session_id)).sort_by("first_ms")
    if not (ids := children["session_id"].to_pylist()):
        return []
    named = memory.heads(
        ["session_id", "parent_turn_id"], all_of(one_of("session_id", ids), "parent_turn_id IS NOT NULL")
    )
    starts = dict(zip(named["session_id"].to_pylist(), named["parent_turn_id"].to_pylist(), strict=True))
    calls = [head for head in heads if head["block_type"] == "tool_use"]
    by_name = {
        head[name]: head["block_id"] for head in reversed(calls) for name in ("turn_id", "tool_use_id") if head[name]
    }
    found = {child: by_name[starts[child]] for child in ids if starts.get(child) in by_name}
    found |= _by_request(memory, [child for child in ids if child not in found], calls)
    return [
        Subagent(child, ms, found.get(child)) for child, ms in zip(ids, children["first_ms"].to_pylist(), strict=True)
    ]


def _by_request(memory: Memory, children: list[str], calls: list[Head]) -> dict[str, str]:
    """Where a format names no call, it is the earliest unclaimed one that holds the subagent's request."""
    ids = [head["block_id"] for head in calls if name_words(head["tool_name"]) & _DELEGATING]
    if not children or not ids:
        return {}
    rows = memory.heads(["block_id", "text"], one_of("block_id", ids)).to_pylist()
    texts = {row["block_id"]: " ".join(row["text"].split()) for row in rows}
    titles, found = read_titles(memory, children), {}
    for child in children:
        opening = titles[child].opening.rstrip("…") if child in titles else ""
        if call := opening and next((call for call in ids if opening in texts.get(call, "")), None):
            found[child] = call
            del texts[call]
    return found
