"""One turn under two ids. Format 1 named some turns by their position, and readers now name them by their time.

Two hosts that share a transcript may each have stored it in its own way. The id that was published is the one to keep.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

from msgspec.structs import asdict, replace

from recall_service.store.erasing import delete_by_id
from recall_service.store.filters import TURNS, all_of, one_of
from recall_service.store.memory import Memory
from recall_service.store.offers import id_batches
from recall_service.store.schema import PULLED, StoredBlock, text_hash
from recall_service.store.writer import put_blocks

_BY_TIME = re.compile(r"@\d+\.\d+$")
_MOMENT = ("agent", "session_id", "ts_ms", "place", "role", "block_type")
# A better reader may clean a text in another way, or leave out an earlier turn.
_MATCHES = (itemgetter(*_MOMENT, "digest"), itemgetter(*_MOMENT, "seq"))


def adopt_published_ids(memory: Memory, pulled: Sequence[StoredBlock]) -> None:
    """Give this host's own copies of these blocks their ids, before they are stored. It can be repeated."""
    where = all_of(one_of("session_id", {block.session_id for block in pulled}), f"origin != '{PULLED}'", TURNS)
    with memory.lock():
        own = memory.heads([*_MOMENT, "block_id", "turn_id", "seq", "digest"], where)
        twins = dict(_twins(own.sort_by("seq").to_pylist(), pulled)) if len(own) else {}
        for blocks in map(memory.blocks_by_id, id_batches(twins)):
            put_blocks(memory, [replace(block, **twins[block.block_id]) for block in blocks])
            delete_by_id(memory, [block.block_id for block in blocks])


def _twins(own: list[dict[str, Any]], pulled: Sequence[StoredBlock]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The id of an own block, with the ids that its twin has."""
    theirs: dict[str, dict[str, Any]] = {
        block.block_id: asdict(block) | {"digest": text_hash(block.text)} for block in pulled
    }
    own = [row for row in own if row["block_id"] not in theirs]
    for match in _MATCHES:
        waiting = defaultdict(list)
        for row in sorted(theirs.values(), key=itemgetter("seq")):
            waiting[match(row), _is_timed(row)].append(row)
        unmatched = []
        for row in own:
            if candidates := waiting.get((match(row), not _is_timed(row))):
                twin = theirs.pop(candidates.pop(0)["block_id"])
                yield row["block_id"], {name: twin[name] for name in ("block_id", "turn_id")}
            else:
                unmatched.append(row)
        own = unmatched


def _is_timed(row: dict[str, Any]) -> bool:
    return bool(_BY_TIME.search(row["turn_id"]))
