"""Changing the model or the chunking, and going back. Both work from stored text, and neither removes a block."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from funes_assets.embedding.choice import wanted_change, wanted_chunk_chars
from funes_assets.embedding.fill import EmbedReport, among, embed_pending, fill
from funes_assets.embedding.pointer import REEMBED, ROLLBACK, adopt, recut
from recall_service.errors import ModelUnavailable, NotFound
from recall_service.models.resolve import resolve_identity
from recall_service.progress import Progress, unwatched
from recall_service.settings import Settings
from recall_service.store.compaction import compact, drop_vectors
from recall_service.store.events import record_event
from recall_service.store.ledger import record_outcome
from recall_service.store.memory import Memory
from recall_service.store.state import CHUNKER_VERSION, ModelIdentity
from recall_service.store.vectors import pending_chunks

KEPT_MODELS = 3
"""How many models keep their tables, the one in force included. A rollback to an older one embeds again."""


@dataclass(frozen=True)
class ChangeReport:
    previous: ModelIdentity | None
    model: ModelIdentity
    embedded: int


def reembed(settings: Settings, name: str | None = None, *, progress: Progress = unwatched) -> ChangeReport:
    """Move to the named model, or to the one in the settings. Calling it again after a kill finishes the work."""
    memory = _existing(settings)
    model, previous = resolve_identity(settings, name), memory.state.model
    if name:
        model = msgspec.structs.replace(model, chunk_chars=wanted_chunk_chars(settings))
    return ChangeReport(previous, model, _change_all(settings, memory, model, REEMBED, progress))


def rollback(settings: Settings, state: int | None = None, *, progress: Progress = unwatched) -> ChangeReport:
    """Return to the model and chunking of a state, counted from 1; by default, to the one before this."""
    memory = _existing(settings)
    history = memory.state.history
    if state is None and len(history) < 2:
        raise NotFound("There is no earlier state: the model and the chunking have never changed.")
    if state is not None and not 1 <= state <= len(history):
        raise NotFound(f"There is no state {state}. `funes history` lists them.")
    # An earlier release's chunker is gone, so its model comes back under today's.
    model = msgspec.structs.replace(history[-2 if state is None else state - 1].model, chunker=CHUNKER_VERSION)
    return ChangeReport(history[-1].model, model, _change_all(settings, memory, model, ROLLBACK, progress))


def rematerialise(
    settings: Settings, *, agents: Sequence[str] | None = None, progress: Progress = unwatched
) -> EmbedReport:
    """Make the change that the settings ask for, or else `embed_pending`. The pointer waits for all agents."""
    memory = Memory(settings.memory_dir)
    try:
        if wanted := wanted_change(settings):
            return _change(settings, memory, wanted, REEMBED, agents, progress)
    except ModelUnavailable as error:
        return replace(embed_pending(settings, agents=agents, progress=progress), unavailable=str(error))
    return embed_pending(settings, agents=agents, progress=progress)


def _change_all(settings: Settings, memory: Memory, model: ModelIdentity, reason: str, progress: Progress) -> int:
    """A command's change, which no Dagster run sees. Returns how many texts it embedded."""
    report = _change(settings, memory, model, reason, None, progress)
    for agent, chunks in report.by_agent.items():
        record_event(settings, "vectors", reason, {"chunks": chunks}, agent)
    record_event(settings, "vectors", reason, {"embedded": report.embedded, "chunks": report.chunks})
    return report.embedded


def _change(
    settings: Settings,
    memory: Memory,
    model: ModelIdentity,
    reason: str,
    agents: Sequence[str] | None,
    progress: Progress,
) -> EmbedReport:
    from recall_service.models.embedder import load_embedder

    load_embedder(settings, model)  # This host must be able to query the result, before anything is touched.
    recut(memory, model)
    report = fill(settings, memory, model, where=among("agent", agents), progress=progress)
    if report.pending:  # Turns went on arriving. Whatever this short pass misses is ordinary pending work.
        late = fill(settings, memory, model, where=among("agent", agents))
        totals = {name: getattr(report, name) + getattr(late, name) for name in ("embedded", "chunks", "by_agent")}
        report = replace(late, **totals)
    if agents is None or len(pending_chunks(memory, model, tools=settings.embedding.tools)) <= report.pending:
        compact(memory)  # The first query finds an index.
        adopt(settings, memory, model, reason)
        record_outcome(settings, "embed")
        newest_first = list(dict.fromkeys(step.model for step in reversed(memory.state.history)))
        for retired in newest_first[KEPT_MODELS:]:
            drop_vectors(memory, retired)
    return report


def _existing(settings: Settings) -> Memory:
    memory = Memory(settings.memory_dir)
    if memory.chunks() is None:
        raise NotFound("The memory is empty. Run `funes index` first; embedding.model in config.toml sets its model.")
    return memory
