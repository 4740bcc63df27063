"""What each segment of a remote holds, less the text and the vectors. A segment with keys here has been pulled."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.remote.layout import BLOCKS
from recall_service.remote.segments import with_every_column
from recall_service.store.precedence import COUNTERS
from recall_service.store.schema import CHUNK_SCHEMA, StoredBlock, text_hash
from recall_service.sync.mirror import Mirror

_LABELS = ("block_id", *COUNTERS, "agent", "session_id", "parent_session_id", "project", "ts_ms")
_SINCE_FORMAT_2 = ("seq", "host", "author", "repository")
BLOCK_KEYS = pa.schema(
    [
        *(CHUNK_SCHEMA.field(name) for name in (*_LABELS, "digest", "block_chars")),
        *(CHUNK_SCHEMA.field(name).with_nullable(True) for name in _SINCE_FORMAT_2),
    ]
)
VECTOR_KEYS = pa.schema([CHUNK_SCHEMA.field("text_hash")])
_SEGMENT = pa.field("segment", pa.dictionary(pa.int32(), pa.string()))


def block_keys(blocks: Sequence[StoredBlock]) -> pa.Table:
    columns = {name: [getattr(block, name) for block in blocks] for name in (*_LABELS, *_SINCE_FORMAT_2)}
    columns["digest"] = [text_hash(block.text) for block in blocks]
    columns["block_chars"] = [len(block.text) for block in blocks]
    return pa.table(columns, schema=BLOCK_KEYS)


def vector_keys(vectors: pa.Table) -> pa.Table:
    return vectors.select(["text_hash"]).cast(VECTOR_KEYS)


def save_keys(mirror: Mirror, path: str, keys: pa.Table) -> None:
    mirror.keys.put({path: packed(keys)})


def packed(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def unpacked(mirror: Mirror, content: bytes) -> pa.Table:
    try:
        return pa.ipc.open_stream(content).read_all()
    except (pa.ArrowInvalid, OSError):
        raise mirror.damaged() from None


def read_keys(mirror: Mirror, folder: str) -> pa.Table:
    """The keys of every known segment in one of the remote's folders, each with its `segment`."""
    schema = BLOCK_KEYS if folder == BLOCKS else VECTOR_KEYS
    saved = mirror.keys.items(folder)
    paths, tables = list(saved), [with_every_column(unpacked(mirror, content), schema) for content in saved.values()]
    numbers = np.repeat(np.arange(len(paths), dtype=np.int32), [len(table) for table in tables])
    segments = pa.DictionaryArray.from_arrays(numbers, pa.array(paths, pa.string()))
    return pa.concat_tables([schema.empty_table(), *tables]).append_column(_SEGMENT, segments).combine_chunks()


def segments_of(keys: pa.Table) -> list[str]:
    return sorted(pc.unique(keys["segment"]).to_pylist())
