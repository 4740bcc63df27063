"""An upstream memory copied into a cache in our own format, so that every read command works on it."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

import lance
import msgspec
import numpy as np
import pyarrow as pa

from recall_service.errors import FunesError
from recall_service.models.resolve import AS_PUBLISHED
from recall_service.remote.layout import MANIFEST
from recall_service.remote.upstream.location import find_upstream, local_table
from recall_service.remote.upstream.table import UpstreamBlock, opened, read_blocks
from recall_service.settings import Settings
from recall_service.store.chunking import spans
from recall_service.store.compaction import compact
from recall_service.store.filters import one_of
from recall_service.store.memory import BATCH_BLOCKS, Memory
from recall_service.store.schema import text_hash
from recall_service.store.state import ModelIdentity
from recall_service.store.vectors import pending_chunks, put_vectors
from recall_service.store.writer import activate_model, delete_blocks, put_blocks
from recall_service.sync.mirror import Listing, Mirror
from recall_service.times import now_ms

MAX_DIMENSION = 8192


def pull_upstream(settings: Settings, mirror: Mirror) -> bool:
    """Bring the cache up to date, or say that this is no upstream memory. The caller holds the mirror's lock."""
    if MANIFEST in mirror.listing.files:
        return False
    try:
        if (upstream := find_upstream(settings, mirror.remote)) is None:
            return False
        if upstream.revision != mirror.listing.revision:
            with local_table(settings, upstream) as path, opened(path) as table:
                _copy(table, Memory(mirror.memory_dir))
            mirror.records.write("listing", Listing(revision=upstream.revision))
    except FunesError as error:
        mirror.record_pull(error)
        raise
    mirror.record_pull()
    return True


def _copy(table: lance.LanceDataset, memory: Memory) -> None:
    model, revision = _stamped_model(table), now_ms()  # This copy of a block replaces any earlier one.
    gone = set(memory.heads(["block_id"])["block_id"].to_pylist())
    blocks = (found for found in read_blocks(table, Counter()) if found.block.text)
    while batch := list(islice(blocks, BATCH_BLOCKS)):
        ids = [found.block.block_id for found in batch]
        gone.difference_update(ids)
        put_blocks(memory, [msgspec.structs.replace(found.block, revision=revision) for found in batch])
        if model and len(pending := pending_chunks(memory, model, tools=True, where=one_of("block_id", ids))):
            put_vectors(memory, model, _vectors(table, batch, model), pending)
    if gone:
        delete_blocks(memory, one_of("block_id", gone))
    if model:
        activate_model(memory, model, "upstream")
    compact(memory)


def _stamped_model(table: lance.LanceDataset) -> ModelIdentity | None:
    name = (table.schema.metadata or {}).get(b"embedding_model", b"").decode(errors="replace")
    kind = table.schema.field("vector").type if "vector" in table.schema.names else pa.null()
    if not name or not pa.types.is_fixed_size_list(kind) or not 0 < kind.list_size <= MAX_DIMENSION:
        return None
    return ModelIdentity(name=name[:200], revision="main", dimension=kind.list_size, pooling=AS_PUBLISHED)


def _vectors(table: lance.LanceDataset, batch: Sequence[UpstreamBlock], model: ModelIdentity) -> pa.Table:
    """Nothing is embedded: a chunk's windows are upstream's vectors of the pieces that it overlaps."""
    rows: dict[int, list[int]] = {}
    for found in batch:
        for start, end in spans(found.block.text, model.chunk_chars):
            overlapping = [piece.row for piece in found.pieces if piece.start < end and start < piece.end]
            rows.setdefault(text_hash(found.block.text[start:end]), overlapping)
    taken = table.take([row for windows in rows.values() for row in windows], columns=["vector"])["vector"]
    vectors = pa.table(
        {
            "text_hash": pa.array([key for key, windows in rows.items() for _ in windows], pa.int64()),
            "window": pa.array([n for windows in rows.values() for n in range(len(windows))], pa.int16()),
            "vector": taken.cast(pa.list_(pa.float16(), model.dimension), safe=False),
        }
    ).drop_null()
    values = vectors["vector"].combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(-1, model.dimension)
    return vectors.filter(np.isfinite(values).all(axis=1) & values.any(axis=1))
