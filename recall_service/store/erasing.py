"""From a selector to the rows that it chooses, from rows to tombstones, and from tombstones to rows that are gone."""

from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.store.filters import one_of
from recall_service.store.lineage import Lineage
from recall_service.store.memory import Memory
from recall_service.store.schema import PULLED, title_id
from recall_service.store.set_aside import sift_set_aside
from recall_service.store.shared_blocks import shared_by
from recall_service.store.tombstones import COVER_COLUMNS, Cover, Selector, Stretch, Tombstone, among, save_tombstone
from recall_service.store.writer import ERASE_MARKER, delete_blocks

ERASE_COLUMNS = (
    *COVER_COLUMNS,
    *("agent", "parent_session_id", "project", "repository", "host", "author", "origin", "remote"),
)
# Together they stay under the size limit of a remote's file.
IDS_A_TOMBSTONE, SESSIONS_A_TOMBSTONE = 50_000, 2000


class Sessions:
    """The rows of some sessions, with the `ERASE_COLUMNS`."""

    def __init__(self, rows: pa.Table) -> None:
        self.rows = rows

    @cached_property
    def lineage(self) -> Lineage:
        return Lineage(self.rows)

    def chosen(self, selector: Selector) -> pc.Expression:
        """Whole sessions with their descendants, as exclusions go, except that a span of time cuts them."""
        chosen = within(selector) & pc.scalar(selector != Selector())
        if selector.session_id:
            chosen &= _in_sessions(self.lineage.with_descendants([selector.session_id]))
        if selector.project:
            was_there = (pc.field("project") == selector.project) | (pc.field("repository") == selector.project)
            in_project = self.rows.filter(was_there)["session_id"]
            chosen &= _in_sessions(self.lineage.with_descendants(in_project.unique().to_pylist()))
        return chosen

    def shared_openings(self, folder: Path, session_ids: Collection[str]) -> set[str]:
        """The ids of the blocks that these sessions repeat, unless an ancestor of theirs owns them."""
        shared = shared_by(folder, session_ids)
        owners = self.rows.filter(among(self.rows["block_id"], shared)).select(["block_id", "session_id"]).to_pylist()
        ancestors = self.lineage.with_ancestors(session_ids) if owners else set()
        return {owner["block_id"] for owner in owners if owner["session_id"] not in ancestors}


def within(selector: Selector) -> pc.Expression:
    """`Selector.spans`, for a table."""
    since = pc.scalar(True) if selector.since_ms is None else pc.field("ts_ms") >= selector.since_ms
    return since if selector.until_ms is None else since & (pc.field("ts_ms") <= selector.until_ms)


def titles_of(rows: pa.Table) -> set[str]:
    """The ids of their sessions' titles, stored or not. A title may tell of any part of its session."""
    sessions = rows.group_by(["agent", "session_id"]).aggregate([]).to_pylist()
    return {title_id(session["agent"], session["session_id"]) for session in sessions}


def stretches_of(rows: pa.Table, since_ms: int | None) -> list[Stretch]:
    ends = rows.group_by("session_id").aggregate([("seq", "max"), ("ts_ms", "max")]).sort_by("session_id")
    return [
        Stretch(session_id=end["session_id"], last_seq=end["seq_max"], until_ms=end["ts_ms_max"], since_ms=since_ms)
        for end in ends.drop_null().to_pylist()
    ]


def in_parts(tombstone: Tombstone) -> Iterator[Tombstone]:
    """As tombstones that each fit a remote's file."""
    ids, sessions = sorted(tombstone.block_ids), tombstone.sessions or ()
    count = 1 + max(len(ids) // IDS_A_TOMBSTONE, len(sessions) // SESSIONS_A_TOMBSTONE)
    for part in range(count):
        yield msgspec.structs.replace(tombstone, block_ids=frozenset(ids[part::count]), sessions=sessions[part::count])


def by_owner(tombstone: Tombstone, rows: pa.Table) -> list[Tombstone]:
    """As this host keeps it, with its own blocks apart: only those may be erased on a remote that it meets later."""
    others = pc.equal(rows["origin"], PULLED)
    theirs = frozenset(rows["block_id"].filter(others).to_pylist())
    hosts = frozenset(rows["host"].filter(pc.invert(others)).unique().to_pylist())
    own = msgspec.structs.replace(tombstone, own_hosts=hosts, block_ids=tombstone.block_ids - theirs)
    return [own, *[msgspec.structs.replace(own, own_hosts=frozenset(), block_ids=theirs, sessions=())] * bool(theirs)]


def apply_tombstones(memory: Memory, tombstones: Collection[Tombstone]) -> int:
    """Keep them for good, and remove what they cover. Its bytes stay on disk until `finish_erasing`."""
    with memory.lock():
        sift_set_aside(memory, tombstones)
        # The marker comes first: whoever finds it after a crash applies every tombstone again.
        if ids := _covered_ids(memory, tombstones):
            (memory.folder / ERASE_MARKER).touch()
        for tombstone in tombstones:
            save_tombstone(memory.folder, tombstone)
        return delete_by_id(memory, ids)


def remove_covered(memory: Memory, tombstones: Collection[Tombstone]) -> int:
    return delete_by_id(memory, _covered_ids(memory, tombstones))


def delete_by_id(memory: Memory, ids: list[str]) -> int:
    batches = (ids[start : start + IDS_A_TOMBSTONE] for start in range(0, len(ids), IDS_A_TOMBSTONE))
    return sum(delete_blocks(memory, one_of("block_id", batch)) for batch in batches)


def _covered_ids(memory: Memory, tombstones: Collection[Tombstone]) -> list[str]:
    if not tombstones:
        return []
    rows = memory.heads([*COVER_COLUMNS, "agent"])
    covered = rows.filter(Cover(tombstones).has_rows(rows))
    ids = {*covered["block_id"].to_pylist(), *titles_of(covered)}
    return list(rows["block_id"].filter(among(rows["block_id"], ids)).to_pylist())


def _in_sessions(session_ids: Collection[str]) -> pc.Expression:
    return pc.field("session_id").isin(pa.array(list(session_ids), pa.string()))
