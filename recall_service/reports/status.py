"""What the memory holds, and what is pending, skipped or failing on this host."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec
import pyarrow.compute as pc

from recall_service.browse.catalog import read_catalog, summed
from recall_service.reports.kept_home import KeptHome, kept_home
from recall_service.reports.secrets import scrub_advice
from recall_service.reports.service import ServiceState, service_state
from recall_service.settings import Settings
from recall_service.store.ledger import Outcome, Skipped, SourceRecord, read_outcomes, read_sources
from recall_service.store.vectors import pending_chunks
from recall_service.sync.freshness import staleness
from recall_service.sync.open import open_memory
from recall_service.sync.sharing import Sharing, sharing_by_remote

MAX_LISTED = 50
# Smaller than this, a source may be only the header of a session that was opened and closed.
CONTENT_RECORDS = 20
RECENT_SOURCES = 5
UNKNOWN_SHARE_JUMP = 0.25


class AgentCounts(msgspec.Struct, frozen=True, kw_only=True):
    agent: str
    host: str
    sessions: int
    chunks: int
    newest_ms: int


class Drift(msgspec.Struct, frozen=True):
    """A sign that an agent has changed its format."""

    reader: str
    path: str
    sign: str


class Status(msgspec.Struct, frozen=True, kw_only=True):
    sessions: int
    subagents: int = 0
    """Their sessions, which are counted apart, as `funes sessions` leaves them out."""
    chunks: int
    vectors_pending: int
    model: str | None
    folder: str
    agents: list[AgentCounts]
    stale: str | None = None
    sharing: Sharing | None = None
    """The first of the `remotes`."""
    remotes: list[Sharing] = []
    kept_home: list[KeptHome] = []
    scrub_advice: str | None = None
    service: ServiceState | None = None
    sources: int = 0
    skipped: int = 0
    skipped_by_source: list[Skipped] = []
    drift: list[Drift] = []
    failures: list[Outcome] = []


def memory_status(settings: Settings, memory: str | None = None) -> Status:
    opened = open_memory(settings, memory)
    model = opened.state.model
    catalog = read_catalog(opened)
    sessions, groups = catalog.sessions, summed(catalog.activity, ["agent", "host"])
    subagents, sessions = sessions.filter(pc.field("subagent")), sessions.filter(~pc.field("subagent"))
    held = Counter(zip(sessions["agent"].to_pylist(), sessions["host"].to_pylist(), strict=True))
    status = Status(
        sessions=len(sessions),
        subagents=len(subagents),
        chunks=sum(groups["chunks"].to_pylist()),
        vectors_pending=len(pending_chunks(opened, model, tools=settings.embedding.tools)),
        model=model.name if model else None,
        folder=str(opened.folder),
        stale=staleness(settings, memory),
        agents=[
            AgentCounts(
                agent=group["agent"],
                host=group["host"],
                sessions=held[group["agent"], group["host"]],
                chunks=group["chunks"],
                newest_ms=group["last_ms"],
            )
            for group in groups.sort_by([("host", "ascending"), ("agent", "ascending")]).to_pylist()
        ],
    )
    if memory is not None:
        return status
    sources, remotes = read_sources(settings), sharing_by_remote(settings)
    losses = [loss for source in sources for loss in source.losses]
    return msgspec.structs.replace(
        status,
        sharing=next(iter(remotes), None),
        remotes=remotes,
        kept_home=kept_home(settings, opened),
        scrub_advice=scrub_advice(settings),
        service=service_state(settings.home),
        sources=len(sources),
        skipped=sum(loss.count for loss in losses),
        skipped_by_source=sorted(losses, key=lambda loss: -loss.count)[:MAX_LISTED],
        drift=find_drift(sources)[:MAX_LISTED],
        failures=[outcome for outcome in read_outcomes(settings).values() if outcome.error],
    )


def find_drift(sources: Sequence[SourceRecord]) -> list[Drift]:
    """Sources with content but no turns, and readers whose latest sources are far less understood than the rest."""
    drift = [
        Drift(source.reader, source.path, f"{source.records} records gave no turns")
        for source in sources
        if not source.turns and (source.records >= CONTENT_RECORDS or sum(source.unknown.values()) > 1)
    ]
    by_reader: defaultdict[str, list[SourceRecord]] = defaultdict(list)
    for source in sorted(sources, key=lambda source: -source.read_ms):
        by_reader[source.reader].append(source)
    for reader, newest_first in by_reader.items():
        usual = _unknown_share(newest_first[RECENT_SOURCES:])
        for source in newest_first[:RECENT_SOURCES]:
            if source.turns and (share := _unknown_share([source])) - usual >= UNKNOWN_SHARE_JUMP:
                kinds = ", ".join(kind for kind, _ in Counter(source.unknown).most_common(3))
                drift.append(Drift(reader, source.path, f"{share:.0%} of its records are of unknown types ({kinds})"))
    return drift


def _unknown_share(sources: Sequence[SourceRecord]) -> float:
    return sum(sum(source.unknown.values()) for source in sources) / max(1, sum(source.records for source in sources))
