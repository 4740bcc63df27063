"""The damaged text tables that a repair has set aside in the home, and keeping them within reach of an erasure."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from lance.file import LanceFileReader

from recall_service.files import write_atomically
from recall_service.store.known_secrets import known_secrets
from recall_service.store.memory import BATCH_BLOCKS, Memory
from recall_service.store.migrations.format_1_chunks import upgraded_row
from recall_service.store.schema import BLOCK_SCHEMA, StoredBlock, checksum
from recall_service.store.tombstones import Cover, Selector, Tombstone, read_tombstones
from recall_service.times import now_ms

# What Lance raises for a file that it cannot make sense of.
UNREADABLE = (OSError, ValueError, RuntimeError, pa.ArrowException)
REMAINS = "remains.jsonl"
Row = dict[str, Any]


def set_aside(memory: Memory, table: Path) -> Path:
    return table.rename(memory.folder.with_name(f"damaged-{now_ms()}.lance"))


def unsifted_tables(memory: Memory) -> list[Path]:
    return [table for table in _tables(memory) if (table / "data").exists()]


def sift_set_aside(memory: Memory, tombstones: Collection[Tombstone] = ()) -> None:
    """Cut each down to its `REMAINS`: the chunks that the memory lacks, unless they are forgotten or hold a secret.

    What cannot be read, or no longer says whose it is, cannot be checked, and goes.
    """
    if not (tables := _tables(memory)):
        return
    stored, cover = memory.heads(["block_id"])["block_id"], Cover([*read_tombstones(memory.folder), *tombstones])
    # Only a forget that is being made here may go by more than its ids and stretches.
    selectors = [one.selector for one in tombstones if one.own_hosts and one.selector != Selector()]
    for table in tables:
        rows = {(row["block_id"], row["chunk_id"]): row for row in _unsaved_rows(table, stored)}
        kept = [row for row in rows.values() if _may_stay(row, cover, selectors)]
        secret = known_secrets(memory.folder).find([row["text"] for row in kept])
        remains = [row for number, row in enumerate(kept) if number not in secret]
        write_atomically(table / REMAINS, msgspec.json.Encoder().encode_lines(remains))
        for folder in filter(Path.is_dir, table.iterdir()):
            shutil.rmtree(folder)
        if not remains:
            shutil.rmtree(table)


def readable_batches(table: Path, less: pa.ChunkedArray | None = None) -> Iterator[list[Row]]:
    """The rows of its data files, less those of these blocks. No manifest is needed."""
    for file in sorted(table.glob("data/*.lance")):
        with suppress(*UNREADABLE):
            for batch in LanceFileReader(str(file)).read_all(batch_size=BATCH_BLOCKS).to_batches():
                wanted = batch if less is None else batch.filter(pc.invert(pc.is_in(batch["block_id"], less)))
                yield wanted.to_pylist()


def vouched_block(row: Row, text: str) -> StoredBlock | None:
    """With this text and the row's labels, if those are as they were written."""
    head = row if "checksum" in row else upgraded_row(row, None)
    block = StoredBlock(**{name: head[name] for name in BLOCK_SCHEMA.names if name != "text"}, text=text)
    return block if checksum(block, head["digest"]) == head["checksum"] else None


def _tables(memory: Memory) -> list[Path]:
    return sorted(memory.folder.parent.glob("damaged-*.lance"))


def _unsaved_rows(table: Path, stored: pa.ChunkedArray) -> Iterator[Row]:
    if (table / REMAINS).exists():
        rows = msgspec.json.Decoder().decode_lines((table / REMAINS).read_bytes())
        is_stored = pc.is_in(pa.array([row["block_id"] for row in rows], pa.string()), stored).to_pylist()
        yield from (row for row, spare in zip(rows, is_stored, strict=True) if not spare)
    for batch in readable_batches(table, stored):
        yield from batch


def _may_stay(row: Row, cover: Cover, selectors: Collection[Selector]) -> bool:
    if (block := vouched_block(row, "")) is None or cover.has_block(block):
        return False
    return not any(
        selector.session_id in (None, block.session_id)
        and selector.project in (None, block.project, block.repository)
        and selector.spans(block.ts_ms)
        for selector in selectors
    )
