"""A recall reply as text: an entry a turn, grouped by session, with the best whole and the others as excerpts."""

from itertools import groupby

from msgspec.structs import replace

from recall_service.browse.get import place
from recall_service.browse.replies import REPLY_CHARS, block_call, day_of, short_id
from recall_service.remote.address import DATASETS
from recall_service.search.excerpts import excerpt, share_out
from recall_service.search.request import Hit, Reply
from recall_service.store.schema import NOTE
from recall_service.text import byline, counted, one_line, quote

CHARS_A_HIT = 600
LEAST_CHARS = 2400
BRIEF_CHARS = 140
TITLE_CHARS = 60
TERSE_CHARS = 200
"""A passage this short may mean little without the turn beside it."""
NOTHING = "No results."
WEAK = "Nothing matches well (confidence: weak). These are only the nearest passages."
Turn = list[Hit]


def render_recall(reply: Reply, *, brief: bool = False, full: bool = False) -> str:
    """`full` gives every passage whole, with its neighbours."""
    whose = "this remote alone" if reply.bound else "someone else's memory"
    opening = [f"From {whose}: {reply.memory}"] if reply.memory else []
    opening += reply.remarks
    if reply.confidence == "weak":
        opening.append(WEAK if reply.hits else NOTHING)
    by_turn: dict[tuple[str, int, bool], Turn] = {}
    for hit in (replace(hit, remote=None) for hit in reply.hits) if reply.memory else reply.hits:
        by_turn.setdefault((hit.session_id, hit.seq, hit.block_type == "title"), []).append(hit)
    turns = list(by_turn.values())
    calls = [_call(turn[0], reply.memory) for turn in turns]
    if brief:
        entries = [_brief(turn[0], call) for turn, call in zip(turns, calls, strict=True)]
    else:
        order = _grouped(turns)
        turns, calls = [turns[at] for at in order], [calls[at] for at in order]
        entries = _entries(turns, calls, full=full)
    # Every hit keeps at least the call that reads it.
    room = REPLY_CHARS - sum(len(line) + 1 for line in [*opening, *calls])
    shown: list[str] = []
    for entry, call in zip(entries, calls, strict=True):
        if (room := room - len(entry) + len(call)) < 0 and shown:
            break
        shown.append(entry)
    if left_out := calls[len(shown) :]:
        shown += [f"Left out for size: {counted(len(left_out), 'more hit')}.", *left_out]
    return quote("\n".join([*opening, *shown]))


def _grouped(turns: list[Turn]) -> list[int]:
    """Sessions in the order of their first hits. A timeline stays as it is."""
    times, sessions = [turn[0].ts for turn in turns], [turn[0].session_id for turn in turns]
    places = range(len(turns))
    return list(places) if times == sorted(times) else sorted(places, key=lambda at: sessions.index(sessions[at]))


def _entries(turns: list[Turn], calls: list[str], *, full: bool) -> list[str]:
    heads, remaining = [], iter(calls)
    for _, group in groupby(turns, key=lambda turn: turn[0].session_id):
        hits = [turn[0] for turn in group]
        labels = [f"[{_label(hit, hits[0])}] {next(remaining)}" for hit in hits]
        heads += [f"{_heading(hits[0])}\n{labels[0]}", *labels[1:]]
    best = max((turn[0] for turn in turns), key=lambda hit: hit.score, default=None)
    tails = [_tail(turn, full=full or (turn[0] is best and len(turn[0].text) < TERSE_CHARS)) for turn in turns]
    hits = [hit for turn in turns for hit in turn]
    room = max(LEAST_CHARS, min(CHARS_A_HIT * len(hits), REPLY_CHARS)) - sum(map(len, [*heads, *tails]))
    limits = iter([len(hit.text) for hit in hits] if full else share_out(hits, room))
    entries = []
    for head, turn, tail in zip(heads, turns, tails, strict=True):
        parts = sorted((hit.start, excerpt(hit.text, hit.focus, next(limits))) for hit in turn)
        entries.append("\n".join([head, *(part for _, part in parts)]) + tail)
    return entries


def _heading(hit: Hit) -> str:
    title = "" if hit.agent == NOTE or not hit.title else f"{one_line(hit.title, TITLE_CHARS)} | "
    own = ", perhaps your own session" * hit.own_session
    where = f"{one_line(f'{hit.agent} {hit.project}')} on {one_line(hit.host)}{byline(hit.author)}{_source(hit)}"
    return f"## {title}{where}, {day_of(hit.ts)} ({hit.age}){own}"


def _source(hit: Hit) -> str:
    return f" via {one_line(hit.remote.removeprefix(DATASETS))}" if hit.remote else ""


def _label(hit: Hit, first: Hit) -> str:
    kind = hit.role if hit.block_type == "text" else f"{hit.block_type} {hit.tool_name or ''}"
    day = f", {day_of(hit.ts)}" if day_of(hit.ts) != day_of(first.ts) else ""
    return one_line(kind) + day + ", earlier" * hit.earlier


def _tail(turn: Turn, *, full: bool) -> str:
    notes = dict.fromkeys(note for hit in turn for note in hit.superseded_by)
    lines = [f"! Superseded by {note}" for note in notes]
    lines += [f"~ [{near.role} {near.block_type} seq{near.seq}] {near.text}" for near in turn[0].neighbors if full]
    return "".join(f"\n  {line}" for line in lines)


def _call(hit: Hit, memory: str | None) -> str:
    """A reply holds only the start of a huge block, so a hit deep in one is opened at its own place."""
    at = place(hit.block_id, hit.start) if hit.start > REPLY_CHARS // 2 else None
    return block_call(short_id(hit.session_id), hit.block_type, hit.seq, at).line(memory)


def _brief(hit: Hit, call: str) -> str:
    start = hit.text.rfind(" ", 0, hit.focus) + 1
    line = "…" * bool(start) + one_line(hit.text[start:], BRIEF_CHARS)
    state = " (superseded)" if hit.superseded_by else " (earlier)" * hit.earlier
    return (
        f"[{hit.age}] {one_line(f'{hit.agent} {hit.project}')}{byline(hit.author)}{_source(hit)}{state}: {line}  {call}"
    )
