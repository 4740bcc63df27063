"""What another host's `forget` means for the blocks here that its preview never showed.

They are not erased for a project or a span of time. Those that are not published yet are held back from the remote,
until the owner of this host erases or releases them.
"""

from collections.abc import Iterable

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.store.authors import is_own, meant_by
from recall_service.store.erasing import ERASE_COLUMNS, Sessions, apply_tombstones, by_owner, titles_of, within
from recall_service.store.memory import Memory
from recall_service.store.schema import PULLED
from recall_service.store.tombstones import Tombstone, among, read_tombstones
from recall_service.sync.mirror import Mirror
from recall_service.sync.remote_tombstones import keep_tombstone, kept_tombstones, tombstone_path
from recall_service.sync.taken_back import drop_taken_back
from recall_service.times import now_ms


class Hold(msgspec.Struct, frozen=True):
    """There is one for each of the remote's tombstones that this host has acted on."""

    until_ms: int | None = None
    """Work up to this time is held back. None once it is released, and for a tombstone that was made here."""


def owe_tombstone(mirror: Mirror, tombstone: Tombstone) -> None:
    """Keep for the next push one that was made here and has been applied here."""
    content = tombstone.encode()
    mirror.holds.write(tombstone_path(content), Hold())
    keep_tombstone(mirror, content)


def take_tombstones(mirror: Mirror, memory: Memory, others: Iterable[Mirror]) -> int:
    """Act on those that are new to this host, and count the blocks erased. Call it before the pull is recorded.

    `others` are the other remotes that are pulled into this memory.
    """
    now, taken, listed = now_ms(), mirror.holds.names(), mirror.listing.files
    applied, pulled_ms = set(read_tombstones(memory.folder)), mirror.last_pull.succeeded_ms or 0
    holds, due, taken_back = {}, [], []
    for path, tombstone in _by_path(mirror).items():
        if path in taken:
            continue
        # It was not there at the last pull. A time outside that span is of a clock that cannot be compared with ours.
        absent_ms = 0 if path in listed else pulled_ms
        credible = absent_ms <= tombstone.at_ms <= now
        holds[path] = msgspec.json.encode(Hold(tombstone.at_ms if credible else now))
        if tombstone.remote_only:
            taken_back.append(tombstone)
            continue
        if tombstone not in applied:
            due.append(msgspec.structs.replace(tombstone, own_hosts=frozenset(), at_ms=min(tombstone.at_ms, now)))
        if tombstone.selector.session_id and not tombstone.selector.project and 0 < absent_ms <= now:
            due += _rest_of_session(mirror, memory, tombstone, min(tombstone.at_ms, absent_ms))
    erased = apply_tombstones(memory, due) if due else 0
    erased += drop_taken_back(mirror, memory, taken_back, others)
    if holds:
        mirror.holds.put(holds)
    return erased


def held_blocks(mirror: Mirror, memory: Memory, unsent: pa.Table) -> set[str]:
    """The ids of the `unsent` rows that are held back. They have the `ERASE_COLUMNS`."""
    if not len(unsent):
        return set()
    oldest_ms, sessions = pc.min(unsent["ts_ms"]).as_py(), None
    holds = {path: msgspec.json.decode(body, type=Hold) for path, body in mirror.holds.items().items()}
    held: set[str] = set()
    for path, tombstone in _by_path(mirror).items():
        until_ms = holds.get(path, Hold(tombstone.at_ms)).until_ms
        if until_ms is None or until_ms < oldest_ms:
            continue
        sessions = sessions or Sessions(memory.heads(ERASE_COLUMNS))
        # What tied a session to the project may be among the blocks that are gone.
        shown = pa.array([stretch.session_id for stretch in tombstone.sessions or ()], pa.string())
        matching = sessions.chosen(tombstone.selector) | pc.field("session_id").isin(shown) & within(tombstone.selector)
        matching &= is_own(tombstone.author) if tombstone.author else meant_by(tombstone)
        rows = unsent.filter(matching & (pc.field("ts_ms") <= until_ms))
        held |= {*rows["block_id"].to_pylist(), *titles_of(rows)}
    return held


def release_holds(mirror: Mirror) -> None:
    mirror.holds.put(dict.fromkeys(mirror.holds.names(), msgspec.json.encode(Hold())))


def _rest_of_session(mirror: Mirror, memory: Memory, tombstone: Tombstone, earlier_ms: int) -> list[Tombstone]:
    """A tombstone for this host's part of a session that was named, as far as both hosts' clocks put it earlier.

    No one clock can then take work that was done after the forget. What is in doubt is held back.
    """
    selector = tombstone.selector
    sessions, named = Sessions(memory.heads(ERASE_COLUMNS)), [selector.session_id or ""]
    rows = sessions.rows.filter(within(selector) & (pc.field("origin") != PULLED) & (pc.field("ts_ms") <= earlier_ms))
    shared = sessions.shared_openings(memory.folder, named)
    rows = rows.filter(pc.or_(among(rows["session_id"], named), among(rows["block_id"], shared)))
    rows = rows.filter(meant_by(tombstone))
    ids = frozenset({*rows["block_id"].to_pylist(), *titles_of(rows)})
    rest = Tombstone(selector=selector, at_ms=earlier_ms, sessions=(), heard_from=mirror.remote, block_ids=ids)
    return by_owner(rest, rows) if ids else []


def _by_path(mirror: Mirror) -> dict[str, Tombstone]:
    return {path: msgspec.json.decode(content, type=Tombstone) for path, content in kept_tombstones(mirror).items()}
