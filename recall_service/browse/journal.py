"""The journal: by local day and project, what each session was asked, how it ended and which files it changed."""

import re
from datetime import date, tzinfo
from itertools import groupby
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.browse.catalog import SLOT_MS, labelled, read_catalog, summed
from recall_service.browse.journal_entries import Entry, day_span, read_entries
from recall_service.browse.project_names import project_hint
from recall_service.browse.replies import Budget, Call, Limit, Position, Quoted, continuing, count_fitting
from recall_service.errors import BadInput
from recall_service.store.filters import Filters
from recall_service.store.memory import Memory
from recall_service.text import byline, counted, one_line, quote
from recall_service.times import DAY_FORMS, local_day, parse_day

JOURNAL_CHARS = 100_000
# A code span shows its content as it is. Outside one, these characters could open a link, an image or HTML.
_MARKUP = re.compile(r"(?<!`)`[^`]+`(?!`)|[\\<\[`]")


class Scope(msgspec.Struct, frozen=True, kw_only=True):
    agent: str | None = None
    project: str | None = None
    host: str | None = None
    author: str | None = None
    mine: bool = False
    zone: str | None = None
    """The reader's time zone, such as `Asia/Tokyo`. Without one that this machine knows, days are this machine's."""

    def clock(self) -> tzinfo | None:
        try:
            return ZoneInfo(self.zone) if self.zone else None
        except (ZoneInfoNotFoundError, ValueError, OSError):
            return None


class JournalRequest(Scope, frozen=True, kw_only=True):
    since: str | None = None
    until: str | None = None
    limit: Limit = 100
    offset: Position = 0
    max_chars: Budget = JOURNAL_CHARS


class Journal(Quoted, frozen=True, kw_only=True):
    since: str
    until: str
    entries: list[Entry]
    total: int
    offset: int
    last_active_day: str | None
    hint: str | None
    next: Call | None


def active_days(memory: Memory, scope: Scope) -> dict[str, int]:
    """How many sessions were active on each day."""
    days = _days(memory, scope).group_by("day").aggregate([("session_id", "count_distinct")]).sort_by("day")
    return dict(zip(days["day"].to_pylist(), days["session_id_count_distinct"].to_pylist(), strict=True))


def write_journal(memory: Memory, request: JournalRequest) -> Journal:
    until = _parse_day(request.until or "today")
    since = _parse_day(request.since) if request.since else until
    if since > until:
        raise BadInput("The `since` day is after the `until` day, which is today unless given. Swap them.")
    days = _days(memory, request)
    within = days.filter(pc.and_(pc.greater_equal(days["day"], since), pc.less_equal(days["day"], until)))
    within = within.sort_by([(name, "ascending") for name in ("day", "project", "first_ms", "session_id")])
    rows = within.slice(min(request.offset, len(within)), request.limit).to_pylist()
    entries = read_entries(memory, rows, request.clock()) if rows else []
    entries = entries[: count_fitting((len(_markdown(entry, None)) for entry in entries), request.max_chars)]
    end = request.offset + len(entries)
    return Journal(
        since=since,
        until=until,
        entries=entries,
        total=len(within),
        offset=request.offset,
        last_active_day=pc.max(days["day"]).as_py(),
        hint=None if len(days) else project_hint(memory, request.project),
        next=continuing("journal", request, since=since, until=until, offset=end) if end < len(within) else None,
    )


def render_journal(reply: Journal, memory: str | None = None) -> str:
    days = reply.since if reply.since == reply.until else f"{reply.since} to {reply.until}"
    if not reply.total:
        hint = f"The last day with any is {reply.last_active_day}." if reply.last_active_day else "Run `funes index`."
        return f"No work is recorded for {days}. {reply.hint or hint}"
    parts = [f"\n# Journal, {days}"]
    for day, of_day in groupby(reply.entries, key=lambda entry: entry.day):
        parts.append(f"## {date.fromisoformat(day):%A} {day}")
        for project, entries in groupby(of_day, key=lambda entry: entry.project):
            parts += [f"### {_plain(project)}", *(_markdown(entry, memory) for entry in entries)]
    if reply.next:
        left = reply.total - reply.offset - len(reply.entries)
        parts.append(f"Left out: {counted(left, 'later session')}.\n\n    {reply.next.line(memory)}")
    return quote("\n\n".join(parts))


def _parse_day(text: str) -> str:
    if (day := parse_day(text)) is None:
        raise BadInput(f"{text[:40]!r} is not a day. Write it like {DAY_FORMS}.")
    return day.isoformat()


def _days(memory: Memory, scope: Scope) -> pa.Table:
    """A row an entry. Subagents get none: their edits are told with the session that started them."""
    catalog = read_catalog(memory)
    activity, sessions = catalog.activity, catalog.sessions
    told = sessions["session_id"].filter(pc.invert(sessions["subagent"]))
    activity = activity.filter(pc.is_in(activity["session_id"], told))
    filters = Filters(agent=scope.agent, project=scope.project, host=scope.host, author=scope.author, mine=scope.mine)
    activity = labelled(activity, filters)
    slots, zone = activity["slot"].to_numpy(), scope.clock()
    activity = activity.append_column("day", _local_days(slots * SLOT_MS, zone))
    return summed(activity, ["day", "project", "session_id"], firsts=["agent", "host", "author"])


def _markdown(entry: Entry, memory: str | None) -> str:
    who = _plain(f"{entry.agent} on {entry.host}{byline(entry.author)}")
    title = f": {_plain(entry.title)}" if entry.title else ""
    lines = [f"**{entry.started[11:16]}–{entry.ended[11:16]}** {who}, {counted(entry.prompts, 'prompt')}{title}\n"]
    lines += [f"- Asked: “{_plain(ask)}”" for ask in entry.asked]
    if entry.ending:
        lines.append(f"- Ended: “{_plain(entry.ending)}”")
    if entry.files:
        more = f" and {entry.files_left} more" * bool(entry.files_left)
        lines.append(f"- Files: {', '.join(map(_code, entry.files))}{more}")
    return "\n".join([*lines, f"- {_code(entry.get.line(memory))}"])


def _plain(text: str) -> str:
    return _MARKUP.sub(lambda found: found[0] if len(found[0]) > 1 else "\\" + found[0], one_line(text, 1000))


def _code(text: str) -> str:
    return _plain(text) if "`" in text else f"`{one_line(text, 2000)}`"


def _local_days(ts_ms: np.ndarray, zone: tzinfo | None) -> pa.Array:
    """The zone is asked once a day, however many times fall in it."""
    ordered, starts, days, at = np.unique(ts_ms), [], [], 0
    while at < len(ordered):
        starts.append(ordered[at])
        days.append(local_day(int(ordered[at]), zone))
        at = max(at + 1, int(ordered.searchsorted(day_span(days[-1], zone)[1])))
    return pa.array(days, pa.string()).take(np.searchsorted(starts, ts_ms, side="right") - 1)
