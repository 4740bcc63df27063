"""One turn under two ids. Format 1 named some turns by their position, and readers now name them by their time.

Two hosts that share a transcript may each have stored it in its own way. The id that was published is the one to keep.
If they pushed at the same moment, both were, and the one by time is dropped.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import pyarrow as pa
from msgspec.structs import asdict, replace

from recall_service.store.erasing import delete_by_id
from recall_service.store.filters import TURNS, all_of, one_of
from recall_service.store.memory import Memory
from recall_service.store.offers import id_batches
from recall_service.store.schema import PULLED, StoredBlock, dropped, text_hash
from recall_service.store.tombstones import among
from recall_service.store.writer import put_blocks

_BY_TIME = re.compile(r"@\d+\.\d+$")
_MOMENT = ("agent", "session_id", "ts_ms", "place", "role", "block_type")
# A better reader may clean a text in another way, or leave out an earlier turn.
_MATCHES = (itemgetter(*_MOMENT, "digest"), itemgetter(*_MOMENT, "seq"))


def adopt_published_ids(memory: Memory, pulled: Sequence[StoredBlock], published: pa.ChunkedArray) -> None:
    """Give this host's own copies of these blocks their ids, before they are stored. It can be repeated.

    `published` are the ids that the remote was known to hold before.
    """
    where = all_of(one_of("session_id", {block.session_id for block in pulled}), f"origin != '{PULLED}'", TURNS)
    with memory.lock():
        own = memory.heads([*_MOMENT, "block_id", "turn_id", "seq", "digest"], where)
        twins = dict(_twins(own.sort_by("seq").to_pylist(), pulled)) if len(own) else {}
        crossed = set(published.filter(among(published, twins)).to_pylist()) if twins else set()
        for blocks in map(memory.blocks_by_id, id_batches(twins)):
            copies = (_as_one(block, twins[block.block_id], block.block_id in crossed) for block in blocks)
            put_blocks(memory, [copy for some in copies for copy in some])
            delete_by_id(memory, [block.block_id for block in blocks if block.block_id not in crossed])


def _as_one(own: StoredBlock, twin: StoredBlock, is_published: bool) -> list[StoredBlock]:
    renamed = replace(own, block_id=twin.block_id, turn_id=twin.turn_id)
    if not is_published:
        return [renamed]
    return [renamed, dropped(own)] if _BY_TIME.search(own.turn_id) else [dropped(twin)]


def _twins(own: list[dict[str, Any]], pulled: Sequence[StoredBlock]) -> Iterator[tuple[str, StoredBlock]]:
    """The id of an own block, with its twin."""
    theirs: dict[str, dict[str, Any]] = {
        block.block_id: asdict(block) | {"digest": text_hash(block.text), "block": block} for block in pulled
    }
    own = [row for row in own if row["block_id"] not in theirs]
    for match in _MATCHES:
        waiting = defaultdict(list)
        for row in sorted(theirs.values(), key=itemgetter("seq")):
            waiting[match(row), _is_timed(row)].append(row)
        unmatched = []
        for row in own:
            if candidates := waiting.get((match(row), not _is_timed(row))):
                yield row["block_id"], theirs.pop(candidates.pop(0)["block_id"])["block"]
            else:
                unmatched.append(row)
        own = unmatched


def _is_timed(row: dict[str, Any]) -> bool:
    return bool(_BY_TIME.search(row["turn_id"]))
