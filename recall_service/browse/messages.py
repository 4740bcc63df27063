"""Choosing among sessions' prompts, replies and titles by their labels, so that only a few texts are read."""

from collections.abc import Callable, Collection

import pyarrow as pa
import pyarrow.compute as pc

from recall_service.store.memory import Memory
from recall_service.store.schema import TITLE
from recall_service.store.sessions import BARE_COMMAND

_ORDER = ("seq", "ts_ms", "place")
_LABELS = ("chunk_id", "session_id", "project", "role", "block_type", "block_chars", "start", *_ORDER)
_TYPES = pa.array(["text", TITLE])


def read_messages(memory: Memory, session_ids: Collection[str], choose: Callable[[pa.Table], pa.Table]) -> pa.Table:
    """The rows that `choose` keeps, by `chunk_id`, each with its block's first chunk as `text`.

    It is given these sessions' messages and titles in reading order. `bare` marks the commands to an agent's client
    that have come to light, and it is asked again until it chooses no new one.
    """
    rows = memory.having("session_id", session_ids, _LABELS)
    rows = rows.filter(pc.and_(pc.equal(rows["start"], 0), pc.is_in(rows["block_type"], _TYPES)))
    rows = rows.sort_by([(name, "ascending") for name in _ORDER])
    texts, bare = dict[int, str](), list[int]()
    while True:
        chosen = choose(rows.append_column("bare", pc.is_in(rows["chunk_id"], pa.array(bare, pa.int64()))))
        ids = chosen["chunk_id"].to_pylist()
        found = memory.having("chunk_id", set(ids) - texts.keys(), ["chunk_id", "text"])
        texts.update(zip(*found.to_pydict().values(), strict=True))
        if not (commands := found["chunk_id"].filter(is_bare_command(found["text"])).to_pylist()):
            return chosen.append_column("text", pa.array([texts.get(chunk_id, "") for chunk_id in ids], pa.string()))
        bare += commands


def is_bare_command(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.match_substring_regex(texts, BARE_COMMAND)
