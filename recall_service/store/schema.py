"""The stored shapes: a block, the chunk rows that hold it, and the vector rows beside them."""

from operator import attrgetter

import msgspec
import pyarrow as pa
import xxhash

CHUNKS = "chunks"
LOCAL = "local"
IMPORTED = "imported"
PULLED = "pulled"
PROSE_TYPES = ("text", "thinking")
TOOL_ROLES = {"tool_use": "assistant", "tool_result": "tool"}
TITLE = "title"
"""The type of a session's own title. It is stored, gated, published and forgotten as any block, and is no turn."""
DROPPED = "dropped"
"""The type of the empty edition of a block that a better reader leaves out. It outranks other hosts' copies."""
ALIAS = "alias"
"""The type, role and agent of a block that joins the project in its text to its own."""
NOTE = "note"
"""A note's agent and role, and its usual kind. Its id is its session's and its turn's."""
CHECKPOINT = "checkpoint"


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
    edition: int = 0
    """How many times it was corrected, because its transcript was edited or its reader improved."""
    author: str | None = None
    failed: bool | None = None
    """Of a tool's result, where the format says."""
    branch: str | None = None
    repository: str | None = None
    """As `owner/name`, never an address."""
    parent_turn_id: str | None = None
    """The turn or tool call of the parent session that started this one."""
    subagent: bool | None = None
    """None where the format does not say."""
    root: str | None = None
    """The project's top folder. Only a tool call whose own text spells it has it, so it tells a remote nothing new."""
    subfolder: str | None = None
    """Where below the project's top folder a tool call was made."""
    note_kind: str | None = None
    pin: str | None = None
    """Where a pinned note applies: `project` or `global`."""
    supersedes: str | None = None
    """The ids of the blocks that a note replaces, with spaces between them."""
    cwd: str | None = None
    """This and the fields below stay on this host."""
    origin: str = LOCAL
    """`LOCAL`, `IMPORTED` or `PULLED`."""
    remote: str | None = None
    """Where a pulled block came from."""
    source_digest: int | None = None
    """The hash of its text as this host last read it from a transcript. Another hash means an edit."""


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
    "author",
    "branch",
    "repository",
    "parent_turn_id",
    "root",
    "subfolder",
    "cwd",
)
"""The fields besides `text` that come from a transcript, and so may hold a secret."""
CHECKED = (
    *("block_id", "agent", "session_id", "turn_id", "seq", "place", "ts_ms", "role", "block_type", "project", "host"),
    *("tool_name", "tool_use_id", "parent_session_id", "author", "failed", "branch", "repository", "parent_turn_id"),
    *("subagent", "root", "subfolder", "note_kind", "pin", "supersedes"),
)
"""What a checksum covers beside the text, in order. It is part of the format."""
_checked = attrgetter(*CHECKED)


def block_id(agent: str, turn_id: str, place: int) -> str:
    return xxhash.xxh3_128_hexdigest(f"{agent}\0{turn_id}\0{place}".encode())


def title_id(agent: str, session_id: str) -> str:
    return block_id(agent, f"{session_id}:{TITLE}", 0)


def text_hash(text: str) -> int:
    """63 bits, so that the number means the same in SQL, Arrow and SQLite."""
    return xxhash.xxh3_64_intdigest(text.encode()) >> 1


def checksum(block: StoredBlock, digest: int | None = None) -> int:
    """Over the text and the labels, since Lance keeps none. `digest` is the text's hash, where that is known."""
    digest = text_hash(block.text) if digest is None else digest
    return checksum_of((digest, *_checked(block)))


def checksum_of(values: tuple[object, ...]) -> int:
    """The hash of a block's text, and then its `CHECKED` labels."""
    return xxhash.xxh3_64_intdigest(msgspec.json.encode(values)) >> 1


def dropped(block: StoredBlock) -> StoredBlock:
    """Its empty edition."""
    emptied = {"text": "", "block_type": DROPPED, "source_digest": text_hash("")}
    return msgspec.structs.replace(block, **emptied, edition=block.edition + 1)


def with_note_columns(block: StoredBlock) -> StoredBlock:
    """Format 1 and exports keep a note's kind in `tool_name`, and what it supersedes in `tool_use_id`."""
    if block.agent != NOTE or block.note_kind:
        return block
    kind = CHECKPOINT if block.tool_name == CHECKPOINT else NOTE
    return msgspec.structs.replace(
        block, note_kind=kind, supersedes=block.tool_use_id, tool_name=None, tool_use_id=None
    )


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
        _required("edition", pa.int32()),
        pa.field("author", pa.string()),
        pa.field("failed", pa.bool_()),
        *(pa.field(name, pa.string()) for name in ("branch", "repository", "parent_turn_id")),
        pa.field("subagent", pa.bool_()),
        *(pa.field(name, pa.string()) for name in ("root", "subfolder", "note_kind", "pin", "supersedes", "cwd")),
        _required("origin", pa.string()),
        pa.field("remote", pa.string()),
        pa.field("source_digest", pa.int64()),
    ]
)

# A row repeats its block's columns, with `text` cut down to the chunk. The row with `start = 0` stands for the block.
CHUNK_SCHEMA = pa.schema(
    [
        *BLOCK_SCHEMA,
        _required("digest", pa.int64()),  # The hash of the whole block's text.
        _required("checksum", pa.int64()),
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
