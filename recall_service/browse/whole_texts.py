"""Streaming the whole text of many blocks, without making a Python object of each."""

from collections.abc import Iterator, Sequence
from typing import Any

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.store.filters import one_of

BATCH_ROWS = 4096
_JOINING = ("block_id", "start", "block_chars", "text")


def whole_texts(
    chunks: lance.LanceDataset, columns: Sequence[str], where: str | None, **options: Any
) -> Iterator[pa.Table]:
    """A row for each block whose first chunk matches. `rows` of its chunks came in a run: all, unless `is_cut`."""
    wanted = list(dict.fromkeys([*_JOINING, *columns]))
    options |= {"batch_size": BATCH_ROWS, "batch_readahead": 2, "fragment_readahead": 1}
    for rows in chunks.scanner(wanted, where, **options).to_batches():
        if len(rows):
            blocks = _joined(rows)
            is_cut = pc.not_equal(pc.utf8_length(blocks["text"]), blocks["block_chars"])
            blocks, is_first = blocks.append_column("is_cut", is_cut), pc.equal(blocks["start"], 0)
            if pc.any(pc.and_(is_first, is_cut)).as_py():
                blocks = _completed(chunks, blocks, pc.and_(is_first, is_cut).combine_chunks())
            yield blocks if pc.all(is_first).as_py() else blocks.filter(is_first)


def runs(texts: pa.Array, edges: np.ndarray) -> pa.Array:
    """The texts from each edge to the next as one string. They lie end to end in the buffer, so nothing is copied."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32)[texts.offset + edges]
    return pa.StringArray.from_buffers(len(edges) - 1, pa.py_buffer(bounds), data)


def _joined(rows: pa.RecordBatch) -> pa.Table:
    """A row for each run of one block's chunks."""
    ids, starts = rows["block_id"], rows["start"].to_numpy()
    same_block = pc.equal(ids[1:], ids[:-1]).to_numpy(zero_copy_only=False)
    firsts = np.flatnonzero(np.concatenate([[True], ~same_block | (starts[1:] < starts[:-1])]))
    edges, heads = np.append(firsts, len(rows)), pa.table(rows.drop_columns("text").take(firsts))
    return heads.append_column("text", runs(rows["text"], edges)).append_column("rows", pa.array(np.diff(edges)))


def _completed(chunks: lance.LanceDataset, blocks: pa.Table, is_cut: pa.Array) -> pa.Table:
    """A batch or a fragment may end within a block."""
    ids = blocks["block_id"].filter(is_cut)
    rows = chunks.to_table(list(_JOINING), one_of("block_id", ids.to_pylist()))
    [ordered] = rows.sort_by([("block_id", "ascending"), ("start", "ascending")]).combine_chunks().to_batches()
    whole = _joined(ordered)
    texts = whole["text"].take(pc.index_in(ids, whole["block_id"])).combine_chunks()
    texts = pc.replace_with_mask(blocks["text"].combine_chunks(), is_cut, texts)
    return blocks.set_column(blocks.column_names.index("text"), "text", texts)
