"""Writing to a bound remote: a push, finishing erasures, and merging. All of it goes through the gate."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from funes_assets.gate.scan import Gate, Withheld
from funes_assets.ingest.amp.cursors import cursors_to_publish
from funes_assets.publish import additions, metadata, rewrites, vectors
from funes_assets.publish.commit import Commit
from funes_assets.publish.session import PushSession, push_session
from funes_assets.publish.signing import sign_unpublished
from funes_assets.publish.steps import Step, Uploads, settle
from funes_assets.secrets.stored import flagged_copies
from recall_service.errors import FunesError
from recall_service.progress import Progress, Report, unwatched
from recall_service.remote.interface import Conflict
from recall_service.remote.layout import CARD, FORMAT_VERSION, MANIFEST
from recall_service.settings import Settings
from recall_service.sync.approvals import drop_delivered
from recall_service.sync.binding import find_binding, require_binding
from recall_service.sync.each import record_remote_outcome
from recall_service.sync.outbox import release_delivered
from recall_service.sync.outgoing import is_withheld
from recall_service.sync.remote_tombstones import owed_tombstones

MAX_SMALL_SEGMENTS = 32
MAX_SMALL_AFTER_UPKEEP = 4
NO_NEW_BLOCKS = "false"
DAMAGED = "Some blocks are damaged on this disk, and were not sent. Run `funes doctor --repair`."


@dataclass
class GateReport(Report):
    remote: str
    scanned: int = 0
    """Blocks that were handed to the gate."""
    blocks: int = 0
    """New blocks that passed."""
    withheld: int = 0
    """All that are held back, also from earlier pushes."""
    detectors: dict[str, int] = field(default_factory=dict)
    damaged_blocks: int = 0
    """They have changed on this host's disk, and were not sent."""


@dataclass
class PublishReport(Uploads, GateReport):
    vectors: int = 0
    """Distinct texts."""
    tombstones: int = 0
    revision: str = ""
    purged: bool = False
    """The remote's earlier states were checked to be gone."""
    purge_caveat: str | None = None
    damaged: dict[str, str] = field(default_factory=dict)


def preview_gate(
    settings: Settings, progress: Progress = unwatched, *, remote: str | None = None, gate: Gate | None = None
) -> GateReport:
    """Pull, and scan what a push would send. Nothing is uploaded. The `gate` keeps its verdicts for that push."""
    with _recorded(settings, remote, success=False):
        return scan_unpublished(settings, progress, remote=remote, gate=gate)


def scan_unpublished(
    settings: Settings, progress: Progress = unwatched, *, remote: str | None = None, gate: Gate | None = None
) -> GateReport:
    """`preview_gate` for a dry run, whose failure is no push's."""
    with push_session(settings, remote, gate) as push:
        push.pull_unknown_remotes()
        selection = additions.select_blocks(push, None)
        passed = additions.offer_blocks(push, selection, push.gate.screen_blocks, progress)
        report = GateReport(push.binding.remote)
        _tally(push, report, selection, passed)
    return report


def publish(
    settings: Settings,
    progress: Progress = unwatched,
    *,
    remote: str | None = None,
    only: str | None = None,
    gate: Gate | None = None,
) -> PublishReport:
    """Pull, send what the remote lacks, and put it in order. `only` is a predicate that narrows the new blocks."""
    with _recorded(settings, remote, success=not only), push_session(settings, remote, gate) as push:
        report = _push(push, only, MAX_SMALL_SEGMENTS, progress)
    if report.damaged_blocks:  # A hook's push has nobody to tell, so `status` does.
        record_remote_outcome(settings, report.remote, "push", DAMAGED)
    return report


def erase_on_remote(settings: Settings, *, remote: str | None = None, purge_history: bool = False) -> PublishReport:
    """Carry `forget` and `scrub` to a remote, and send no new block."""
    with _recorded(settings, remote, success=False), push_session(settings, remote, erasing=True) as push:
        report = _push(push, NO_NEW_BLOCKS, None, unwatched)
        if purge_history:
            purge = push.remote.purge_history()
            report.purged, report.purge_caveat = purge.verified, purge.caveat
            report.revision = push.pull().revision
        return report


def finish_erasures(settings: Settings, remote: str | None = None) -> PublishReport:
    """What a writer's `pull` does last. Any writer can erase what another began to, or was late to hear of."""
    with push_session(settings, remote, erasing=True) as push:
        report = PublishReport(push.binding.remote)
        if owed_tombstones(push.mirror):
            _leave_format_1(push, report)
        report.tombstones = additions.add_tombstones(push, commit := push.commit())
        commit.send("Forget")
        settle(push, report, [rewrites.erase_blocks, vectors.erase_vectors], [])
        return report


def merge_remote(settings: Settings, remote: str | None = None) -> PublishReport:
    """Merge small segments sooner than a push would."""
    with push_session(settings, remote) as push:
        return _push(push, NO_NEW_BLOCKS, MAX_SMALL_AFTER_UPKEEP, unwatched)


def _push(push: PushSession, only: str | None, max_small: int | None, progress: Progress) -> PublishReport:
    report = PublishReport(push.binding.remote)
    _leave_format_1(push, report)
    _send_new(push, report, only, progress)
    steps: list[Step] = [
        partial(_add_manifest, may_move=not only),
        _add_tombstones,
        rewrites.erase_blocks,
        vectors.erase_vectors,
    ]
    extras: list[Step] = [_add_card]
    if max_small and push.remote.atomic:
        extras[:0] = [partial(merge, max_small=max_small) for merge in (rewrites.merge_blocks, vectors.merge_vectors)]
        extras.append(rewrites.drop_idle_hosts)
    settle(push, report, steps, extras)
    if max_small and report.removed_segments:  # Merging comes every few dozen commits, which is often enough to look.
        push.remote.shorten_history()
        push.pull()
    release_delivered(push.settings, push.mirror)
    if not only:
        push.mirror.set_restoring(False)
        drop_delivered(push.mirror)
        metadata.finish_move(push)
    listing = push.mirror.listing
    report.revision, report.damaged = listing.revision, listing.damaged
    return report


def _leave_format_1(push: PushSession, report: PublishReport) -> None:
    """First, so that no older host rewrites what it cannot read whole, or erases what was only taken back."""
    if push.mirror.manifest.format < FORMAT_VERSION:
        settle(push, report, [partial(_add_manifest, may_move=False)], [])


def _send_new(push: PushSession, report: PublishReport, only: str | None, progress: Progress) -> None:
    cursors = [] if only or push.binding.review else cursors_to_publish(push.settings, push.mirror)
    if not only:
        push.pull_unknown_remotes()
        sign_unpublished(push.settings, push.memory)
    selection = additions.select_blocks(push, only)
    manifest = metadata.due_manifest(push, may_move=not only)

    def describe(sending: pa.Table) -> dict[str, bytes]:
        status = metadata.status_file(push, sending, _staying(selection, sending), cursors)
        # A move waits until its vectors are up, and its old ones can go in the same commit.
        first = metadata.manifest_file(push, manifest) if push.mirror.manifest.model is None else {}
        return status | first | metadata.card_file(push, manifest if first else push.mirror.manifest, sending)

    likely = selection.offered.filter(pc.invert(is_withheld(selection.offered, push.withheld().values())))
    push.gate.expect(files := describe(likely))
    while True:  # TruffleHog may flag a value in one segment that stood bare in an earlier one.
        commit = push.commit()
        report.tombstones = additions.add_tombstones(push, commit)
        passed = additions.offer_blocks(push, selection, commit.add_blocks, progress)
        if not flagged_copies(push.memory, passed).true_count:
            break
    if only != NO_NEW_BLOCKS or len(passed):
        report.vectors = vectors.add_vectors(push, commit, manifest, passed)
    commit.add_files(files if len(passed) == len(likely) else describe(passed))
    _tally(push, report, selection, passed)
    message = f"Add {len(passed):,} blocks" if len(passed) else "Update"
    try:
        replaces = MANIFEST in commit.additions or CARD in commit.additions
        commit.send(message, push.mirror.listing.revision if replaces else None)
    except Conflict:  # Additions need no parent. The two files that do are settled afterwards.
        for path in (MANIFEST, CARD):
            commit.additions.pop(path, None)
        commit.send(message)
    report.segments += commit.segments
    report.uploaded_bytes += commit.uploaded_bytes


def _add_tombstones(push: PushSession, commit: Commit) -> None:
    """A pull can bring a forget that crossed this push, and so has this host erase what it has just sent."""
    additions.add_tombstones(push, commit)


def _add_manifest(push: PushSession, commit: Commit, *, may_move: bool) -> None:
    old, new = push.mirror.manifest, metadata.due_manifest(push, may_move=may_move)
    if findings := commit.add_files(metadata.manifest_file(push, new)):
        raise Withheld(findings)
    if old.vectors and old.vectors != new.vectors:
        commit.deletions += [path for path in push.mirror.listing.files if path.startswith(old.vectors)]


def _add_card(push: PushSession, commit: Commit) -> None:
    commit.add_files(metadata.card_file(push, push.mirror.manifest))


def _staying(selection: additions.Selection, sending: pa.Table) -> pa.Table:
    heads = pa.concat_tables([selection.offered, selection.rest])
    return heads.filter(pc.invert(pc.is_in(heads["block_id"], sending["block_id"])))


def _tally(push: PushSession, report: GateReport, selection: additions.Selection, passed: pa.Table) -> None:
    records, staying = push.withheld(), _staying(selection, passed)
    report.scanned, report.damaged_blocks = len(selection.offered), len(selection.damaged)
    held = staying.filter(is_withheld(staying, records.values()))["block_id"].to_pylist()
    report.blocks, report.withheld = len(passed), len(held)
    report.detectors = dict(Counter(detector for block_id in held for detector in records[block_id].detectors))


@contextmanager
def _recorded(settings: Settings, name: str | None, *, success: bool) -> Iterator[None]:
    """Any failure shows in `status` as the push's, and only a whole push clears it."""
    remote = require_binding(settings, name, writing=True).remote
    try:
        yield
    except FunesError as error:
        if find_binding(settings, remote):
            record_remote_outcome(settings, remote, "push", str(error))
        raise
    if success:
        record_remote_outcome(settings, remote, "push")
