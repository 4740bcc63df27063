"""The very copies of blocks that the owner has let go to one remote. Later turns and edits wait again."""

import pyarrow as pa
import pyarrow.compute as pc

from recall_service.remote.layout import BLOCKS
from recall_service.sync.keys import BLOCK_KEYS, packed, read_keys, unpacked
from recall_service.sync.mirror import Mirror

_COPY = pa.schema([BLOCK_KEYS.field("block_id"), BLOCK_KEYS.field("digest")])
_RECORD = "approved"


def approve(mirror: Mirror, rows: pa.Table) -> None:
    """The caller holds the mirror's lock."""
    mirror.records.put({_RECORD: packed(pa.concat_tables([_read(mirror), rows.select(_COPY.names).cast(_COPY)]))})


def is_approved(mirror: Mirror, rows: pa.Table) -> pa.Array:
    """There must be one row a block."""
    found = rows.select(_COPY.names).join(_read(mirror), _COPY.names, join_type="left semi")
    return pc.is_in(rows["block_id"].combine_chunks(), found["block_id"])


def drop_delivered(mirror: Mirror) -> None:
    if len(approved := _read(mirror)):
        there = read_keys(mirror, BLOCKS).select(_COPY.names)
        mirror.records.put({_RECORD: packed(approved.join(there, _COPY.names, join_type="left anti").cast(_COPY))})


def _read(mirror: Mirror) -> pa.Table:
    content = mirror.records.get(_RECORD)
    return _COPY.empty_table() if content is None else unpacked(mirror, content)
