"""The fleet screen's replies: who does what, joined by host and agent, and apart from that this host's backlog."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.browse.catalog import read_catalog, summed
from recall_service.reports.status import memory_status
from recall_service.reports.usage import NOT_BOUND, Usage, usage_report
from recall_service.settings import Settings
from recall_service.store.ledger import read_outcomes
from recall_service.store.schema import NOTE
from recall_service.sync.binding import read_bindings
from recall_service.sync.each import failures_of
from recall_service.sync.freshness import mirrors_of, staleness
from recall_service.sync.hosts import AgentStatus, HostStatus, host_files
from recall_service.sync.mirror import Mirror
from recall_service.sync.open import open_memory
from recall_service.text import counted
from recall_service.times import age


class Member(msgspec.Struct, frozen=True, kw_only=True):
    """One agent on one host."""

    host: str
    agent: str
    sessions: int
    calls: int | None = None
    reminders: int | None = None
    reminders_opened: int | None = None
    active: str | None = None
    published: str | None = None
    flags: list[str] = []


class Remote(msgspec.Struct, frozen=True, kw_only=True):
    remote: str
    pulled: str | None
    read_only: bool
    projects: tuple[str, ...]
    hosts: list[str]
    """Those that have pushed to it."""
    problems: list[str]


class Fleet(msgspec.Struct, frozen=True, kw_only=True):
    host: str
    remotes: list[Remote]
    subagents: int
    """Their sessions, which no other count includes."""
    chunks: int
    model: str | None
    members: list[Member]
    warnings: list[str]


class Backlog(msgspec.Struct, frozen=True, kw_only=True):
    """It takes all of `status`, so the screen does not wait for it."""

    vectors_pending: int
    flags: dict[str, list[str]]
    """By this host's agents."""
    warnings: list[str]


def fleet_overview(settings: Settings, memory: str | None) -> Fleet:
    opened, mirrors = open_memory(settings, memory), mirrors_of(settings, memory)
    # Of someone else's memory, only what it holds is known.
    usage = usage_report(settings) if memory is None else None
    catalog, model = read_catalog(opened), opened.state.model
    reports = [host for mirror in mirrors for host in host_files(mirror).values()] if usage else []
    led, held = catalog.sessions.filter(~pc.field("subagent")), summed(catalog.activity, ["host", "agent"])
    return Fleet(
        host=settings.host,
        remotes=[_remote(settings, mirror, is_own=usage is not None) for mirror in mirrors],
        subagents=len(catalog.sessions) - len(led),
        chunks=pc.sum(held["chunks"], min_count=0).as_py(),
        model=model.name if model else None,
        members=list(_members(settings.host, led, held, usage, reports)),
        warnings=list(filter(None, [staleness(settings, memory), *(_warnings(settings, usage) if usage else ())])),
    )


def read_backlog(settings: Settings, memory: str | None) -> Backlog:
    status = memory_status(settings, memory)
    own = _by_member(sharing.fleet[0] for sharing in status.remotes)
    warnings = []
    if withheld := sum(len(sharing.withheld) for sharing in status.remotes):
        warnings.append(f"The secrets gate holds back {counted(withheld, 'block')}. `funes status` says which.")
    if status.skipped:
        warnings.append(f"Indexing skipped {counted(status.skipped, 'piece')} of input. `funes status` says where.")
    for reader in sorted({drift.reader for drift in status.drift}):
        warnings.append(f"The format of {reader}'s transcripts may have changed. `funes status` shows the signs.")
    flags = {agent: _flags(reports) for (_, agent), reports in own.items()}
    return Backlog(vectors_pending=status.vectors_pending, flags=flags, warnings=warnings)


def _remote(settings: Settings, mirror: Mirror, *, is_own: bool) -> Remote:
    binding = next((one for one in read_bindings(settings) if is_own and one.remote == mirror.remote), None)
    problems = list(dict.fromkeys(failures_of(settings, mirror.remote).values())) if binding else []
    if damaged := len(mirror.listing.damaged):
        problems.append(f"It has {counted(damaged, 'damaged file')}. `funes status` says which.")
    return Remote(
        remote=mirror.remote,
        pulled=age(pulled_ms) if (pulled_ms := mirror.last_pull.succeeded_ms) else None,
        read_only=binding is None or binding.read_only,
        projects=binding.projects if binding else (),
        hosts=sorted({host.host for host in host_files(mirror).values()}),
        problems=problems,
    )


def _members(
    own_host: str, sessions: pa.Table, held: pa.Table, usage: Usage | None, reports: list[HostStatus]
) -> Iterator[Member]:
    counts = Counter(zip(sessions["host"].to_pylist(), sessions["agent"].to_pylist(), strict=True))
    active = {(row["host"], row["agent"]): age(row["last_ms"]) for row in held.to_pylist()}
    used = {(row.host, row.agent): row for row in usage.agents} if usage else {}
    reported = _by_member(reports)
    for key in dict.fromkeys([*used, *sorted(active), *reported]):
        if key[1] == NOTE:
            continue
        use, published_ms = used.get(key), max((report.published_ms or 0 for report in reported[key]), default=0)
        yield Member(
            host=key[0],
            agent=key[1],
            sessions=counts[key],
            calls=use.calls if use else None,
            reminders=use.reminders if use else None,
            reminders_opened=use.reminders_opened if use else None,
            active=active.get(key),
            published=age(published_ms) if published_ms else None,
            flags=[*(use.flags if use else []), *(_flags(reported[key]) if key[0] != own_host else [])],
        )


def _by_member(hosts: Iterable[HostStatus]) -> defaultdict[tuple[str, str], list[AgentStatus]]:
    """A host reports to each of its remotes."""
    reports = defaultdict(list)
    for host in hosts:
        for agent, report in host.agents.items():
            reports[host.host, agent].append(report)
    return reports


def _flags(reports: list[AgentStatus]) -> list[str]:
    backlog = {
        "withheld": sum(report.withheld for report in reports),
        "unpublished": sum(report.unpublished for report in reports),
        "skipped": max((report.skipped for report in reports), default=0),
    }
    return [f"{count:,} {state}" for state, count in backlog.items() if count]


def _warnings(settings: Settings, usage: Usage) -> Iterator[str]:
    if NOT_BOUND in usage.flags:
        yield f"{usage.host} is {NOT_BOUND}: it neither shares nor sees other machines. Run `funes bind REMOTE`."
    if any(row.flags for row in usage.agents):
        yield "Where an agent never recalls, run `funes doctor` on its machine."
    for failure in read_outcomes(settings).values():
        if failure.error:
            yield f"The last {failure.task} failed {age(failure.at_ms)}: {failure.error}"
