"""The blocks that hold an exact string, each with the text around it."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from recall_service.browse.catalog import resolve_session
from recall_service.browse.get import place, read_blocks
from recall_service.browse.literals import Holders, Needle, holders_in_order, latest_holders
from recall_service.browse.project_names import project_hint
from recall_service.browse.replies import (
    EMPTY,
    REPLY_CHARS,
    Budget,
    Call,
    Limit,
    Position,
    Quoted,
    SessionId,
    block_call,
    continuing,
    count_fitting,
)
from recall_service.errors import NotFound
from recall_service.store.filters import Filters, all_of, literal
from recall_service.store.memory import Memory
from recall_service.text import counted, inert, one_line, quote
from recall_service.times import age, iso

MAX_TEXT_CHARS = 4000
CONTEXT_CHARS = 120
READ_AT_ONCE = 25
_COPIED = ("session_id", "agent", "project", "host", "seq", "role", "block_type", "tool_name")


class ScanRequest(Filters, frozen=True, kw_only=True):
    text: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_TEXT_CHARS)]
    session_id: SessionId | None = None
    ignore_case: bool = False
    ignore_spacing: bool = False
    """Any white space matches any other and colour codes are passed over, as for text copied from a terminal."""
    limit: Limit = 20
    offset: Position = 0
    max_chars: Budget = REPLY_CHARS

    @property
    def needle(self) -> Needle:
        return Needle(self.text, self.ignore_case, self.ignore_spacing)


class Match(msgspec.Struct, frozen=True, kw_only=True):
    """A block that holds the string, and the text around its first occurrence."""

    session_id: str
    agent: str
    project: str
    host: str
    seq: int
    ts: str
    age: str
    role: str
    block_type: str
    tool_name: str | None
    count: int
    before: str
    found: str
    after: str
    at: str
    """Where `found` starts, as `get` takes it."""
    get: Call


class Matches(Quoted, frozen=True, kw_only=True):
    matches: list[Match]
    total: int
    offset: int
    hint: str | None
    next: Call | None


class LatestMatches(Matches, frozen=True, kw_only=True):
    is_counted: bool
    """Otherwise there are at least `total`."""


def scan_text(memory: Memory, request: ScanRequest) -> Matches:
    return _matches(memory, request, _find(memory, request, counting=True))


def scan_latest(memory: Memory, request: ScanRequest) -> LatestMatches:
    """The same matches, without reading on only to count the rest."""
    holders = _find(memory, request, counting=False)
    return LatestMatches(**msgspec.structs.asdict(_matches(memory, request, holders)), is_counted=holders.is_counted)


def _find(memory: Memory, request: ScanRequest, *, counting: bool) -> Holders:
    session = request.session_id and f"session_id = {literal(resolve_session(memory, request.session_id))}"
    where, wanted = all_of(session, request.where()), request.offset + request.limit
    if not memory.count():
        raise NotFound(EMPTY)
    if session:
        return memory.reading(lambda: holders_in_order(memory, request.needle, where, wanted))
    return memory.reading(lambda: latest_holders(memory, request.needle, where, wanted, counting=counting))


def _matches(memory: Memory, request: ScanRequest, holders: Holders) -> Matches:
    page = holders.leading.slice(min(request.offset, len(holders.leading)))
    pattern, total = request.needle.compiled(), holders.total
    matches = [_match(block, pattern) for block in _read(memory, page["block_id"].to_pylist())]
    matches = matches[: count_fitting((len(_entry(match, None)) for match in matches), request.max_chars)]
    end = request.offset + len(matches)
    following = continuing("scan", request, offset=end) if end < total else None
    total -= sum(not match.count for match in matches)  # The string lay in a secret, which is masked.
    matches = [match for match in matches if match.count]
    hint = None if total else project_hint(memory, request.project)
    return Matches(matches=matches, total=total, offset=request.offset, hint=hint, next=following)


def render_matches(reply: Matches, memory: str | None = None) -> str:
    if not reply.total:
        return (
            inert(reply.hint or "")
            or "No block holds that exact text. Try --ignore-case, or `recall` for other wordings."
        )
    parts = [f"Found in {counted(reply.total, 'block')}.", *(_entry(match, memory) for match in reply.matches)]
    if reply.next:
        left = reply.total - reply.offset - len(reply.matches)
        parts.append(f"Left out: {counted(left, 'more block')}.\n{reply.next.line(memory)}")
    return quote("\n\n".join(parts))


def _read(memory: Memory, ids: list[str]) -> Iterator[dict[str, Any]]:
    """A few at a time, as any may be huge."""
    for first in range(0, len(ids), READ_AT_ONCE):
        yield from read_blocks(memory, ids[first : first + READ_AT_ONCE], (*_COPIED, "place", "ts_ms"))


def _match(block: dict[str, Any], pattern: re.Pattern[str]) -> Match:
    start, end = first.span() if (first := pattern.search(block["text"])) else (0, 0)
    lead = max(0, start - CONTEXT_CHARS)
    # Read from its start, the turn might fill a reply before it came to the string.
    offset = lead if end > REPLY_CHARS else 0
    at = place(block["block_id"], offset) if block["place"] or offset else None
    return Match(
        **{name: block[name] for name in _COPIED},
        ts=iso(block["ts_ms"]),
        age=age(block["ts_ms"]),
        count=pattern.subn("", block["text"])[1],
        before=block["text"][lead:start],
        found=block["text"][start:end],
        after=block["text"][end : end + CONTEXT_CHARS],
        at=place(block["block_id"], start),
        get=block_call(block["session_id"], block["block_type"], block["seq"], at),
    )


def _entry(match: Match, memory: str | None) -> str:
    about = one_line(f"{match.agent} {match.project} {match.role} {match.block_type}", 300)
    excerpt = " ".join(f"{match.before}{match.found}{match.after}".split())
    return f"[{match.ts}] {about} ({match.age}), {counted(match.count, 'time')}\n  {match.get.line(memory)}\n{excerpt}"
