"""Redacting what is already stored, by today's rules and both scanners, and erasing the old bytes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from funes_assets.gate.cleaning import clean_texts
from funes_assets.gate.finding import spans_in
from funes_assets.gate.scanners import ROUND_CHARS, ROUND_DOCUMENTS, names
from funes_assets.publish.push import erase_on_remote
from funes_assets.redaction.redactor import load_redactor, replace_spans
from funes_assets.redaction.spans import Span
from funes_assets.secrets.incoming import as_spans, cleared
from funes_assets.secrets.replies import Asks
from funes_assets.secrets.stored import add_masks, drop_sources, mask_of, rewrite
from funes_assets.secrets.sweep import REWRITTEN_BLOCKS, suspects
from funes_assets.secrets.values import values_at
from recall_service.progress import Progress, unwatched
from recall_service.settings import Settings
from recall_service.store.compaction import finish_erasing
from recall_service.store.events import record_event
from recall_service.store.known_secrets import known_secrets, redact_all_known, remember
from recall_service.store.memory import READING_ORDER, Memory
from recall_service.store.schema import LABELS, StoredBlock
from recall_service.store.secret_records import (
    INGEST,
    RULES,
    TRUFFLEHOG,
    Reviewed,
    record_catches,
    rules_stamp,
    write_reviewed,
)
from recall_service.store.set_aside import sift_set_aside
from recall_service.sync.binding import Binding, named_bindings, read_bindings
from recall_service.sync.each import each_remote, joined, total
from recall_service.sync.outdated import outdated_copies
from recall_service.sync.pull import pull

_FIELDS = ("text", *LABELS)


@dataclass(frozen=True)
class Place:
    session_id: str
    seq: int
    detectors: tuple[str, ...] = ()


@dataclass
class ScrubReport:
    scanned: int = 0
    scrubbed: list[Place] = field(default_factory=list)
    still_flagged: list[Place] = field(default_factory=list)
    """Blocks in which TruffleHog reports a value that is not there as written. The gate goes on withholding them."""
    remote: str | None = None
    """The first of the `remotes`."""
    remotes: list[str] = field(default_factory=list)
    """Those that have been rewritten to match."""
    remote_error: str | None = None
    purged: bool = False
    """The remote's earlier states were checked to be gone."""
    purge_caveat: str | None = None
    damaged: dict[str, str] = field(default_factory=dict)
    """Files of the remote that could not be read, and so not rewritten."""


def scrub(
    settings: Settings,
    *,
    remote: str | None = None,
    dry_run: bool = False,
    purge_history: bool = False,
    progress: Progress = unwatched,
) -> ScrubReport:
    """This host is scrubbed even when a remote is out of reach, and the next push then finishes the work."""
    report = ScrubReport()
    must_be_bound = purge_history or remote is not None
    bindings = named_bindings(settings, remote, writing=purge_history) if must_be_bound else read_bindings(settings)
    pulled = each_remote([] if dry_run else bindings, lambda name: pull(settings, remote=name))
    reached = [binding for binding in bindings if binding.remote in pulled.done and not binding.read_only]
    unread = _scrub_memory(settings, reached, report, dry_run, progress)
    sent = each_remote(reached, lambda name: erase_on_remote(settings, remote=name, purge_history=purge_history))
    report.remote_error = joined(pulled.messages | unread | sent.messages) or None
    if sent.done:
        rewritten = total(sent.done)
        report.remote, report.remotes, report.damaged = rewritten.remote, list(sent.done), rewritten.damaged
        report.purged, report.purge_caveat = rewritten.purged and not report.remote_error, rewritten.purge_caveat
    return report


def _scrub_memory(
    settings: Settings, reached: Sequence[Binding], report: ScrubReport, dry_run: bool, progress: Progress
) -> dict[str, str]:
    """Returns why, for each remote whose outdated copies could not be read."""
    run = _Scrubbing(settings, Memory(settings.memory_dir), report, dry_run)
    heads = run.memory.heads([*READING_ORDER, "block_id", "block_chars"])
    if not len(heads):
        return {}
    for blocks in _rounds(run.memory.block_batches(heads)):
        progress(report.scanned, len(heads))
        run.by_scanners(blocks)
        report.scanned += len(blocks)
    progress(len(heads), len(heads))
    unread = each_remote(reached, run.by_outdated_copies).messages
    run.by_known_values()
    report.scrubbed = list(run.places.values())
    if not dry_run:
        redact_all_known(settings.memory_dir)
        drop_sources(run.memory, lambda source: source.startswith(RULES))
        reviewed = Reviewed(stamp=rules_stamp(settings), version=load_redactor(settings).version)
        write_reviewed(settings.memory_dir, reviewed)
        finish_erasing(run.memory)
        with run.memory.lock():
            sift_set_aside(run.memory)
        record_event(settings, "chunks", "scrub", {"scanned": report.scanned, "blocks_scrubbed": len(report.scrubbed)})
    return unread


@dataclass
class _Scrubbing:
    settings: Settings
    memory: Memory
    report: ScrubReport
    dry_run: bool
    asks: Asks = field(default_factory=Asks)
    places: dict[str, Place] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict, repr=False)

    def by_scanners(self, blocks: Sequence[StoredBlock]) -> None:
        requested = self.asks.requested(blocks)
        answered = [_less(block, requested.get(block.block_id, [])) for block in blocks]
        cleaned = clean_texts(self.settings, list({value: None for one in answered for value in _values(one).values()}))
        changes, masks = [], []
        for old, block in zip(blocks, answered, strict=True):
            values, spans = _values(block), requested.get(old.block_id, [])
            fields = {name: cleaned.changed[value] for name, value in values.items() if value in cleaned.changed}
            new = msgspec.structs.replace(block, **fields)
            if new != old:
                kinds = {kind for value in values.values() for kind in cleaned.kinds.get(value, ())}
                changes.append((old, new, kinds | {span.kind for span in spans}))
                cleaned.values |= values_at(old.text, spans)
            if left := [finding for value in values.values() for finding in cleaned.flagged.get(value, ())]:
                self.report.still_flagged.append(Place(new.session_id, new.seq, tuple(names(left))))
            if unplaced := spans_in(new.text, cleaned.flagged.get(block.text, ()), or_whole=True):
                masks.append(mask_of(new, TRUFFLEHOG, unplaced))
        self._learn(cleaned.values)
        self._store(changes)
        add_masks(self.memory, [] if self.dry_run else masks)

    def by_outdated_copies(self, remote: str) -> None:
        """A secret that was edited out here is still there. Its block counts as scrubbed, and so replaces that copy."""
        for copies in outdated_copies(self.settings, remote):
            ours = {block.block_id: block for block in self.memory.blocks_by_id([one.block_id for one in copies])}
            lost = [
                (block, text)
                for copy in copies
                if (block := ours.get(copy.block_id))
                for text in {*_values(copy).values()} - {*_values(block).values()}
            ]
            texts = list({text: None for _, text in lost})
            cleaned = clean_texts(self.settings, texts)
            self._learn(cleaned.values)
            known = known_secrets(self.memory.folder).plus(self.values)
            flagged = {*cleaned.changed, *cleaned.flagged, *(texts[at] for at in known.find(texts))}
            self._store([(block, block, set()) for block in {block for block, text in lost if text in flagged}])

    def by_known_values(self) -> None:
        known = known_secrets(self.memory.folder).plus(self.values)
        ids = suspects(self.memory, known)
        for start in range(0, len(ids), REWRITTEN_BLOCKS):
            blocks = self.memory.blocks_by_id(ids[start : start + REWRITTEN_BLOCKS])
            spans = {at: as_spans(found) for at, found in known.find([block.text for block in blocks]).items()}
            copies = cleared(load_redactor(self.settings), known, blocks, spans)
            self._store([(blocks[at], new, {span.kind for span in spans.get(at, ())}) for at, new in copies.items()])

    def _learn(self, values: dict[str, str]) -> None:
        """Before `_store`, since a value cannot be learned from a block that has lost it."""
        self.values |= values
        if not self.dry_run:
            remember(self.memory.folder, values, INGEST)

    def _store(self, changes: Sequence[tuple[StoredBlock, StoredBlock, set[str]]]) -> None:
        """Each is a block as it is stored, its new copy, and the kinds of secret that it lost."""
        for _, new, _ in changes:
            self.places.setdefault(new.block_id, Place(new.session_id, new.seq))
        if not self.dry_run:
            record_catches(self.memory.folder, [(old.block_id, kind) for old, _, kinds in changes for kind in kinds])
            rewrite(self.memory, [(old, new) for old, new, _ in changes])


def _less(block: StoredBlock, spans: Sequence[Span]) -> StoredBlock:
    return msgspec.structs.replace(block, text=replace_spans(block.text, spans)) if spans else block


def _values(block: StoredBlock) -> dict[str, str]:
    return {name: value for name in _FIELDS if (value := getattr(block, name))}


def _rounds(batches: Iterable[Sequence[StoredBlock]]) -> Iterator[list[StoredBlock]]:
    """As many blocks as the gate scans at once, a block being its text and about two labels of its own."""
    blocks: list[StoredBlock] = []
    for batch in batches:
        blocks += batch
        if sum(len(block.text) for block in blocks) >= ROUND_CHARS or 3 * len(blocks) >= ROUND_DOCUMENTS:
            yield blocks
            blocks = []
    if blocks:
        yield blocks
