"""The one writer of blocks. Each function takes the lock for one batch, and commits it whole or not at all."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce

import lance
import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.store.filters import one_of
from recall_service.store.indexes import build_indexes, index_new_rows
from recall_service.store.memory import Memory
from recall_service.store.offers import COMPARED, Offer, differs, id_batches, make_offer, stored_heads
from recall_service.store.rows import chunk_table
from recall_service.store.schema import CHUNK_SCHEMA, CHUNKS, TITLE, StoredBlock
from recall_service.store.settling import correct, settle, shares_unnamed, withdraws_text
from recall_service.store.shared_blocks import record_shared
from recall_service.store.state import STATE_FILE, Activation, ModelIdentity, write_state
from recall_service.store.tombstones import admitted, among, read_tombstones
from recall_service.times import now_ms

ERASE_MARKER = "erase-pending"
RETITLED_MARKER = "old-titles-pending"
BACKFILL_SLACK_ROWS = 32_000


@dataclass(frozen=True)
class Written:
    added: int = 0
    replaced: int = 0
    forgotten: int = 0
    """Blocks that a tombstone kept out."""
    chunks: int = 0
    by_agent: dict[str, Counter[str]] = field(default_factory=dict)
    """The same numbers, for each agent that has any."""


def put_blocks(memory: Memory, blocks: Iterable[StoredBlock]) -> Written:
    """Store redacted blocks, searchable by words on return. Repeating a call changes nothing."""
    return put_offer(memory, make_offer(memory, blocks))


def put_offer(memory: Memory, offer: Offer, *, more_coming: bool = False) -> Written:
    """With `more_coming`, several batches may share an index segment. Until then their rows are scanned."""
    offered = allowed = _heads(offer.rows.select(["block_id", "agent", "start", *COMPARED]))
    with memory.lock():
        if tombstones := read_tombstones(memory.folder):
            allowed = _having(offered, [block.block_id for block in admitted(tombstones, offer.blocks().values())])
        stored = stored_heads(memory, COMPARED, allowed["block_id"].to_pylist())
        again = _having(allowed, stored).to_pylist()
        changed = _settled(
            memory, offer, [head["block_id"] for head in again if differs(stored[head["block_id"]], head)]
        )
        new = allowed.filter(pc.invert(among(allowed["block_id"], stored)))
        if (chunk_chars := memory.state.chunk_chars) != offer.chunk_chars:
            rows = chunk_table(list(offer.blocks(new["block_id"]).values()), chunk_chars)
        else:
            rows = offer.rows if len(new) == len(offered) else _having(offer.rows, new["block_id"].to_pylist())
        rows = pa.concat_tables([rows, chunk_table(changed, chunk_chars)])
        _commit(memory, rows, replacing=[block.block_id for block in changed], more_coming=more_coming)
    by_agent: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for block in changed:
        by_agent[block.agent]["replaced"] += 1
    for name, agents in (("added", new["agent"]), ("chunks", rows["agent"])):
        for found in agents.value_counts().to_pylist():
            by_agent[found["values"]][name] = found["counts"]
    return Written(len(new), len(changed), len(offered) - len(allowed), len(rows), dict(by_agent))


def index_the_rest(memory: Memory) -> None:
    """For after the last offer, should it have been put with `more_coming` or have added nothing."""
    with memory.lock():
        index_new_rows(ensure_table(memory, CHUNKS, CHUNK_SCHEMA))


def delete_blocks(memory: Memory, where: str) -> int:
    """Remove the blocks that match. Their bytes stay on disk until `compaction.finish_erasing`."""
    with memory.lock():
        ids = memory.heads(["block_id"], where)["block_id"].to_pylist()
        if ids:
            (memory.folder / ERASE_MARKER).touch()
            _commit(memory, CHUNK_SCHEMA.empty_table(), replacing=ids)
    return len(ids)


def rewrite_blocks(memory: Memory, where: str | None, change: Callable[[StoredBlock], StoredBlock]) -> int:
    """Change the labels of the blocks that match, and count those that changed."""
    count = 0
    for batch in memory.block_batches(memory.heads(["block_id", "block_chars"], where)):
        with memory.lock():
            stored = Memory(memory.folder).blocks_by_id([block.block_id for block in batch])
            changed = [new for old in stored if (new := change(old)) != old]
            _commit(memory, chunk_table(changed, memory.state.chunk_chars), [block.block_id for block in changed])
        count += len(changed)
    return count


def rechunk(memory: Memory, chunk_chars: int) -> None:
    """Cut every block again from its stored text. An interrupted call is finished by the next."""
    with memory.lock():
        write_state(memory.folder, msgspec.structs.replace(memory.state, chunk_chars=chunk_chars))
    for batch in memory.block_batches(memory.heads(["block_id", "block_chars"])):
        with memory.lock():
            blocks = memory.blocks_by_id([block.block_id for block in batch])
            have = memory.select(["chunk_id"], one_of("block_id", [block.block_id for block in blocks]))["chunk_id"]
            want = chunk_table(blocks, chunk_chars)
            differing = want.filter(pc.invert(pc.is_in(want["chunk_id"], have)))["block_id"].unique()
            _commit(memory, want.filter(pc.is_in(want["block_id"], differing)), replacing=differing.to_pylist())


def activate_model(memory: Memory, model: ModelIdentity, reason: str) -> None:
    """Move the pointer: from now on queries meet this model's vectors alone."""
    with memory.lock():
        state = memory.state
        if state.model != model:
            history = (*state.history, Activation(model=model, at_ms=now_ms(), reason=reason))
            write_state(memory.folder, msgspec.structs.replace(state, history=history))


def ensure_table(memory: Memory, name: str, schema: pa.Schema) -> lance.LanceDataset:
    """Open a table for writing. A new one appears only once it has its indexes, or Lance would pick an analyzer."""
    if not memory.table_path(name).exists():
        if not (memory.folder / STATE_FILE).exists():
            write_state(memory.folder, memory.state)
        staged = memory.table_path(f".{name}")
        shutil.rmtree(staged, ignore_errors=True)
        build_indexes(name, lance.write_dataset(schema.empty_table(), staged, data_storage_version="2.2"))
        staged.rename(memory.table_path(name))
    # Lance's writes move a handle to the new version, so it must not be one that readers share.
    return lance.dataset(memory.table_path(name))


def _settled(memory: Memory, offer: Offer, contested: Sequence[str]) -> list[StoredBlock]:
    """Of these stored blocks, those that the offer changes, as they will be."""
    changed, copies = [], [copy for some in offer.repeats.values() for copy in some]
    owners = offer.blocks(pa.array([*contested, *offer.repeats], pa.string()))
    for kept in (block for ids in id_batches(contested) for block in memory.blocks_by_id(ids)):
        offered = owners[kept.block_id]
        if offer.just_read:  # The copy that was offered may be a fork's, which cannot correct it.
            settled = reduce(correct, [*offer.repeats.get(kept.block_id, ()), offered], kept)
            copies += [kept, offered]
        else:
            settled = settle(kept, offered)
        owners[kept.block_id] = settled
        if settled != kept:
            changed.append(settled)
        if withdraws_text(kept, settled):
            (memory.folder / ERASE_MARKER).touch()
        elif kept.block_type == TITLE and kept.text not in settled.text:
            (memory.folder / RETITLED_MARKER).touch()
    sharing = (copy for copy in copies if shares_unnamed(copy, owners[copy.block_id]))
    record_shared(memory.folder, {(copy.session_id, copy.block_id) for copy in sharing})
    return changed


def _heads(rows: pa.Table) -> pa.Table:
    return rows.filter(pc.equal(rows["start"], 0))


def _having(rows: pa.Table, block_ids: Iterable[str]) -> pa.Table:
    return rows.filter(among(rows["block_id"], block_ids))


def _commit(memory: Memory, rows: pa.Table, replacing: Sequence[str], *, more_coming: bool = False) -> None:
    """Old rows go and new ones come in one version: a crash between two would lose text that may exist nowhere else."""
    if not len(rows) and not replacing:
        return
    table = ensure_table(memory, CHUNKS, CHUNK_SCHEMA)
    if replacing:
        table = _replace(table, replacing, rows)
    else:
        table.insert(rows)
    index_new_rows(table, text_slack_rows=min(table.count_rows() // 3, BACKFILL_SLACK_ROWS) if more_coming else 0)


def _replace(table: lance.LanceDataset, block_ids: Sequence[str], rows: pa.Table) -> lance.LanceDataset:
    doomed: defaultdict[int, list[int]] = defaultdict(list)
    for ids in id_batches(block_ids):
        found = table.to_table(columns=[], filter=one_of("block_id", ids), with_row_address=True)
        for address in found["_rowaddr"].to_pylist():
            doomed[address >> 32].append(address & 0xFFFFFFFF)
    left = {fragment_id: table.get_fragment(fragment_id).delete_rows(at) for fragment_id, at in doomed.items()}
    update = lance.LanceOperation.Update(
        removed_fragment_ids=[fragment_id for fragment_id, fragment in left.items() if fragment is None],
        updated_fragments=[fragment for fragment in left.values() if fragment is not None],
        new_fragments=lance.fragment.write_fragments(rows, table) if len(rows) else [],
        fields_modified=[],
    )
    return lance.LanceDataset.commit(table, update, read_version=table.version)
