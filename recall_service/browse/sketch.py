"""A session in a few passages: its first ask, its last word, and between them what sets it apart from the others."""

import heapq
import math
import re
from collections import Counter
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.browse.catalog import resolve_session
from recall_service.browse.messages import is_bare_command
from recall_service.browse.replies import REPLY_CHARS, SKETCH_CHARS, Call, Quoted, SessionId, get_call
from recall_service.browse.titles import own_title
from recall_service.errors import NotFound
from recall_service.store.chunking import WINDOW_CHARS, spans
from recall_service.store.filters import TURNS, literal
from recall_service.store.memory import Memory
from recall_service.store.terms import extra_terms
from recall_service.text import counted, one_line, quote
from recall_service.times import age, iso

HEADING_CHARS = 30
MAX_CANDIDATE_CHUNKS = 2000
BACKGROUND_CHUNKS = 600
MIN_WORDS = 3
# A word keeps this share of its worth each time a chosen passage uses it, so the next passage is about something else.
REPEAT_WORTH = 0.25
_WORD = re.compile(r"\w{3,}")
_ORDER = ("seq", "ts_ms", "turn_id", "place", "start")
_COLUMNS = (*_ORDER, "role", "block_type", "block_chars", "text", "agent", "project", "host")


class SketchRequest(msgspec.Struct, frozen=True, kw_only=True):
    session_id: SessionId
    max_chars: Annotated[int, msgspec.Meta(ge=200, le=REPLY_CHARS)] = SKETCH_CHARS


class Passage(msgspec.Struct, frozen=True, kw_only=True):
    seq: int
    ts: str
    role: str
    block_chars: int
    start: int
    text: str


class Sketch(Quoted, frozen=True, kw_only=True):
    session_id: str
    title: str
    agent: str
    project: str
    host: str
    age: str
    passages: list[Passage]
    blocks: int
    chars_left: int
    next: Call


def sketch_session(memory: Memory, request: SketchRequest) -> Sketch:
    session_id = resolve_session(memory, request.session_id)
    session = f"session_id = {literal(session_id)} AND {TURNS}"
    heads = memory.heads(["seq", "ts_ms", "block_chars"], session)
    chunks = memory.select(_COLUMNS, f"{session} AND block_type = 'text'")
    if not len(chunks):  # Nothing was said, so the tools tell the story.
        chunks = memory.select(_COLUMNS, session, limit=MAX_CANDIDATE_CHUNKS)
    if not len(heads) or not len(chunks):
        raise NotFound("The session changed while it was being read. Try again.")
    chunks = chunks.sort_by([(name, "ascending") for name in _ORDER])
    others = f"block_type = 'text' AND session_id != {literal(session_id)}"
    background = memory.select(["text"], others, limit=BACKGROUND_CHUNKS)["text"].to_pylist()
    passages = _choose(chunks, background, request.max_chars)
    return Sketch(
        session_id=session_id,
        title=own_title(memory, session_id),
        **chunks.select(["agent", "project", "host"]).slice(0, 1).to_pylist()[0],
        age=age(pc.max(heads["ts_ms"]).as_py()),
        passages=passages,
        blocks=len(heads),
        chars_left=pc.sum(heads["block_chars"]).as_py() - sum(len(passage.text) for passage in passages),
        next=get_call(session_id, *pc.min_max(heads["seq"]).as_py().values()),
    )


def render_sketch(reply: Sketch, memory: str | None = None) -> str:
    about = one_line(f"{reply.agent}, {reply.project}, on {reply.host}", 300)
    parts = [f"Sketch of session {reply.session_id}: {about}, {reply.age}\n{reply.title}".rstrip()]
    for passage in reply.passages:
        before, after = "…" * (passage.start > 0), "…" * (passage.start + len(passage.text) < passage.block_chars)
        parts.append(f"[{passage.seq}] {one_line(passage.role)}: {before}{passage.text.strip()}{after}")
    if reply.chars_left:
        left = f"{counted(reply.chars_left, 'character')} of {counted(reply.blocks, 'block')}"
        parts.append(f"Left out: {left}.\n{reply.next.line(memory)}")
    return quote("\n\n".join(parts))


def _choose(chunks: pa.Table, background: list[str], max_chars: int) -> list[Passage]:
    roles, opens = chunks["role"].to_numpy(), chunks["start"].to_numpy() == 0
    asks = np.flatnonzero(opens & (roles == "user") & ~is_bare_command(chunks["text"]).to_numpy())
    answers = np.flatnonzero(opens & (roles == "assistant"))
    ends = {int(asks[0]) if len(asks) else 0, int((answers if len(answers) else np.flatnonzero(opens))[-1])}
    numbers = sorted({*range(0, len(chunks), math.ceil(len(chunks) / MAX_CANDIDATE_CHUNKS)), *ends})
    fixed, candidates = {}, {}
    for number, row in zip(numbers, chunks.take(numbers).to_pylist(), strict=True):
        rest = 0
        if number in ends:
            _, rest = next(spans(row["text"], max_chars // 4))
            fixed[number, 0] = _passage(row, 0, rest)
        for start, end in spans(row["text"][rest:], WINDOW_CHARS):
            if end > start:
                candidates[number, rest + start] = _passage(row, rest + start, rest + end)
    chosen = fixed | _most_distinctive(candidates, list(fixed.values()), background, max_chars)
    return [chosen[key] for key in sorted(chosen)]


def _most_distinctive(
    candidates: dict[tuple[int, int], Passage], fixed: list[Passage], background: list[str], max_chars: int
) -> dict[tuple[int, int], Passage]:
    """Greedy coverage of the words that this session keeps coming back to and other sessions seldom use."""
    words = {key: _words(passage.text) for key, passage in candidates.items()}
    here = Counter(word for used in words.values() for word in used)
    elsewhere = Counter(word for text in background for word in _words(text))
    worth = {
        word: math.log1p(count) * math.log((len(background) + 2) / (elsewhere[word] + 1)) ** 2
        for word, count in here.items()
    }

    def take(passage: Passage) -> int:
        for word in _words(passage.text) & worth.keys():
            worth[word] *= REPEAT_WORTH
        return len(passage.text) + HEADING_CHARS

    def rank(key: tuple[int, int]) -> tuple[float, tuple[int, int]]:
        return -math.fsum(worth[word] for word in words[key]) / (len(candidates[key].text) + WINDOW_CHARS / 2), key

    room = max_chars - sum(map(take, fixed))
    queue = sorted(rank(key) for key in candidates if len(words[key]) >= MIN_WORDS)
    chosen, said = {}, {passage.text for passage in fixed}
    while queue:
        # Worth only falls, so a passage that still leads after its rank is renewed is the best one left.
        key = heapq.heappop(queue)[1]
        passage = candidates[key]
        if len(passage.text) + HEADING_CHARS > room or passage.text in said:
            continue
        if queue and (renewed := rank(key)) > queue[0]:
            heapq.heappush(queue, renewed)
        else:
            chosen[key] = passage
            said.add(passage.text)
            room -= take(passage)
    return chosen


def _words(text: str) -> set[str]:
    return {*_WORD.findall(text.lower()), *(() if text.isascii() else extra_terms(text, query=True).split())}


def _passage(row: dict[str, Any], start: int, end: int) -> Passage:
    return Passage(
        seq=row["seq"],
        ts=iso(row["ts_ms"]),
        role=row["role"],
        block_chars=row["block_chars"],
        start=row["start"] + start,
        text=row["text"][start:end],
    )
