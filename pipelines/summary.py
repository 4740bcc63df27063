"""What a run of the index job did, as JSON and in words."""

from collections.abc import Sequence

import msgspec

from funes_assets.embedding.choice import applied_label, wanted_label
from funes_assets.embedding.fill import EmbedReport
from funes_assets.health.counts import pending_by_agent
from funes_assets.ingest.run import IngestReport
from recall_service.browse.catalog import read_catalog
from recall_service.settings import Settings
from recall_service.store.filters import TURNS
from recall_service.store.ledger import Skipped
from recall_service.sync.open import open_memory
from recall_service.text import counted, inert

LISTED_LOSSES = 20


class IndexSummary(msgspec.Struct, frozen=True, kw_only=True):
    run_id: str | None
    read: IngestReport
    embedded: int
    sessions: int
    subagents: int
    chunks: int
    vectors_pending: int
    model: str | None
    vectors_unavailable: str | None
    model_is_stale: bool


def summarise(
    settings: Settings, run_id: str | None = None, read: IngestReport | None = None, vectors: EmbedReport | None = None
) -> IndexSummary:
    memory = open_memory(settings)
    model = memory.state.model
    is_subagent = read_catalog(memory).sessions["subagent"].to_pylist()
    return IndexSummary(
        run_id=run_id,
        read=read or IngestReport(),
        embedded=vectors.embedded if vectors else 0,
        sessions=is_subagent.count(False),
        subagents=is_subagent.count(True),
        chunks=memory.count(TURNS),
        vectors_pending=pending_by_agent(settings).total(),
        model=model.name if model else None,
        vectors_unavailable=vectors.unavailable if vectors else None,
        model_is_stale=applied_label(settings) != wanted_label(settings),
    )


def render_index(summary: IndexSummary) -> str:
    read = summary.read
    if read.sources_read:
        changes = [f"{counted(read.chunks_added, 'chunk')} added"]
        changes += [f"{counted(read.blocks_replaced, 'block')} updated"] * bool(read.blocks_replaced)
        changes += [f"{counted(read.blocks_forgotten, 'forgotten block')} kept out"] * bool(read.blocks_forgotten)
        changes += [f"{counted(read.excluded_turns, 'turn')} left out by your settings"] * bool(read.excluded_turns)
        lines = [f"Read {read.sources_read:,} of {counted(read.sources, 'source')}: {', '.join(changes)}."]
    else:
        lines = [f"Nothing new in {counted(read.sources, 'source')}."]
    lines += render_losses(read.skipped)
    if summary.embedded:
        lines.append(f"Embedded {counted(summary.embedded, 'text')} with {summary.model}.")
    subagents = f" and {counted(summary.subagents, 'subagent session')}" if summary.subagents else ""
    held = f"{counted(summary.sessions, 'session')}{subagents} in {counted(summary.chunks, 'chunk')}"
    lines.append(f"The memory holds {held}.")
    if summary.vectors_pending:
        lines.append(
            f"Vectors are pending for {counted(summary.vectors_pending, 'chunk')}, which recall finds by words "
            "until `funes index` embeds them."
        )
    return inert("\n".join(lines))


def render_check(report: IngestReport) -> str:
    head = f"Checked {counted(report.sources_read, 'source')}: {counted(report.turns, 'turn')}. Nothing was written."
    return inert("\n".join([head, *render_losses(report.skipped)]))


def render_losses(losses: Sequence[Skipped]) -> list[str]:
    if not losses:
        return []
    lines = ["Skipped:", *(f"  {loss.path}: {loss.reason} ({loss.count:,})" for loss in losses[:LISTED_LOSSES])]
    if (more := len(losses) - LISTED_LOSSES) > 0:
        lines.append(f"  and {more:,} more, which --json lists")
    return lines
