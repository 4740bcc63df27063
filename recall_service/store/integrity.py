"""Telling rows that changed on disk from those that are as they were written. Lance keeps no checksums."""

import operator
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.store.memory import Memory
from recall_service.store.rows import IDENTIFYING, WHOLE_COLUMNS, chunk_id_of
from recall_service.store.schema import CHECKED, checksum_of, text_hash

_COLUMNS = [*CHECKED, "text", "start", "digest", "checksum", "chunk_id", "text_hash"]
# Of a vector's squared length. Half precision moves it by a thousandth, and a zeroed sector by far more.
UNIT_TOLERANCE = 0.02


def still_stored(memory: Memory, ids: Collection[str]) -> set[str]:
    """Of blocks that a read left out, those that were not erased meanwhile, and so are damaged."""
    return set(ids).intersection(memory.heads(["block_id"])["block_id"].to_pylist()) if ids else set()


def count_damaged_rows(memory: Memory) -> int:
    """It reads the whole text table."""

    def read() -> int:
        batches = (
            ()
            if (chunks := memory.chunks()) is None
            else chunks.to_batches(columns=[*dict.fromkeys([*WHOLE_COLUMNS, *_COLUMNS])])
        )
        return sum(count_damaged(batch) for batch in batches)

    return memory.reading(read)


def of_unit_length(vectors: pa.Table | pa.RecordBatch) -> pa.Array:
    values = pc.list_flatten(vectors["vector"]).to_numpy().reshape(-1, vectors["vector"].type.list_size)
    return pa.array(np.abs(np.einsum("ij,ij->i", values, values, dtype=np.float32) - 1) < UNIT_TOLERANCE)


def count_damaged(batch: pa.RecordBatch) -> int:
    """A chunk's id vouches for its text, and its block's checksum for its labels."""
    try:
        batch.validate(full=True)
    except pa.ArrowInvalid:  # Some text is no longer UTF-8.
        half = len(batch) // 2
        return count_damaged(batch[:half]) + count_damaged(batch[half:]) if half else 1
    values = {name: _as_list(batch[name]) for name in _COLUMNS}

    def rows(*names: str) -> Iterator[tuple[Any, ...]]:
        return zip(*(values[name] for name in names), strict=True)

    hashes = list(map(text_hash, values["text"]))
    ids = map(chunk_id_of, rows(*IDENTIFYING), values["start"], hashes)
    due = zip(hashes, ids, map(checksum_of, rows("digest", *CHECKED)), strict=True)
    return sum(map(operator.ne, due, rows("text_hash", "chunk_id", "checksum")))


def _as_list(column: pa.Array) -> list[Any]:
    """Several times quicker than `to_pylist`. No number that is checked can be null."""
    return list(column.to_numpy(zero_copy_only=False).tolist())
