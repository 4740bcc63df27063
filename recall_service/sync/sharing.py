"""How this host stands with each remote, for `status` and for its status file. It asks nothing of the network."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recall_service.remote.layout import BLOCKS, host_path
from recall_service.settings import Settings
from recall_service.store.calls import read_counts
from recall_service.store.filters import literal
from recall_service.store.ledger import read_sources
from recall_service.store.memory import Memory
from recall_service.store.schema import LOCAL
from recall_service.store.vectors import pending_chunks
from recall_service.sync.binding import has_routes, read_bindings, require_binding
from recall_service.sync.consent import by_reason
from recall_service.sync.each import failures_of
from recall_service.sync.hosts import AgentStatus, HostStatus, host_files
from recall_service.sync.keys import read_keys
from recall_service.sync.mirror import Mirror, own_mirror
from recall_service.sync.outgoing import count_by_agent, is_withheld, lacking, leaving, read_withheld
from recall_service.sync.remote_tombstones import owed_tombstones
from recall_service.times import now_ms


@dataclass(frozen=True)
class Withheld:
    agent: str
    session_id: str
    seq: int
    detectors: tuple[str, ...]


@dataclass(frozen=True)
class Sharing:
    remote: str
    read_only: bool
    public: bool
    pulled_ms: int | None
    unpublished: int
    """Blocks that the next push will offer to the gate."""
    withheld: list[Withheld]
    owed_tombstones: int
    """Uses of `forget` that the remote has yet to hear of."""
    stays: dict[str, dict[str, int]]
    """Blocks that the next push leaves out, by reason and project."""
    damaged: dict[str, str]
    fleet: list[HostStatus]
    """This host as it is now, then the others as of their last push."""
    projects: tuple[str, ...] = ()
    review: bool = False
    blocks: int = 0
    """All that it held at the last pull."""
    model: str | None = None
    error: str | None = None
    """Why the last push or pull failed."""


def sharing_by_remote(settings: Settings) -> list[Sharing]:
    return [sharing_status(settings, binding.remote) for binding in read_bindings(settings)]


def sharing_status(settings: Settings, remote: str | None = None) -> Sharing:
    binding = require_binding(settings, remote)
    memory, mirror = Memory(settings.memory_dir), own_mirror(settings, binding.remote)
    rows = lacking(settings, memory, mirror)
    rows = rows[:0] if binding.read_only else rows
    heads = leaving(rows)
    flagged = {block.block_id: block for block in read_withheld(mirror).blocks}
    held = is_withheld(heads, flagged.values())
    waiting, withheld = heads.filter(pc.invert(held)), heads.filter(held)
    others = [host for path, host in host_files(mirror).items() if path != host_path(settings.host)]
    return Sharing(
        remote=binding.remote,
        read_only=binding.read_only,
        public=mirror.listing.public,
        pulled_ms=mirror.last_pull.succeeded_ms,
        unpublished=len(waiting),
        withheld=[_located(row, flagged[row["block_id"]].detectors) for row in withheld.to_pylist()],
        owed_tombstones=len(owed_tombstones(mirror)),
        stays=by_reason(rows),
        damaged=mirror.listing.damaged,
        fleet=[host_status(settings, memory, mirror, waiting, withheld), *others],
        projects=binding.projects,
        review=binding.review,
        blocks=pc.count_distinct(read_keys(mirror, BLOCKS)["block_id"]).as_py(),
        model=model.name if (model := mirror.manifest.model) else None,
        error=" ".join(dict.fromkeys(failures_of(settings, binding.remote).values())) or None,
    )


def host_status(
    settings: Settings, memory: Memory, mirror: Mirror, waiting: pa.Table, withheld: pa.Table, *sending: pa.Table
) -> HostStatus:
    """This host now, given the rows that are unpublished and withheld. Counts only: no project or session is named.

    A remote that gets only part of this host's work hears of that part, and of the agents that did it.
    """
    own, model = f"origin = {literal(LOCAL)}", memory.state.model
    before = host_files(mirror).get(host_path(settings.host)) or HostStatus(host=settings.host, written_ms=0)
    indexed_ms: dict[str, int] = {}
    skipped: Counter[str] = Counter()
    for source in read_sources(settings):
        indexed_ms[source.reader] = max(source.read_ms, indexed_ms.get(source.reader, 0))
        skipped[source.reader] += sum(source.skipped.values()) + bool(source.error)
    heads, calls = memory.heads(["agent", "block_id"], own), read_counts(settings)
    pending = pending_chunks(memory, model, tools=settings.embedding.tools, where=own)
    if has_routes(read_bindings(settings)) or require_binding(settings, mirror.remote).review:
        known = (read_keys(mirror, BLOCKS), waiting, withheld, *sending)
        ids = pa.chunked_array([chunk for rows in known for chunk in rows["block_id"].chunks], pa.string())
        heads = heads.filter(pc.is_in(heads["block_id"], ids))
        chunks = memory.select(["chunk_id", "block_id"], own if len(pending) else "false")
        pending = pending.filter(
            pc.is_in(pending["chunk_id"], chunks["chunk_id"].filter(pc.is_in(chunks["block_id"], ids)))
        )
        told = count_by_agent(heads)
        skipped = Counter({agent: skipped[agent] for agent in told})
        calls = {agent: days for agent, days in calls.items() if agent in told}
    blocks, no_vectors = count_by_agent(heads), count_by_agent(pending)
    unsent, held = count_by_agent(waiting), count_by_agent(withheld)
    agents = {
        agent: AgentStatus(
            indexed_ms=indexed_ms.get(agent),
            published_ms=before.agents.get(agent, AgentStatus()).published_ms,
            blocks=blocks[agent],
            unpublished=unsent[agent],
            vectors_pending=no_vectors[agent],
            skipped=skipped[agent],
            withheld=held[agent],
        )
        for agent in sorted(blocks.keys() | (+skipped).keys() | held.keys())
    }
    return HostStatus(
        host=settings.host,
        written_ms=now_ms(),
        model=model.name if model else None,
        agents=agents,
        calls=calls,
        amp_marks=before.amp_marks,
    )


def _located(head: dict[str, Any], detectors: tuple[str, ...]) -> Withheld:
    def shown(label: str) -> str:
        return "(flagged)" if any(found.endswith(f" in {label}") for found in detectors) else str(head[label])

    return Withheld(shown("agent"), shown("session_id"), head["seq"], detectors)
