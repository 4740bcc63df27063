"""What was forgotten. A tombstone is permanent, and the writer obeys every one, whoever brings the block.

What one covers has a form for a block and a form for a table, and a property test holds them to each other.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from recall_service.errors import MemoryUnusable
from recall_service.files import write_atomically
from recall_service.store.schema import StoredBlock

COVER_COLUMNS = ("block_id", "session_id", "seq", "ts_ms")


class Selector(msgspec.Struct, frozen=True, kw_only=True):
    """What a person asked to forget. It chooses what the preview shows, and covers nothing by itself."""

    session_id: str | None = None
    project: str | None = None
    since_ms: int | None = None
    until_ms: int | None = None

    def spans(self, ts_ms: int) -> bool:
        return (self.since_ms is None or self.since_ms <= ts_ms) and (self.until_ms is None or ts_ms <= self.until_ms)


class Stretch(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The part of a session that a preview showed. A better reader may find more in those turns, under new ids.

    Its bounds are the transcript's own. A later turn has a later position or a later time, whatever the clock says.
    """

    session_id: str
    last_seq: int
    until_ms: int
    since_ms: int | None = None

    def includes(self, seq: int, ts_ms: int) -> bool:
        return seq <= self.last_seq and ts_ms <= self.until_ms and (self.since_ms is None or self.since_ms <= ts_ms)


class Tombstone(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    selector: Selector
    at_ms: int
    author: str | None = None
    everyone: bool = False
    """It was meant for other authors' blocks too."""
    remote_only: bool = False
    """It takes back what was shared. The host that made it keeps its copies, and any other keeps what it wrote."""
    sessions: tuple[Stretch, ...] | None = None
    """None in format 1."""
    own_hosts: frozenset[str] | None = None
    """Never published. The host names on these blocks if they were this host's own, and empty if they were not."""
    heard_from: str | None = None
    """Never published. The remote whose tombstone called for this one, which no other remote is told of."""
    block_ids: frozenset[str]

    def could_have_shown(self, block: StoredBlock) -> bool:
        """For an id that goes by position, and so may since have passed to another turn."""
        ends = [stretch.until_ms for stretch in self.sessions or () if stretch.session_id == block.session_id]
        return block.ts_ms <= max(ends, default=self.at_ms)

    def encode(self) -> bytes:
        return msgspec.json.encode(self, order="deterministic")

    @property
    def name(self) -> str:
        return f"{xxhash.xxh3_128_hexdigest(self.encode())}.json"


class Cover:
    """What some tombstones cover together: the blocks that they list, and their stretches of sessions."""

    def __init__(self, tombstones: Iterable[Tombstone]) -> None:
        self.block_ids: set[str] = set()
        self._stretches: dict[str, list[Stretch]] = defaultdict(list)
        for tombstone in tombstones:
            self.block_ids |= tombstone.block_ids
            for stretch in tombstone.sessions or ():
                self._stretches[stretch.session_id].append(stretch)

    def has_block(self, block: StoredBlock) -> bool:
        return block.block_id in self.block_ids or self._in_stretch(block.session_id, block.seq, block.ts_ms)

    def has_rows(self, rows: pa.Table) -> pa.Array:
        """`has_block`, for a table with the `COVER_COLUMNS`."""
        listed = among(rows["block_id"], self.block_ids)
        near = pc.and_not(among(rows["session_id"], self._stretches), listed)
        found = rows.filter(near).select(COVER_COLUMNS[1:]).to_pylist()
        within = pa.array([self._in_stretch(**row) for row in found], pa.bool_())
        return pc.or_(listed, pc.replace_with_mask(near, near, within))

    def _in_stretch(self, session_id: str, seq: int | None, ts_ms: int) -> bool:
        """Keys that format 1 saved have no `seq`."""
        return seq is not None and any(stretch.includes(seq, ts_ms) for stretch in self._stretches.get(session_id, ()))


def admitted(tombstones: Collection[Tombstone], offered: Collection[StoredBlock]) -> list[StoredBlock]:
    """Those of the blocks that may be stored."""
    cover = Cover(tombstones)
    kept = [block for block in offered if not cover.has_block(block)]
    for tombstone in tombstones:
        if tombstone.sessions is None and tombstone.selector != Selector():
            selected = _selected_by_format_1(tombstone, offered)
            kept = [block for block in kept if block.block_id not in selected]
    return kept


def among(names: pa.ChunkedArray, listed: Iterable[str]) -> pa.Array:
    return pc.is_in(names.combine_chunks(), pa.array(list(listed), pa.string()))


def read_tombstones(memory_folder: Path) -> list[Tombstone]:
    tombstones = []
    for path in sorted((memory_folder / "tombstones").glob("*.json")):
        try:
            tombstones.append(msgspec.json.decode(path.read_bytes(), type=Tombstone))
        except msgspec.DecodeError:
            raise MemoryUnusable(
                f"{path} is damaged, so forgotten text could come back. Restore it, or delete it and forget again."
            ) from None
    return tombstones


def save_tombstone(memory_folder: Path, tombstone: Tombstone) -> None:
    write_atomically(memory_folder / "tombstones" / tombstone.name, tombstone.encode())


def _selected_by_format_1(tombstone: Tombstone, offered: Collection[StoredBlock]) -> set[str]:
    """It recorded no stretches. Its sessions are the one that it names, and those that its ids turn up in."""
    selector, listed = tombstone.selector, [block for block in offered if block.block_id in tombstone.block_ids]
    named = {selector.session_id} if selector.session_id else set()
    sessions = named | {block.session_id for block in listed}
    # It named a project after each turn's folder, and that folder's project may have another name today.
    folders = {block.cwd for block in listed if block.cwd}
    return {
        block.block_id
        for block in offered
        if (block.session_id in sessions or (block.subagent and block.parent_session_id in named))
        and (selector.project in (None, block.project) or block.cwd in folders)
        and block.ts_ms <= tombstone.at_ms
        and selector.spans(block.ts_ms)
    }
