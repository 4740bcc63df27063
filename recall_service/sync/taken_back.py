"""What `forget --remote-only` has taken off a remote: pulled copies go, and the others never return to it."""

from collections.abc import Collection, Iterable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from recall_service.remote.layout import BLOCKS
from recall_service.store.authors import meant_by
from recall_service.store.erasing import ERASE_COLUMNS, Sessions, delete_by_id, titles_of, within
from recall_service.store.filters import literal, one_of
from recall_service.store.memory import Memory
from recall_service.store.schema import PULLED
from recall_service.store.set_aside import sift_set_aside
from recall_service.store.tombstones import COVER_COLUMNS, Cover, Tombstone, among
from recall_service.store.writer import rewrite_blocks
from recall_service.sync.keys import read_keys
from recall_service.sync.mirror import Mirror
from recall_service.sync.remote_tombstones import remote_tombstones

_COPY = ["block_id", "digest"]


def taking_back(mirror: Mirror) -> list[Tombstone]:
    return [tombstone for tombstone in remote_tombstones(mirror) if tombstone.remote_only]


def drop_taken_back(mirror: Mirror, memory: Memory, tombstones: Collection[Tombstone], others: Iterable[Mirror]) -> int:
    """No tombstone is kept in the memory, since the same blocks may yet come from a transcript or another remote.

    A block that two remotes have is stored once, so one that any of the `others` has too passes to that one.
    """
    if not tombstones:
        return 0
    with memory.lock():
        sift_set_aside(memory, tombstones)
        where = f"origin = '{PULLED}' AND remote = {literal(mirror.remote)}"
        pulled = memory.heads([*COVER_COLUMNS, "digest"], where)
        going = pulled.filter(Cover(tombstones).has_rows(pulled))
        for other in others:
            shared = going.join(read_keys(other, BLOCKS).select(_COPY), _COPY, join_type="left semi")
            if ids := shared["block_id"].filter(pc.invert(Cover(taking_back(other)).has_rows(shared))).to_pylist():
                rewrite_blocks(memory, one_of("block_id", ids), partial(replace, remote=other.remote))
                going = going.filter(pc.invert(among(going["block_id"], ids)))
        return delete_by_id(memory, going["block_id"].to_pylist())


def is_taken_back(mirror: Mirror, memory: Memory, rows: pa.Table) -> pa.Array:
    """With what is said later in the same sessions, which would tell of it. The rows have the `ERASE_COLUMNS`."""
    if not (len(rows) and (tombstones := taking_back(mirror))):
        return pa.repeat(False, len(rows))
    everything = memory.heads(ERASE_COLUMNS)
    sessions, later = Sessions(everything), set[str]()
    for tombstone in tombstones:
        # A session that was taken back only in part has no stretch.
        named = everything["session_id"].filter(among(everything["block_id"], tombstone.block_ids)).unique().to_pylist()
        family = sessions.lineage.with_descendants([*named, *(one.session_id for one in tombstone.sessions or ())])
        found = rows.filter(among(rows["session_id"], family)).filter(within(tombstone.selector) & meant_by(tombstone))
        later |= {*found["block_id"].to_pylist(), *titles_of(found)}
    return pc.or_(Cover(tombstones).has_rows(rows), among(rows["block_id"], later))
