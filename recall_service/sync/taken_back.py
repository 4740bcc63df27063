"""What `forget --remote-only` has taken off a remote: pulled copies go, and the others never return to it."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from recall_service.store.authors import meant_by
from recall_service.store.erasing import Sessions, delete_by_id, titles_of, within
from recall_service.store.filters import literal
from recall_service.store.memory import Memory
from recall_service.store.schema import PULLED
from recall_service.store.set_aside import sift_set_aside
from recall_service.store.tombstones import COVER_COLUMNS, Cover, Tombstone, among
from recall_service.sync.mirror import Mirror
from recall_service.sync.remote_tombstones import remote_tombstones


def taking_back(mirror: Mirror) -> list[Tombstone]:
    return [tombstone for tombstone in remote_tombstones(mirror) if tombstone.remote_only]


def drop_taken_back(mirror: Mirror, memory: Memory, tombstones: Collection[Tombstone]) -> int:
    """No tombstone is kept in the memory, since the same blocks may yet come from a transcript or another remote."""
    if not tombstones:
        return 0
    with memory.lock():
        sift_set_aside(memory, tombstones)
        pulled = memory.heads(COVER_COLUMNS, f"origin = '{PULLED}' AND remote = {literal(mirror.remote)}")
        return delete_by_id(memory, pulled["block_id"].filter(Cover(tombstones).has_rows(pulled)).to_pylist())


def is_taken_back(mirror: Mirror, everything: pa.Table, rows: pa.Table) -> pa.Array:
    """With what is said later in the same sessions, which would tell of it. Both tables have the `ERASE_COLUMNS`."""
    tombstones, sessions, later = taking_back(mirror), Sessions(everything), set[str]()
    for tombstone in tombstones:
        family = sessions.lineage.with_descendants(stretch.session_id for stretch in tombstone.sessions or ())
        found = rows.filter(among(rows["session_id"], family)).filter(within(tombstone.selector) & meant_by(tombstone))
        later |= {*found["block_id"].to_pylist(), *titles_of(found)}
    return pc.or_(Cover(tombstones).has_rows(rows), among(rows["block_id"], later))
