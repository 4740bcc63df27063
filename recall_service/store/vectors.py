"""A model's vectors table: what it lacks, and filling it. Vectors come in keyed by the hash of a chunk's text."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.store.embedded_files import record_embedded, unchecked_fragments
from recall_service.store.filters import BLOCK_TYPES, all_of, one_of
from recall_service.store.indexes import index_new_rows
from recall_service.store.memory import Memory, vectors_table
from recall_service.store.schema import CHUNK_SCHEMA, FILTER_COLUMNS, PROSE_TYPES, TITLE, vector_schema
from recall_service.store.state import ModelIdentity
from recall_service.store.writer import ensure_table

BY_TEXT = ("text_hash", "window", "vector")
"""The columns in which vectors are handed in and out, and published."""
REUSE_BATCH_TEXTS = 20_000


def embedded_types(*, tools: bool) -> tuple[str, ...]:
    return (*(BLOCK_TYPES if tools else PROSE_TYPES), TITLE)


def pending_chunks(memory: Memory, model: ModelIdentity | None, *, tools: bool, where: str | None = None) -> pa.Table:
    """`chunk_id`, `text_hash` and the filter columns of chunks that should have vectors and do not, newest first."""
    columns = ["chunk_id", "text_hash", *FILTER_COLUMNS]
    chunks = memory.reading(lambda: _pending(memory, model, embedded_types(tools=tools), columns, where))
    return chunks.select(columns).sort_by([("ts_ms", "descending"), ("chunk_id", "ascending")])


def note_embedded(memory: Memory, model: ModelIdentity, *, tools: bool) -> None:
    """Spare later calls of `pending_chunks` the data files in which nothing is pending."""
    types = embedded_types(tools=tools)
    with memory.lock():
        chunks, vectors = memory.chunks(), memory.vectors(model)
        if chunks is not None and vectors is not None and unchecked_fragments(chunks, vectors, types):
            addresses = _pending(memory, model, types, ["chunk_id"])["_rowaddr"].to_numpy()
            record_embedded(chunks, vectors, types, but=set(np.unique(addresses >> 32).tolist()))


def put_vectors(memory: Memory, model: ModelIdentity, vectors: pa.Table, chunks: pa.Table) -> int:
    """Give each of the `pending_chunks` rows the `BY_TEXT` vectors of its text, and count the chunks served."""
    chunks = chunks.filter(pc.is_in(chunks["text_hash"], vectors["text_hash"]))
    if not len(chunks):
        return 0
    schema = vector_schema(model.dimension)
    with memory.lock():
        # Since they were listed, another writer may have served some, and `forget` may have taken others.
        alive = memory.select(["chunk_id"], one_of("chunk_id", chunks["chunk_id"].to_pylist()))["chunk_id"]
        served = _has_vectors(memory, model, chunks, "chunk_id")
        chunks = chunks.filter(pc.and_not(pc.is_in(chunks["chunk_id"], alive), served))
        if len(chunks):
            keys = _one_row_a_window(vectors)
            rows = chunks.join(keys, "text_hash", join_type="inner", use_threads=False)
            rows = rows.sort_by([("chunk_id", "ascending"), ("window", "ascending")])
            rows = rows.append_column("vector", vectors["vector"].take(rows["row"]))
            table = ensure_table(memory, vectors_table(model), schema)
            table.insert(rows.select(schema.names).cast(schema))
            index_new_rows(table)
    return len(chunks)


def vectors_by_text(memory: Memory, model: ModelIdentity, text_hashes: Sequence[int] | pa.Array) -> pa.Table:
    """The `BY_TEXT` rows of those texts that have vectors, each window once."""

    def read() -> pa.Table:
        if (table := memory.vectors(model)) is None:
            return vector_schema(model.dimension).empty_table().select(BY_TEXT)
        keys = table.to_table(columns=["text_hash", "window"])
        wanted = pc.is_in(keys["text_hash"], pa.array(text_hashes, pa.int64()))
        firsts = _one_row_a_window(keys.filter(wanted))["row"].to_numpy()
        return table.take(np.sort(np.flatnonzero(wanted.to_numpy())[firsts]), columns=list(BY_TEXT))

    return memory.reading(read)


def reuse_vectors(memory: Memory, model: ModelIdentity, chunks: pa.Table) -> pa.Table:
    """Serve the pending chunks whose text was embedded before, and return the rest."""
    known = _has_vectors(memory, model, chunks, "text_hash")
    repeats = chunks.filter(known)
    for start in range(0, len(repeats), REUSE_BATCH_TEXTS):
        batch = repeats.slice(start, REUSE_BATCH_TEXTS)
        put_vectors(memory, model, vectors_by_text(memory, model, pc.unique(batch["text_hash"])), batch)
    return chunks.filter(pc.invert(known))


def _one_row_a_window(vectors: pa.Table) -> pa.Table:
    keys = vectors.select(["text_hash", "window"]).append_column("row", pa.array(np.arange(len(vectors))))
    firsts = keys.group_by(["text_hash", "window"], use_threads=False).aggregate([("row", "min")])
    return firsts.rename_columns({"row_min": "row"})


def _pending(
    memory: Memory, model: ModelIdentity | None, types: tuple[str, ...], columns: list[str], where: str | None = None
) -> pa.Table:
    """With each row's address."""
    if (chunks := memory.chunks()) is None:
        return CHUNK_SCHEMA.empty_table().select(columns)
    vectors = memory.vectors(model) if model else None
    fragments = None if vectors is None else unchecked_fragments(chunks, vectors, types)
    wanted = all_of(where, one_of("block_type", types))
    rows = chunks.scanner(columns, wanted, fragments=fragments, with_row_address=True).to_table()
    return rows.filter(pc.invert(_has_vectors(memory, model, rows, "chunk_id"))) if model else rows


def _has_vectors(memory: Memory, model: ModelIdentity, chunks: pa.Table, key: str) -> pa.ChunkedArray:
    def read() -> pa.ChunkedArray:
        if not len(chunks) or (table := memory.vectors(model)) is None:
            return chunks[key][:0]
        held = table.to_table(columns=[key])[key]
        return held.filter(pc.is_in(held, chunks[key]))  # Hashing the few is quicker than hashing them all.

    return pc.is_in(chunks[key], memory.reading(read))
