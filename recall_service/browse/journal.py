"""The journal: by local day and project, what each session was asked, how it ended and which files it changed."""

import re
from collections import defaultdict
from datetime import date, tzinfo
from itertools import groupby
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.browse.catalog import SLOT_MS, labelled, read_catalog, summed
from recall_service.browse.project_names import project_hint
from recall_service.browse.replies import Budget, Call, Limit, Position, Quoted, continuing, count_fitting, get_call
from recall_service.browse.titles import UNTITLED, is_bare_command, read_titles
from recall_service.errors import BadInput
from recall_service.store.derived.update import derived_tables
from recall_service.store.filters import Filters, all_of, one_of
from recall_service.store.memory import Memory
from recall_service.text import byline, counted, one_line, quote
from recall_service.times import DAY_FORMS, local_day, local_time, parse_day

JOURNAL_CHARS = 100_000
ASK_CHARS = 280
ENDING_CHARS = 400
SHOWN_ASKS = 3
SHOWN_FILES = 12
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


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """One session's work on one project in one day."""

    day: str
    project: str
    session_id: str
    title: str
    agent: str
    host: str
    author: str | None
    started: str
    ended: str
    prompts: int
    asked: list[str]
    ending: str
    files: list[str]
    files_left: int
    get: Call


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
    entries = _entries(memory, rows, request.clock()) if rows else []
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
    slots, zone = pc.unique(activity["slot"]), scope.clock()
    days = pa.array([local_day(slot * SLOT_MS, zone) for slot in slots.to_pylist()], pa.string())
    activity = activity.append_column("day", days.take(pc.index_in(activity["slot"], slots)))
    return summed(activity, ["day", "project", "session_id"], firsts=["agent", "host", "author"])


def _entries(memory: Memory, rows: list[dict[str, Any]], zone: tzinfo | None) -> list[Entry]:
    ids = sorted({row["session_id"] for row in rows})
    period = f"ts_ms >= {min(row['first_ms'] for row in rows)} AND ts_ms <= {max(row['last_ms'] for row in rows)}"
    columns = ["session_id", "project", "seq", "ts_ms", "place", "role", "text"]
    prose = memory.heads(columns, all_of(one_of("session_id", ids), period, "block_type = 'text'"))
    prose = prose.filter(pc.invert(is_bare_command(prose["text"])))
    said: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for head in prose.sort_by([(name, "ascending") for name in ("seq", "ts_ms", "place")]).to_pylist():
        said[local_day(head["ts_ms"], zone), head["project"], head["session_id"], head["role"]].append(head["text"])

    sessions = read_catalog(memory).sessions
    children = sessions.filter(pc.and_(sessions["subagent"], pc.is_in(sessions["parent_session_id"], pa.array(ids))))
    owners = dict(zip(children["session_id"].to_pylist(), children["parent_session_id"].to_pylist(), strict=True))
    edited: defaultdict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    with derived_tables(memory) as tables:
        query = "SELECT ts_ms, project, path FROM edits WHERE session_id = ? AND applied ORDER BY rowid"
        for session_id in (*ids, *sorted(owners)):
            for ts_ms, project, path in tables.execute(query, (session_id,)):
                edited[local_day(ts_ms, zone), project, owners.get(session_id, session_id)][path] = None

    titles = read_titles(memory, ids)

    def entry(row: dict[str, Any]) -> Entry:
        key = (row["day"], row["project"], row["session_id"])
        asks, files = said[*key, "user"], list(edited[key])
        # The first ask sets the task. Of the later ones, the longest say more than "yes" and "go on".
        telling = sorted(range(1, len(asks)), key=lambda number: -len(asks[number]))[: SHOWN_ASKS - 1]
        return Entry(
            **{name: row[name] for name in ("day", "project", "session_id", "agent", "host", "author", "prompts")},
            title=titles.get(row["session_id"], UNTITLED).title,
            started=local_time(row["first_ms"], zone).isoformat(timespec="minutes"),
            ended=local_time(row["last_ms"], zone).isoformat(timespec="minutes"),
            asked=[one_line(ask, ASK_CHARS) for ask in (*asks[:1], *(asks[number] for number in sorted(telling)))],
            ending=one_line("".join(said[*key, "assistant"][-1:]), ENDING_CHARS),
            files=files[:SHOWN_FILES],
            files_left=len(files[SHOWN_FILES:]),
            get=get_call(row["session_id"], row["first_seq"], row["last_seq"]),
        )

    return [entry(row) for row in rows]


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
