"""Reading a session's blocks as they were written, a page at a time."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.browse.catalog import resolve_session
from recall_service.browse.replies import (
    REPLY_CHARS,
    Budget,
    Call,
    Position,
    Quoted,
    SessionId,
    continuing,
    count_fitting,
)
from recall_service.browse.titles import own_title
from recall_service.errors import BadInput, NotFound
from recall_service.store.filters import TURNS, Filters, all_of, literal, one_of
from recall_service.store.memory import BATCH_BLOCKS, Memory
from recall_service.store.sessions import PROMPTS
from recall_service.text import counted, one_line, quote
from recall_service.times import age, iso

HEADING_CHARS = 70
OUTLINE_CHARS = 160
ID_CHARS = 12
_ONE_TURN = re.compile(r"(.+):([0-9]{1,15})")
ORDER = ("seq", "ts_ms", "turn_id", "place", "block_id")
_SHOWN = ("seq", "role", "block_type", "tool_name", "tool_use_id", "block_chars")
_ABOUT = ("agent", "project", "host", "parent_session_id")
Place = Annotated[str, msgspec.Meta(pattern=r"^[!-~]{1,64}:[0-9]{1,10}\Z")]


class GetRequest(msgspec.Struct, frozen=True, kw_only=True):
    session_id: SessionId
    first: Position | None = msgspec.field(default=None, name="from")
    last: Position | None = msgspec.field(default=None, name="to")
    at: Place | None = None
    """Where to start within the range, as `place` writes it."""
    role: str | None = None
    block_type: str | None = None
    tail: Annotated[int, msgspec.Meta(ge=1, le=2**31)] | None = msgspec.field(default=None, name="last")
    """Only this many turns, from the end of what the other fields leave."""
    outline: bool = False
    """Only the start of each prompt."""
    max_chars: Budget = REPLY_CHARS


class Block(msgspec.Struct, frozen=True, kw_only=True):
    block_id: str
    seq: int
    ts: str
    role: str
    block_type: str
    tool_name: str | None
    tool_use_id: str | None
    block_chars: int
    start: int
    """Where `text` starts in the block. Only a block larger than a whole reply comes in parts."""
    text: str


class Transcript(Quoted, frozen=True, kw_only=True):
    session_id: str
    title: str
    agent: str
    project: str
    host: str
    parent_session_id: str | None
    age: str
    first_seq: int
    last_seq: int
    """These two bound the whole session, whatever range was asked for."""
    outline: bool
    blocks: list[Block]
    blocks_left: int
    chars_left: int
    next: Call | None


def place(block_id: str, offset: int) -> str:
    """A point in a session that stays put while blocks are added around it."""
    return f"{block_id[:ID_CHARS]}:{offset}"


def get_blocks(memory: Memory, request: GetRequest) -> Transcript:
    if request.first is not None and request.last is not None and request.first > request.last:
        raise BadInput("`from` is after `to`. Swap them.")
    request = _resolved(memory, request)
    session_id = request.session_id
    session = f"session_id = {literal(session_id)} AND {TURNS}"
    heads = memory.heads([*ORDER, "block_chars"], session)
    first_seq, last_seq = pc.min_max(heads["seq"]).as_py().values()
    if kind := all_of(Filters(role=request.role, block_type=request.block_type).where(), PROMPTS * request.outline):
        heads = memory.heads([*ORDER, "block_chars"], all_of(session, kind))
    heads, offset = _wanted(heads, request)
    if not len(heads):
        missing = "no such turn" if kind else "no turn"
        raise NotFound(f"The session has {missing} in that range. Its turns run from {first_seq} to {last_seq}.")

    ids, sizes = (heads[name][:BATCH_BLOCKS].to_pylist() for name in ("block_id", "block_chars"))
    sizes[0] -= offset
    if request.outline:
        sizes = [min(size, OUTLINE_CHARS) for size in sizes]
    count = count_fitting((size + HEADING_CHARS for size in sizes), request.max_chars)
    end = offset + (OUTLINE_CHARS if request.outline else request.max_chars)
    rows = read_blocks(memory, ids[:count], (*_SHOWN, *_ABOUT, "ts_ms"), offset, end)
    if not rows:
        raise NotFound("The session changed while it was being read. Try again.")
    is_cut = sizes[0] > request.max_chars
    left = heads.slice(0 if is_cut else count)
    resume = offset + request.max_chars if is_cut else 0
    following = None
    if len(left):
        seq, at = left["seq"][0].as_py(), place(left["block_id"][0].as_py(), resume)
        starts_a_turn = not is_cut and heads["seq"][count - 1].as_py() != seq
        following = continuing("get", request, first=seq, tail=None, at=None if starts_a_turn else at)
    return Transcript(
        session_id=session_id,
        title=own_title(memory, session_id),
        **{name: rows[0][name] for name in _ABOUT},
        age=age(rows[-1]["ts_ms"]),
        first_seq=first_seq,
        last_seq=last_seq,
        outline=request.outline,
        blocks=[
            Block(**{name: row[name] for name in (*_SHOWN, "block_id", "start", "text")}, ts=iso(row["ts_ms"]))
            for row in rows
        ],
        blocks_left=len(left),
        chars_left=pc.sum(left["block_chars"], min_count=0).as_py() - resume,
        next=following,
    )


def render_transcript(reply: Transcript, memory: str | None = None) -> str:
    parent = f", from session {one_line(reply.parent_session_id)}" if reply.parent_session_id else ""
    about = one_line(f"{reply.agent}, {reply.project}, on {reply.host}", 300)
    heading = f"Session {reply.session_id}: {about}, {reply.age}, turns {reply.first_seq} to {reply.last_seq}{parent}"
    parts = [f"{heading}\n{reply.title}".rstrip()]
    parts += ["\n".join(map(_outlined, reply.blocks))] if reply.outline else map(_whole, reply.blocks)
    if reply.next:
        left = f"{counted(reply.chars_left, 'character')} in {counted(reply.blocks_left, 'block')}"
        parts.append(f"Left out: {left}.\n{reply.next.line(memory)}")
    return quote("\n\n".join(parts))


def _whole(block: Block) -> str:
    kind = one_line(" ".join(filter(None, (block.role, block.block_type, block.tool_name))))
    part = f" (characters {block.start:,} to {block.start + len(block.text):,} of {block.block_chars:,})"
    return f"[{block.seq}] {block.ts} {kind}{part * (len(block.text) < block.block_chars)}\n{block.text}"


def _outlined(block: Block) -> str:
    return f"[{block.seq}] {' '.join(block.text.split())}{'…' * (len(block.text) < block.block_chars)}"


def _resolved(memory: Memory, request: GetRequest) -> GetRequest:
    """With the session's whole id. `SESSION:SEQ` names one turn, unless it is an id itself."""
    try:
        return msgspec.structs.replace(request, session_id=resolve_session(memory, request.session_id))
    except NotFound:
        if not (turn := _ONE_TURN.fullmatch(request.session_id)):
            raise
    session_id, seq = resolve_session(memory, turn[1]), int(turn[2])
    last = seq if request.last is None else request.last
    return msgspec.structs.replace(request, session_id=session_id, first=request.first or seq, last=last)


def _wanted(heads: pa.Table, request: GetRequest) -> tuple[pa.Table, int]:
    """The blocks asked for, in reading order, and how far into the first one to start."""
    if request.first is not None:
        heads = heads.filter(pc.greater_equal(heads["seq"], request.first))
    if request.last is not None:
        heads = heads.filter(pc.less_equal(heads["seq"], request.last))
    if request.tail and len(heads):
        earliest = pc.unique(heads["seq"]).sort()[-request.tail :][0]
        heads = heads.filter(pc.greater_equal(heads["seq"], earliest))
    heads = heads.sort_by([(name, "ascending") for name in ORDER])
    if request.at is None or not len(heads):
        return heads, 0
    prefix, _, offset = request.at.rpartition(":")
    row = pc.index(pc.starts_with(heads["block_id"], prefix), True).as_py()
    if row < 0 or int(offset) >= heads["block_chars"][row].as_py():
        raise NotFound("The place named by `at` is not in that range. Leave `at` out to read the range from its start.")
    return heads.slice(row), int(offset)


def read_blocks(
    memory: Memory, ids: list[str], columns: Sequence[str], offset: int = 0, end: int = 2**31 - 1
) -> list[dict[str, Any]]:
    """A row a block, the first one cut to `offset:end`. Chunks past `end` are never read, however huge the block."""
    where = all_of(one_of("block_id", ids), f"start < {end}")
    chunks = memory.select([*columns, "block_id", "start", "text"], where).sort_by("start")
    pieces: defaultdict[str, list[str]] = defaultdict(list)
    for block_id, text in zip(chunks["block_id"].to_pylist(), chunks["text"].to_pylist(), strict=True):
        pieces[block_id].append(text)
    heads = {row["block_id"]: row for row in chunks.filter(pc.equal(chunks["start"], 0)).to_pylist()}
    for block_id, row in heads.items():
        start = offset if block_id == ids[0] else 0
        row |= {"start": start, "text": "".join(pieces[block_id])[start:end]}
    return [heads[block_id] for block_id in ids if block_id in heads]
