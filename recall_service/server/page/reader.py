"""A page of a session's rows: messages whole, and the rest as one line each until it is unfolded."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from recall_service.browse.catalog import resolve_session
from recall_service.browse.get import Place, place
from recall_service.browse.replies import Position, Quoted, SessionId, count_fitting
from recall_service.browse.titles import UNTITLED, read_titles
from recall_service.errors import NotFound
from recall_service.server.page.calls import LINE_CHARS, call_line, call_tree, output_tree
from recall_service.server.page.layout import Layout, Piece, Row, read_layout
from recall_service.server.page.trees import Tree, markdown, plain
from recall_service.store.colours import without_colours
from recall_service.store.derived.arguments import name_words
from recall_service.store.derived.results import hides_failure, read_result
from recall_service.store.derived.shell import command_of, programs
from recall_service.store.filters import literal, one_of
from recall_service.store.memory import Memory
from recall_service.text import one_line
from recall_service.times import iso

PAGE_CHARS = 16_000
ROW_CHARS = 300
"""What a row counts for beside its text, which bounds how many a page has."""
MAX_CHUNK_CHARS = 10_000


class RowsRequest(msgspec.Struct, frozen=True, kw_only=True):
    """The first of `at`, `subagent` and `turn` that the session has says which row is meant. By default, its first."""

    session_id: SessionId
    at: Place | None = None
    subagent: SessionId | None = None
    turn: Position | None = None
    reach: Literal["around", "before", "after", "only"] = "around"
    unfold: bool = False
    """Give the parts of every row. Otherwise only messages have them, and the row that was asked for."""


class Part(msgspec.Struct, frozen=True, kw_only=True):
    key: str
    start: int
    text: str
    tree: Tree | None
    """None where it is best read as it is."""


class Shown(msgspec.Struct, frozen=True, kw_only=True):
    key: str
    seq: int
    ts: str
    role: str
    block_type: str
    tool_name: str | None
    continued: bool
    chars: int
    line: str
    outcome: Literal["failed", "declined"] | None
    subagents: list[tuple[str, str]]
    """Ids and titles."""
    parts: list[Part]


class Rows(Quoted, frozen=True, kw_only=True):
    rows: list[Shown]
    target: str | None
    has_earlier: bool
    has_later: bool


def read_rows(memory: Memory, request: RowsRequest) -> Rows:
    layout = read_layout(memory, resolve_session(memory, request.session_id))
    target = _target(layout, request)
    span = _span(layout.rows, target or 0, request)
    texts = _texts(memory, [piece for at in span for piece in layout.rows[at]])
    started = [child for child in layout.subagents if child.call_id and place(child.call_id, 0) in texts]
    titles = read_titles(memory, [child.session_id for child in started]) if started else {}

    def shown(at: int) -> Shown:
        row = layout.rows[at]
        first, own = row[0], [texts[piece.key] for piece in row]
        is_open = _is_message(row) or request.unfold or at == target
        children = [child.session_id for child in started if place(child.call_id or "", 0) == first.key]
        return Shown(
            **{name: first.head[name] for name in ("seq", "role", "block_type", "tool_name")},
            key=first.key,
            ts=iso(first.head["ts_ms"]),
            continued=first.start > 0,
            chars=sum(piece.chars for piece in row),
            line="" if _is_message(row) else _line(first, without_colours(own[0])),
            outcome=_outcome(row, own),
            subagents=[(child, titles.get(child, UNTITLED).title) for child in children],
            parts=_parts(row, own) if is_open else [],
        )

    return Rows(
        rows=[shown(at) for at in span],
        target=None if target is None else layout.rows[target][0].key,
        has_earlier=span.start > 0,
        has_later=span.stop < len(layout.rows),
    )


def _target(layout: Layout, request: RowsRequest) -> int | None:
    calls = [place(it.call_id, 0) for it in layout.subagents if it.session_id == request.subagent and it.call_id]
    for at in filter(None, (request.at, *calls)):
        if (position := layout.position_of(at)) is not None:
            return position
    if request.reach != "around":
        raise NotFound("The session has changed here. Open it again.")
    return None if request.turn is None else layout.position_of_turn(request.turn)


def _span(rows: Sequence[Row], at: int, request: RowsRequest) -> range:
    def fitting(positions: Iterable[int], chars: int) -> int:
        sizes = (
            ROW_CHARS + sum(piece.chars for piece in rows[at]) * (request.unfold or _is_message(rows[at]))
            for at in positions
        )
        return count_fitting(sizes, chars)

    earlier, later = range(at - 1, -1, -1), range(at + 1, len(rows))
    match request.reach:
        case "only":
            return range(at, at + 1)
        case "before":
            return range(at - fitting(earlier, PAGE_CHARS), at)
        case "after":
            return range(at + 1, at + 1 + fitting(later, PAGE_CHARS))
        case "around":
            return range(at - fitting(earlier, PAGE_CHARS // 3), at + 1 + fitting(later, PAGE_CHARS))


def _texts(memory: Memory, pieces: Sequence[Piece]) -> dict[str, str]:
    """By key. Of a huge block, only the chunks near the piece are read."""
    whole = {piece.head["block_id"] for piece in pieces if piece.chars == piece.head["block_chars"]}
    cut = [
        f"(block_id = {literal(piece.head['block_id'])} AND start > {piece.start - MAX_CHUNK_CHARS} "
        f"AND start < {piece.start + piece.chars})"
        for piece in pieces
        if piece.head["block_id"] not in whole
    ]
    found = memory.select(["block_id", "start", "text"], " OR ".join([one_of("block_id", whole), *cut]))
    chunks: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for block_id, start, text in zip(*found.sort_by("start").to_pydict().values(), strict=True):
        chunks[block_id].append((start, text))
    return {
        piece.key: "".join(
            text[max(piece.start - start, 0) : max(piece.start + piece.chars - start, 0)]
            for start, text in chunks[piece.head["block_id"]]
        )
        for piece in pieces
    }


def _is_message(row: Row) -> bool:
    return bool(row[0].head["block_type"] == "text")


def _line(piece: Piece, text: str) -> str:
    if piece.head["block_type"] == "tool_use" and not piece.start:
        return call_line(piece.head["tool_name"], text, piece.head["root"])
    return one_line(text, LINE_CHARS)


def _outcome(row: Row, texts: list[str]) -> Literal["failed", "declined"] | None:
    if row[-1].head["block_type"] != "tool_result" or row[-1].start:
        return None
    tool = row[0].head["tool_name"]
    command = command_of(tool, texts[0])
    is_command = "stdin" in name_words(tool) or command is not None
    result = read_result(texts[-1], row[-1].head["failed"], is_command=is_command)
    failed = result.failed or hides_failure(programs(command or ""), result.output)
    return "declined" if result.declined else "failed" if failed else None


def _parts(row: Row, texts: list[str]) -> list[Part]:
    def tree(piece: Piece, text: str) -> Tree:
        kind, tool = piece.head["block_type"], row[0].head["tool_name"]
        if piece.chars < piece.head["block_chars"]:  # A cut may fall inside any construct.
            return plain(text)
        if kind == "tool_use":
            return call_tree(tool, text, piece.head["project"])
        if kind == "tool_result":
            return output_tree(text, tool, texts[0] if len(row) > 1 else "")
        return markdown(text) if piece.head["role"] in ("assistant", "note") else plain(text)

    parts = []
    for piece, text in zip(row, texts, strict=True):
        drawn = tree(piece, visible := without_colours(text))
        parts.append(Part(key=piece.key, start=piece.start, text=text, tree=None if drawn == plain(visible) else drawn))
    return parts
