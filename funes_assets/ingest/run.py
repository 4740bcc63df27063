"""Changed sources into the memory: read, redact, write, and only then mark as read."""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from funes_assets.ingest.backlog import Backlog, Due, find_backlog, is_just_written
from recall_service.progress import Progress, Report, unwatched
from recall_service.settings import Settings
from recall_service.store.context_cuts import record_cuts
from recall_service.store.ledger import Skipped, forget_failures, mark_read, record_outcome
from recall_service.store.secret_records import is_review_due, is_sweep_due

if TYPE_CHECKING:
    from funes_assets.ingest.batches import Batch
    from funes_assets.ingest.preparing import Prepared
    from funes_assets.workers import Workers
    from recall_service.store.writer import Written

WAITING_BATCHES = 3
RESCAN_S = 0.3
"""What a pass with a deadline spends on older text. The next pass goes on from there."""


@dataclass
class IngestReport(Report):
    sources: int = 0
    """Found, changed or not."""
    imported_sources: int = 0
    """Found outside the agents' own folders and not adopted, so they stay at home."""
    sources_read: int = 0
    sources_left: int = 0
    """Changed, but not read before the deadline."""
    turns: int = 0
    excluded_turns: int = 0
    blocks_added: int = 0
    blocks_replaced: int = 0
    blocks_forgotten: int = 0
    blocks_scrubbed: int = 0
    """Stored earlier, and rewritten without a value that has since turned out to be a secret."""
    chunks_added: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    """What the sources read in this pass have lost."""
    by_agent: dict[str, Counter[str]] = field(default_factory=dict)
    """`blocks_added`, `blocks_replaced` and `chunks_added`, for each agent whose blocks were written."""

    def add(self, written: Written) -> None:
        self.blocks_added += written.added
        self.blocks_replaced += written.replaced
        self.blocks_forgotten += written.forgotten
        self.chunks_added += written.chunks
        for agent, counts in written.by_agent.items():
            named = {"blocks_added": counts["added"], "blocks_replaced": counts["replaced"]}
            self.by_agent.setdefault(agent, Counter()).update(named, chunks_added=counts["chunks"])

    def count(self, batch: Batch) -> None:
        self.sources_read += len(batch.finished)
        self.turns += batch.turns
        self.excluded_turns += batch.excluded_turns
        self.skipped += [loss for record in batch.finished for loss in record.losses]

    def counts(self) -> dict[str, int]:
        return super().counts() | {"skipped": sum(loss.count for loss in self.skipped)}


def ingest(
    settings: Settings,
    *,
    agents: Sequence[str] | None = None,
    paths: Sequence[Path] = (),
    own: bool = False,
    deadline: float | None = None,
    workers: Workers | None = None,
    progress: Progress = unwatched,
) -> IngestReport:
    """Index what changed. `deadline` is on the `time.monotonic` clock, and progress is in bytes of transcript."""
    backlog = find_backlog(settings, agents, paths, own=own)
    return ingest_backlog(settings, backlog, deadline=deadline, workers=workers, progress=progress)


def ingest_backlog(
    settings: Settings,
    backlog: Backlog,
    *,
    deadline: float | None = None,
    workers: Workers | None = None,
    progress: Progress = unwatched,
) -> IngestReport:
    report = IngestReport(backlog.sources, backlog.imported_sources)
    if backlog.mended:
        forget_failures(settings, backlog.mended)
    if due := backlog.due:
        settings.create_home()
        stages = (_prepared(settings, stage, deadline, workers) for stage in _stages(due))
        _store(settings, stages, due, report, progress)
    if due or is_review_due(settings) or is_sweep_due(settings.memory_dir):
        from funes_assets.secrets.review import rescan

        until = None if deadline is None else time.monotonic() + RESCAN_S
        report.blocks_scrubbed = rescan(settings, until, workers=workers)
    report.sources_left = len(due) - report.sources_read
    if backlog.sources:
        record_outcome(settings, "index")
    return report


def check(settings: Settings, *, agents: Sequence[str] | None = None, paths: Sequence[Path] = ()) -> IngestReport:
    """Read every source from its start and report on it, writing nothing."""
    from funes_assets.ingest.batches import read_batches

    backlog = find_backlog(settings, agents, paths, everything=True)
    report = IngestReport(backlog.sources, backlog.imported_sources)
    for batch in read_batches(settings, backlog.due):
        report.count(batch)
    return report


def _stages(due: Sequence[Due]) -> Iterator[list[Due]]:
    """Copies are compared with the memory, so they wait until the transcripts are in it."""
    return filter(None, ([item for item in due if not item.holds_copies], [item for item in due if item.holds_copies]))


def _prepared(
    settings: Settings, due: list[Due], deadline: float | None, workers: Workers | None
) -> Iterator[Prepared]:
    from funes_assets.ingest.corrections import learn_places
    from funes_assets.ingest.preparing import prepare, prepare_with

    if deadline is not None:  # The turn that has just ended must not wait behind years of history.
        newest_first = sorted(due, key=is_just_written, reverse=True)
        return prepare(settings, takewhile(lambda _: time.monotonic() < deadline, newest_first))
    learn_places(settings, [item.source for item in due])
    return prepare_with(workers, settings, due) if workers else prepare(settings, due)


def _store(
    settings: Settings,
    stages: Iterable[Iterable[Prepared]],
    due: Sequence[Due],
    report: IngestReport,
    progress: Progress,
) -> None:
    """Lance releases the GIL, so a thread writes one batch while the next of its stage is prepared."""
    from funes_assets.ingest.corrections import drop_left_out, refile_if_due, remember_places
    from recall_service.store.memory import Memory
    from recall_service.store.writer import index_the_rest, put_offer

    memory = Memory(settings.memory_dir)

    def write(earlier: Future[None] | None, prepared: Prepared) -> None:
        if earlier:
            earlier.result()  # A source may span batches, and is not marked as read if one of them was lost.
        batch, offer = prepared
        record_cuts(memory.folder, batch.hints.compacted_ms)
        report.count(batch)
        if len(offer.rows):
            report.add(put_offer(memory, offer, more_coming=report.sources_read < len(due)))
        report.add(drop_left_out(memory, batch.hints, settings.host))
        mark_read(settings, batch.finished)

    done, total = 0, sum(item.source.size_bytes for item in due)
    progress(done, total)
    writer = ThreadPoolExecutor(1)
    writes: deque[Future[None]] = deque()
    try:
        for batches in stages:
            for prepared in batches:
                remember_places(settings, prepared.batch.hints)
                writes.append(writer.submit(write, writes[-1] if writes else None, prepared))
                done += sum(record.size_bytes for record in prepared.batch.finished)
                progress(done, total)
                if len(writes) > WAITING_BATCHES:
                    writes.popleft().result()
            while writes:
                writes.popleft().result()
    finally:
        writer.shutdown(cancel_futures=True)
    if report.chunks_added:
        index_the_rest(memory)
    refile_if_due(settings)
