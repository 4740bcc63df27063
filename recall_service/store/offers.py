"""Blocks on their way to the writer, and how they compare with those that are stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.store.aliases import read_aliases
from recall_service.store.filters import one_of
from recall_service.store.memory import BATCH_BLOCKS, Memory
from recall_service.store.rows import WHOLE_COLUMNS, chunk_table, whole_blocks
from recall_service.store.schema import StoredBlock, text_hash
from recall_service.store.settling import CLAIM, settle, settle_reads
from recall_service.store.tombstones import among

FEW_BLOCKS, ROWS_A_LOOKUP = 200, 100
"""Looking up one id costs as much as scanning the ids of this many rows."""
COMPARED = ("checksum", "source_digest", "scrubbed", "edition", "origin")


@dataclass(frozen=True)
class Offer:
    """Blocks made ready outside the lock: one copy of each, already cut into rows."""

    chunk_chars: int
    rows: pa.Table
    just_read: bool
    """They come from transcripts, and so may correct what is stored."""
    repeats: dict[str, list[StoredBlock]]
    """By id, each session's copy of a block that several hold."""

    def blocks(self, ids: pa.Array | None = None) -> dict[str, StoredBlock]:
        """Most are only appended, so they travel as rows alone and are put together when needed."""
        rows = self.rows if ids is None else self.rows.filter(pc.is_in(self.rows["block_id"], ids))
        return whole_blocks(rows.select(WHOLE_COLUMNS), verified=False)


def make_offer(memory: Memory, blocks: Iterable[StoredBlock], *, just_read: bool = False) -> Offer:
    offered: dict[str, StoredBlock] = {}
    repeats: dict[str, list[StoredBlock]] = {}
    for block in map(read_aliases(memory.folder).filed, blocks):
        if just_read:
            block = msgspec.structs.replace(block, source_digest=text_hash(block.text))
        if rival := offered.get(block.block_id):
            if just_read and rival.session_id != block.session_id:
                repeats.setdefault(block.block_id, [rival]).append(block)
            block = settle_reads(rival, block) if just_read else settle(rival, block)
        offered[block.block_id] = block
    chunk_chars = memory.state.chunk_chars
    return Offer(chunk_chars, chunk_table(list(offered.values()), chunk_chars), just_read, repeats)


def stored_heads(memory: Memory, columns: Sequence[str], ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    """By id, these columns of the blocks that are stored."""
    if len(ids) > FEW_BLOCKS and memory.count() < len(ids) * ROWS_A_LOOKUP:
        held = memory.select(["block_id"])["block_id"]
        ids = held.filter(among(held, ids)).unique().to_pylist()
    found = (memory.heads(["block_id", *columns], one_of("block_id", batch)).to_pylist() for batch in id_batches(ids))
    return {head["block_id"]: head for heads in found for head in heads}


def differs(kept: dict[str, Any], offered: dict[str, Any]) -> bool:
    """Most blocks that come again are as they were, and their stored text need not be read to tell."""
    is_edited = offered["checksum"] != kept["checksum"] or offered["source_digest"] not in (None, kept["source_digest"])
    outranks = offered["scrubbed"] > kept["scrubbed"] or offered["edition"] > kept["edition"]
    return is_edited or outranks or CLAIM[offered["origin"]] > CLAIM[kept["origin"]]


def id_batches(ids: Iterable[str]) -> list[list[str]]:
    listed = list(ids)
    return [listed[start : start + BATCH_BLOCKS] for start in range(0, len(listed), BATCH_BLOCKS)]
