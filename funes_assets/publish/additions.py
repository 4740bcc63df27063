"""Putting into a commit what the remote lacks: tombstones and blocks."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from funes_assets.gate.scan import Findings, Withheld
from funes_assets.publish.commit import Commit
from funes_assets.publish.session import PushSession
from funes_assets.redaction.version import rules_version
from recall_service.progress import Progress
from recall_service.remote.layout import BLOCKS
from recall_service.remote.segments import TARGET_BYTES, TARGET_ROWS, decode_blocks
from recall_service.store.erasing import in_parts
from recall_service.store.integrity import still_stored
from recall_service.store.precedence import winning
from recall_service.store.schema import StoredBlock
from recall_service.store.settling import REDACTED
from recall_service.store.tombstones import Cover, Selector, Tombstone, among, read_tombstones
from recall_service.sync.holds import owe_tombstone
from recall_service.sync.keys import BLOCK_KEYS, block_keys, read_keys, segments_of
from recall_service.sync.outgoing import is_withheld, read_withheld, unpublished
from recall_service.sync.remote_tombstones import drop_tombstone, owed_tombstones, remote_tombstones
from recall_service.times import DAY_MS, now_ms


@dataclass(frozen=True)
class Selection:
    """`unpublished` rows, by what a push does with them."""

    offered: pa.Table
    """To the gate."""
    rest: pa.Table
    damaged: set[str] = field(default_factory=set)
    """The ids of offered blocks that turned out to have changed on disk. They go no further."""


def select_blocks(push: PushSession, only: str | None) -> Selection:
    heads = unpublished(push.settings, push.memory, push.mirror)
    chosen = pc.is_valid(heads["block_id"])
    if only:
        chosen = pc.is_in(heads["block_id"], push.memory.heads(["block_id"], only)["block_id"])
    chosen = pc.or_(chosen, heads["replaces"])
    # The same scanners would flag the same blocks again, so those alone are no reason to start them.
    record = read_withheld(push.mirror)
    if record.scanned_with == _scanners(push) and pc.all(is_withheld(heads.filter(chosen), record.blocks)).as_py():
        return Selection(heads[:0], heads)
    return Selection(heads.filter(chosen), heads.filter(pc.invert(chosen)))


def offer_blocks(
    push: PushSession, selection: Selection, screen: Callable[[Sequence[StoredBlock]], Findings], progress: Progress
) -> pa.Table:
    """Hand the blocks to `screen` a segment at a time, record what it flags, and return the keys of the others."""
    offered = selection.offered
    replacing = offered.filter(offered["replaces"])["block_id"].to_pylist()
    passed, done = [BLOCK_KEYS.empty_table()], 0
    for blocks in _segments_of(push, selection):
        progress(done, len(offered))
        findings = screen(blocks)
        push.withhold(blocks, findings, published=replacing)
        passed.append(block_keys([block for block in blocks if block.block_id not in findings]))
        done += len(blocks)
    progress(len(offered), len(offered))
    clean = pa.concat_tables(passed)
    if records := push.withheld():
        # A record of a block that was taken off the remote is this host's reason to send it, so it outlasts the send.
        ids = pa.chunked_array([list(records)], pa.string())
        waiting = pc.is_in(ids, pa.concat_tables([offered, selection.rest])["block_id"])
        waiting = pc.and_not(waiting, pc.is_in(ids, clean["block_id"]))
        held = set(ids.filter(waiting).to_pylist())
        kept = {key: record for key, record in records.items() if key in held or record.was_published}
        push.save_withheld(kept, _scanners(push) if len(offered) else None)
    return clean


def add_tombstones(push: PushSession, commit: Commit) -> int:
    _owe_for_own_blocks(push)
    owed = owed_tombstones(push.mirror)
    flagged = commit.add_files(owed)
    # A name in it may be the very secret that was to be forgotten. The ids then do the work alone.
    for path in flagged:
        tombstone = msgspec.json.decode(owed[path], type=Tombstone)
        owe_tombstone(push.mirror, bare := _by_id_alone(tombstone.block_ids, tombstone.at_ms, tombstone.remote_only))
        if bare.encode() != owed[path]:
            drop_tombstone(push.mirror, path)
    if flagged and (findings := commit.add_files(owed_tombstones(push.mirror))):
        raise Withheld(findings)
    return len(owed)


def _owe_for_own_blocks(push: PushSession) -> None:
    """Those that this host published and then erased without telling this remote. Never another host's."""
    told = Cover(remote_tombstones(push.mirror)).block_ids
    hosts_by_id: dict[str, Collection[str | None]] = {}
    for tombstone in read_tombstones(push.memory.folder):
        if tombstone.heard_from not in (None, push.binding.remote):
            continue
        if tombstone.own_hosts is None:  # Format 1 did not keep whose blocks they were.
            hosts_by_id |= dict.fromkeys(tombstone.block_ids - told, (push.settings.host,))
        elif tombstone.own_hosts:  # Nor did it keep the host among a segment's keys.
            hosts_by_id |= dict.fromkeys(tombstone.block_ids - told, (*tombstone.own_hosts, None))
    if hosts_by_id:
        there = read_keys(push.mirror, BLOCKS).select(["block_id", "host"])
        rows = there.filter(among(there["block_id"], hosts_by_id)).to_pylist()
        if ids := frozenset(row["block_id"] for row in rows if row["host"] in hosts_by_id[row["block_id"]]):
            for part in in_parts(_by_id_alone(ids, now_ms())):
                owe_tombstone(push.mirror, part)


def _by_id_alone(block_ids: frozenset[str], at_ms: int, remote_only: bool = False) -> Tombstone:
    return Tombstone(selector=Selector(), at_ms=at_ms, remote_only=remote_only, sessions=(), block_ids=block_ids)


def _segments_of(push: PushSession, selection: Selection) -> Iterator[list[StoredBlock]]:
    blocks: list[StoredBlock] = []
    chars, unread = 0, set(selection.offered["block_id"].to_pylist())
    unrouted = selection.offered.filter(pc.field("unrouted")).select(["block_id", "project_there"])
    projects = dict(zip(*unrouted.to_pydict().values(), strict=True))
    stand_ins = _stand_ins(push, selection.offered.filter(pc.field("edit_stays"))["block_id"].to_pylist())
    for batch in push.memory.block_batches(selection.offered):
        unread -= {block.block_id for block in batch}
        batch_chars = sum(len(block.text) for block in batch)
        if blocks and (chars + batch_chars > TARGET_BYTES or len(blocks) + len(batch) > TARGET_ROWS):
            yield blocks
            blocks, chars = [], 0
        blocks += [_filed_as_before(stand_ins.get(one.block_id, one), projects.get(one.block_id)) for one in batch]
        chars += batch_chars
    if blocks:
        yield blocks
    selection.damaged.update(still_stored(push.memory, unread))


def _stand_ins(push: PushSession, block_ids: Sequence[str]) -> dict[str, StoredBlock]:
    """For scrubbed copies whose new words must stay. Each outranks the published copy, and yields to this host's."""
    if not block_ids:
        return {}
    there = read_keys(push.mirror, BLOCKS)
    there = there.filter(among(there["block_id"], block_ids))
    stand_ins, wanted = {}, set(block_ids)
    for path in segments_of(there.filter(winning(there))):
        published = {one.block_id: one for one in push.read(path, decode_blocks) if one.block_id in wanted}
        for block in push.memory.blocks_by_id(list(published)):
            old = published[block.block_id]
            if (block.revision, block.edition) > (old.revision, old.edition) and not _only_redacts(
                block.text, old.text
            ):
                counters = {"edition": old.edition, "revision": old.revision}
                stand_ins[block.block_id] = msgspec.structs.replace(block, text=REDACTED, **counters)
    return stand_ins


def _only_redacts(text: str, original: str) -> bool:
    at = 0
    for part in text.split(REDACTED):
        if (at := original.find(part, at)) < 0:
            return False
        at += len(part)
    return True


def _filed_as_before(block: StoredBlock, project: str | None) -> StoredBlock:
    """A scrub must not tell a remote what a project that has left it is called now."""
    return block if project is None or REDACTED in block.project else msgspec.structs.replace(block, project=project)


def _scanners(push: PushSession) -> str:
    """Scanners also change behind the same settings, so a verdict lasts a day."""
    settings = push.settings
    return repr((settings.gate.scanners, settings.trufflehog, rules_version(settings), now_ms() // DAY_MS))
