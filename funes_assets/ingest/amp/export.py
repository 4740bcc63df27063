"""Amp's cloud threads into the memory, as this host's own blocks."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import xxhash

from funes_assets.ingest.amp import cli as amp_cli
from funes_assets.ingest.amp.cli import AmpUnusable, CallFailed, Exported, Gone, Listed
from funes_assets.ingest.amp.cursors import Cursors, read_cursors, write_cursors
from funes_assets.ingest.amp.staging import export_folder, reading_lock
from funes_assets.ingest.backlog import Backlog, Due
from funes_assets.ingest.run import ingest_backlog
from funes_assets.sources.fields import as_object, dig
from funes_assets.sources.readers.amp import READER
from funes_assets.sources.times import parse_time
from recall_service.progress import Progress, Report, unwatched
from recall_service.settings import Settings
from recall_service.store.ledger import record_outcome
from recall_service.sync.hosts import published_amp_cursors
from recall_service.sync.mirror import bound_mirrors
from recall_service.sync.open import open_memory

BATCH_THREADS = 20
PAUSE_S = 0.1
# The list's signs of change are weak: they miss a reply that is still being written.
SETTLED_AFTER = timedelta(hours=1)
ABANDONED_AFTER = timedelta(days=7)


@dataclass
class AmpReport(Report):
    listed: int = 0
    exported: int = 0
    blocks_added: int = 0
    blocks_replaced: int = 0
    chunks_added: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    """Why, by thread. Each is tried again at the next run."""
    stopped: str | None = None
    """Why the export ended early."""

    @property
    def by_agent(self) -> dict[str, Counter[str]]:
        """As an `IngestReport`'s."""
        counts = Counter({name: vars(self)[name] for name in ("blocks_added", "blocks_replaced", "chunks_added")})
        return {READER.name: counts} if counts.total() else {}

    @property
    def problem(self) -> str | None:
        if self.stopped or not self.failed:
            return self.stopped
        thread, reason = next(iter(self.failed.items()))
        return f"Amp threads not exported: {len(self.failed)}, such as {thread} ({reason}). The next run tries again."


def export_threads(
    settings: Settings, *, thread_ids: Sequence[str] | None = None, progress: Progress = unwatched
) -> AmpReport:
    """Export and store these threads, or all that changed. Amp's failures are reported and recorded, not raised."""
    report = AmpReport()
    if not settings.amp.export:
        return report
    try:
        due = _changed(settings, report) if thread_ids is None else [Listed(thread_id) for thread_id in thread_ids]
        for start in range(0, len(due), BATCH_THREADS):
            progress(start, len(due))
            with export_folder(settings) as folder:
                _export_batch(settings, due[start : start + BATCH_THREADS], folder, report)
    except AmpUnusable as error:
        report.stopped = str(error)
    record_outcome(settings, "amp", report.problem)
    return report


def _changed(settings: Settings, report: AmpReport) -> list[Listed]:
    with export_folder(settings) as folder:
        threads, cursors = _find_threads(settings, folder, report), read_cursors(settings)
        report.listed = len(threads)
        stored = {*cursors.exported.values(), *cursors.searched.values()}
        changed = {thread.id for thread in threads.values() if not _cursors(settings, thread) <= stored}
        due = [thread for thread in threads.values() if thread.id in changed or thread.id in cursors.unfinished]
        pulled = _pulled(settings, due)
        cursors.pulled = {cursor for thread in due if thread.id in pulled for cursor in _cursors(settings, thread)}
        due = [thread for thread in due if thread.id not in pulled]
        due += [Listed(thread_id) for thread_id in sorted(cursors.unfinished - threads.keys())]
        cursors.unfinished = {thread.id for thread in due if thread.updated is None or thread.updated_at}
        write_cursors(settings, cursors)
    return due


def _find_threads(settings: Settings, folder: Path, report: AmpReport) -> dict[str, Listed]:
    try:
        listed, unreadable = amp_cli.list_threads(folder, include_archived=settings.amp.include_archived)
        # The search does not say which of its threads are archived.
        every = listed if settings.amp.include_archived else amp_cli.list_threads(folder, include_archived=True)[0]
    except CallFailed as error:
        raise AmpUnusable(f"Amp did not list its threads: {error}. Try `amp threads list --json`.") from None
    threads = {thread.id: thread for thread in listed}
    try:
        latest, unsearchable = amp_cli.search_threads(folder)
    except CallFailed as error:
        latest, unsearchable, report.failed["the search"] = [], 0, str(error)
    archived = {thread.id for thread in every} - threads.keys()
    for thread in (thread for thread in latest if thread.id not in archived):
        threads[thread.id] = msgspec.structs.replace(threads.get(thread.id, thread), updated_at=thread.updated_at)
    if unreadable + unsearchable:
        report.failed["the list"] = f"{unreadable + unsearchable} of its entries name no thread"
    return threads


def _pulled(settings: Settings, threads: Sequence[Listed]) -> set[str]:
    """Those that another host has published as they are now, and that have arrived here."""
    cursors = published_amp_cursors(bound_mirrors(settings))
    if not (published := {thread.id for thread in threads if _cursors(settings, thread) <= cursors}):
        return set()
    return published & set(open_memory(settings).heads(["session_id"], "agent = 'amp'")["session_id"].to_pylist())


def _export_batch(settings: Settings, threads: Sequence[Listed], folder: Path, report: AmpReport) -> None:
    fetched: list[tuple[Listed, Path, bool]] = []
    cursors = read_cursors(settings)
    try:
        for thread in threads:
            try:
                path, exported = amp_cli.export_thread(thread.id, folder)
            except CallFailed as error:
                is_id = amp_cli.THREAD_ID.fullmatch(thread.id)
                report.failed[thread.id if is_id else "an entry"] = str(error)
                if isinstance(error, Gone) or not is_id:
                    cursors.unfinished.discard(thread.id)
                continue
            fetched.append((thread, path, _is_settled(thread, exported)))
            time.sleep(PAUSE_S)
    finally:  # What was fetched before Amp gave out, or Ctrl-C, is kept.
        with reading_lock(settings):
            _store(
                settings,
                [(thread, path, settled) for thread, path, settled in fetched if path.exists()],
                cursors,
                report,
            )
        write_cursors(settings, cursors)


def _store(
    settings: Settings, fetched: Sequence[tuple[Listed, Path, bool]], cursors: Cursors, report: AmpReport
) -> None:
    due = [
        Due(source, f"export {thread.id}", "export", imported=False)
        for thread, path, _ in fetched
        for source in READER.discover(path)
    ]
    stored = ingest_backlog(settings, Backlog(len(due), due, 0))
    report.exported += len(due)
    report.blocks_added += stored.blocks_added
    report.blocks_replaced += stored.blocks_replaced
    report.chunks_added += stored.chunks_added
    for thread, _, settled in fetched:
        cursors.exported.pop(thread.id, None)
        cursors.searched.pop(thread.id, None)
        if settled or thread.updated_at is None:
            cursors.unfinished.discard(thread.id)
        if settled:
            cursors.exported[thread.id] = _cursor(settings, thread.id, thread.updated, thread.message_count)
        if settled and thread.updated_at is not None:
            cursors.searched[thread.id] = _cursor(settings, thread.id, thread.updated_at)


def _is_settled(thread: Listed, exported: Exported) -> bool:
    if not (times := [moment for moment in map(parse_time, (thread.updated, thread.updated_at)) if moment]):
        return False
    last = as_object(exported.messages[-1]) if exported.messages else {}
    state = as_object(dig(last, "state"))
    busy = last.get("role") == "user" or state.get("type") == "streaming" or state.get("stopReason") == "tool_use"
    return datetime.now(UTC) - max(times) > (ABANDONED_AFTER if busy else SETTLED_AFTER)


def _cursors(settings: Settings, thread: Listed) -> set[str]:
    """One for each view of it, so that a thread does not seem to change when it drops out of the search."""
    cursors = {_cursor(settings, thread.id, thread.updated, thread.message_count)}
    return cursors if thread.updated_at is None else {*cursors, _cursor(settings, thread.id, thread.updated_at)}


def _cursor(settings: Settings, *state: object) -> str:
    """It covers what shaped the read too, so a better reader or a lifted exclusion exports the thread again."""
    return xxhash.xxh3_64_hexdigest(ascii((*state, READER.version, settings.index.exclude)).encode())
