"""Recall calls against sessions, by host and agent. It shows the quiet failure: a memory that nobody reads."""

from collections import Counter
from dataclasses import dataclass

import pyarrow.compute as pc

from recall_service.agent_homes import AGENTS
from recall_service.browse.catalog import read_catalog
from recall_service.settings import Settings
from recall_service.store.calls import read_counts
from recall_service.store.reminder_counts import Tally, read_tallies
from recall_service.store.schema import IMPORTED
from recall_service.sync.binding import read_bindings
from recall_service.sync.hosts import read_fleet
from recall_service.sync.open import open_memory
from recall_service.text import inert, one_line
from recall_service.times import DAY_MS, iso, now_ms

NEVER_RECALLS = "writes but never recalls"
NOT_BOUND = "not bound"
RECENT_DAYS = 14
BAR_WIDTH = 16
_LEVELS = "·▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class AgentUsage:
    host: str
    agent: str
    sessions: int
    calls: int
    recent_calls: list[int]
    """A number a day, ending today."""
    flags: list[str]
    reminders: int | None
    reminders_opened: int | None
    """Both are None for another host, which keeps its own."""


@dataclass(frozen=True)
class Usage:
    host: str
    remote: str | None
    days: int | None
    flags: list[str]
    """This host's own."""
    agents: list[AgentUsage]


def usage_report(settings: Settings, days: int | None = None) -> Usage:
    """Other hosts' calls are as of their last push. A read-only host pushes nothing, so only it sees its own."""
    today_ms = now_ms() // DAY_MS * DAY_MS
    since_ms = 0 if days is None else max(0, today_ms - (days - 1) * DAY_MS)
    by_host = {host.host: host.calls for host in read_fleet(settings)} | {settings.host: read_counts(settings)}
    calls = {(host, agent): by_day for host, counts in by_host.items() for agent, by_day in counts.items()}
    sessions = _count_sessions(settings, since_ms)
    recent = [iso(today_ms - back * DAY_MS)[:10] for back in reversed(range(RECENT_DAYS))]
    tallies = {(settings.host, agent): tally for agent, tally in read_tallies(settings, iso(since_ms)[:10]).items()}
    rows = []
    for key in sorted({*sessions, *calls, *tallies}, key=lambda key: (key[0] != settings.host, key)):
        by_day = calls.get(key, {})
        made = sum(count for day, count in by_day.items() if day >= iso(since_ms)[:10])
        flags = [NEVER_RECALLS] if key in sessions and not made and key[1] in AGENTS else []
        tally, trend = tallies.get(key, Tally()), [by_day.get(day, 0) for day in recent]
        given, opened = (tally.given, tally.opened) if key[0] == settings.host else (None, None)
        rows.append(AgentUsage(*key, sessions.get(key, 0), made, trend, flags, given, opened))
    binding = next(iter(read_bindings(settings)), None)
    return Usage(settings.host, binding.remote if binding else None, days, [] if binding else [NOT_BOUND], rows)


def render_usage(usage: Usage) -> str:
    names = [one_line(f"{row.host} {row.agent}", 40) for row in usage.agents]
    width = max(map(len, ["host, agent", *names]))
    most = max((max(row.sessions, row.calls) for row in usage.agents), default=0)
    column = BAR_WIDTH + 7
    lines = [f"{'host, agent':{width}}  {'sessions':{column}}  {'recalls':{column}}  last {RECENT_DAYS} days"]
    lines[0] += "    reminders  opened"
    for name, row in zip(names, usage.agents, strict=True):
        bars = (
            f"{count:6,} {'█' * _scaled(count, most, BAR_WIDTH):{BAR_WIDTH}}" for count in (row.sessions, row.calls)
        )
        trend = "".join(_LEVELS[_scaled(count, max(row.recent_calls), len(_LEVELS) - 1)] for count in row.recent_calls)
        reminded = f"{'':17}" if row.reminders is None else f"{row.reminders:9,}  {row.reminders_opened:6,}"
        lines.append("  ".join([f"{name:{width}}", *bars, trend, reminded, *row.flags]).rstrip())
    if not usage.agents:
        lines = ["No sessions and no recalls yet. `funes add AGENT` sets an agent up."]
    if any(row.flags for row in usage.agents):
        lines.append("\nWhere an agent never recalls, run `funes doctor` on its host.")
    if NOT_BOUND in usage.flags:
        lines.append(f"\n{usage.host} is {NOT_BOUND}: it neither shares nor sees other hosts. Run `funes bind REMOTE`.")
    return inert("\n".join(lines))


def _count_sessions(settings: Settings, since_ms: int) -> Counter[tuple[str, str]]:
    """Those in which a person could have had an agent recall: neither a subagent's nor an import."""
    lived = ~pc.field("subagent") & (pc.field("origin") != IMPORTED) & (pc.field("last_ms") >= since_ms)
    sessions = read_catalog(open_memory(settings)).sessions.filter(lived)
    return Counter(zip(sessions["host"].to_pylist(), sessions["agent"].to_pylist(), strict=True))


def _scaled(count: int, most: int, steps: int) -> int:
    """Rounded up, so that anything but zero shows."""
    return -(-count * steps // max(most, 1))
