"""The stored shapes: a block, the chunk rows that hold it, and the vector rows beside them."""

import msgspec
import pyarrow as pa
import xxhash

LOCAL = "local"
IMPORTED = "imported"
PULLED = "pulled"
PROSE_TYPES = ("text", "thinking")
TOOL_ROLES = {"tool_use": "assistant", "tool_result": "tool"}


class StoredBlock(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One text, thinking, tool call or tool result: the unit of identity, publishing and deletion."""

    block_id: str
    agent: str
    session_id: str
    turn_id: str
    seq: int
    place: int
    ts_ms: int
    role: str
    block_type: str
    text: str
    project: str
    host: str
    tool_name: str | None = None
    tool_use_id: str | None = None
    parent_session_id: str | None = None
    revision: int = 0
    scrubbed: int = 0
    """How many times `scrub` has rewritten it."""
    cwd: str | None = None
    origin: str = LOCAL
    """`LOCAL`, `IMPORTED`, or `PULLED` from the bound remote. This and `cwd` stay on this host."""


LABELS = (
    "agent",
    "session_id",
    "turn_id",
    "role",
    "project",
    "host",
    "tool_name",
    "tool_use_id",
    "parent_session_id",
    "cwd",
)
"""The fields besides `text` that come from a transcript, and so may hold a secret."""


def block_id(agent: str, turn_id: str, place: int) -> str:
    return xxhash.xxh3_128_hexdigest(f"{agent}\0{turn_id}\0{place}".encode())


def text_hash(text: str) -> int:
    """63 bits, so that the number means the same in SQL, Arrow and SQLite."""
    return xxhash.xxh3_64_intdigest(text.encode()) >> 1


def precedence(scrubbed: int, revision: int, digest: int) -> tuple[int, int, int]:
    """Among copies of one block the greatest wins, so hosts agree whatever order they meet them in."""
    return scrubbed, revision, -digest


def _required(name: str, kind: pa.DataType, metadata: dict[str, str] | None = None) -> pa.Field:
    return pa.field(name, kind, nullable=False, metadata=metadata)


_COMPRESSED = {"lance-encoding:compression": "zstd", "lance-encoding:structural-encoding": "miniblock"}

BLOCK_SCHEMA = pa.schema(
    [
        _required("block_id", pa.string()),
        _required("agent", pa.string()),
        _required("session_id", pa.string()),
        _required("turn_id", pa.string()),
        _required("seq", pa.int64()),
        _required("place", pa.int32()),
        _required("ts_ms", pa.int64()),
        _required("role", pa.string()),
        _required("block_type", pa.string()),
        _required("text", pa.string(), _COMPRESSED),
        _required("project", pa.string()),
        _required("host", pa.string()),
        pa.field("tool_name", pa.string()),
        pa.field("tool_use_id", pa.string()),
        pa.field("parent_session_id", pa.string()),
        _required("revision", pa.int64()),
        _required("scrubbed", pa.int32()),
        pa.field("cwd", pa.string()),
        _required("origin", pa.string()),
    ]
)

# A row repeats its block's columns, with `text` cut down to the chunk. The row with `start = 0` stands for the block.
CHUNK_SCHEMA = pa.schema(
    [
        *BLOCK_SCHEMA,
        _required("digest", pa.int64()),  # The hash of the whole block's text.
        _required("block_chars", pa.int32()),
        _required("chunk_id", pa.int64()),
        _required("start", pa.int32()),
        _required("text_hash", pa.int64()),
        _required("terms", pa.string()),  # Search words that the text's own analyzer cannot make.
    ]
)

# Copied into each vector row, so that a filter applies before the search. A chunk's id covers them all:
# when one changes, the old vector row matches no chunk and the new chunk is pending.
FILTER_COLUMNS = ("agent", "project", "host", "role", "block_type", "ts_ms")


def vector_schema(dimension: int) -> pa.Schema:
    """A row for each window of each embedded chunk."""
    return pa.schema(
        [
            *(CHUNK_SCHEMA.field(name) for name in ("chunk_id", "text_hash", *FILTER_COLUMNS)),
            _required("window", pa.int16()),
            _required("vector", pa.list_(pa.float16(), dimension)),
        ]
    )
