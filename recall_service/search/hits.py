"""Chosen chunks as hits: with their provenance, the turns around them and any note that supersedes them."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from recall_service.browse.notes import superseding
from recall_service.search.outlines import Outlines
from recall_service.search.request import Hit, Neighbor
from recall_service.store.memory import Memory
from recall_service.store.sessions import is_request, telling_line
from recall_service.text import one_line
from recall_service.times import age, iso

NEIGHBOR_CHARS = 160
_COPIED = (
    "text",
    "agent",
    "host",
    "author",
    "remote",
    "project",
    "session_id",
    "seq",
    "role",
    "block_type",
    "block_id",
    "start",
    "tool_name",
)
_READ = (*_COPIED, "chunk_id", "ts_ms")
CHOSEN_COLUMNS = ("chunk_id", "session_id", "block_id", "block_type", "seq", "role", "ts_ms", "text")


class Chosen(NamedTuple):
    chunk_id: int
    score: float
    focus: int
    session_id: str = ""
    block_id: str = ""
    block_type: str = ""
    seq: int = 0
    role: str = ""
    ts_ms: int = 0
    text: str = ""
    """Not masked, so it is for measuring and never for showing."""
    earlier: bool = False
    current: bool = False
    own_session: bool = False


def as_hits(memory: Memory, chosen: Sequence[Chosen], neighbors: int, outlines: Outlines | None = None) -> list[Hit]:
    """In the order given. Neighbours and titles need `outlines`. All text is read here, where secrets are masked."""
    if not chosen or (chunks := memory.chunks()) is None:
        return []
    sessions = {pick.chunk_id: pick.session_id for pick in chosen}
    if outlines and not all(sessions.values()):
        found = memory.having("chunk_id", sessions, ["chunk_id", "session_id"]).to_pydict()
        sessions = dict(zip(found["chunk_id"], found["session_id"], strict=True))
    outlined = outlines.of(memory.rows(chunks), sessions.values()) if outlines else {}
    around = {own: outlined[name].neighbors(own, neighbors) for own, name in sessions.items() if name in outlined}
    openings = {name: outline.opening() for name, outline in outlined.items()}
    ids = {*sessions, *chain(*around.values(), *openings.values())}
    rows = {row["chunk_id"]: row for row in memory.having("chunk_id", ids, _READ).to_pylist()}

    def present(ids: Sequence[int]) -> list[dict[str, Any]]:
        return [rows[chunk_id] for chunk_id in ids if chunk_id in rows]

    titles = {name: _title(present(opening)) for name, opening in openings.items()}
    superseded = superseding(memory)
    return [
        Hit(
            **{name: row[name] for name in _COPIED},
            ts=iso(row["ts_ms"]),
            age=age(row["ts_ms"]),
            score=pick.score,
            focus=pick.focus,
            neighbors=tuple(map(_neighbor, present(around.get(pick.chunk_id, ())))),
            superseded_by=superseded.get(row["block_id"], ()),
            title=titles.get(row["session_id"], ""),
            earlier=pick.earlier,
            current=pick.current,
            own_session=pick.own_session,
        )
        for pick in chosen
        if (row := rows.get(pick.chunk_id))
    ]


def _title(opening: list[dict[str, Any]]) -> str:
    return next((telling_line(row["text"]) for row in opening if is_request(row["text"])), "")


def _neighbor(row: dict[str, Any]) -> Neighbor:
    text = one_line(row["text"], NEIGHBOR_CHARS)
    return Neighbor(seq=row["seq"], role=row["role"], block_type=row["block_type"], text=text)
