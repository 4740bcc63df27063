"""How sessions' chunks follow one another, without their text. It tells what led to a chunk and what came of it."""

import functools
import threading
from bisect import bisect_left, bisect_right
from collections import OrderedDict
from collections.abc import Iterable

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.store.filters import SEARCHED_TYPES
from recall_service.store.held_rows import FragmentKey, fragments_of
from recall_service.store.lookups import Rows
from recall_service.store.memory import Memory
from recall_service.store.schema import TITLE

KEPT_CHUNKS = 60_000
# A turn with nothing to store leaves a gap in `seq`.
SEQ_REACH = 3
REPLY_REACH = 8
OPENING_PROMPTS = 2
_COLUMNS = ["session_id", "seq", "place", "start", "chunk_id", "ts_ms", "role", "block_type", "tool_use_id"]


class Outline:
    """One session in reading order. A chunk is named by its id."""

    def __init__(self, rows: pa.Table) -> None:
        is_title = pc.equal(rows["block_type"], TITLE)
        self._titles: list[int] = rows["chunk_id"].filter(is_title).to_pylist()
        rows = rows.filter(pc.invert(is_title))
        self.ids: list[int] = rows["chunk_id"].to_numpy().tolist()
        self._ts_ms = rows["ts_ms"].to_numpy()
        self._rows, self._seq, self._start = rows, rows["seq"].to_numpy().tolist(), rows["start"].to_numpy()
        self._places = {chunk_id: at for at, chunk_id in enumerate(self.ids)}
        said = pc.and_(pc.equal(rows["block_type"], "text"), pc.equal(rows["start"], 0))
        by_user = pc.equal(rows["role"], "user")
        self._prompts: list[int] = pc.indices_nonzero(pc.and_(said, by_user)).to_numpy().tolist()
        self._replies: list[int] = pc.indices_nonzero(pc.and_not(said, by_user)).to_numpy().tolist()

    def after(self, ts_ms: int) -> list[int]:
        """The chunks of the later turns, and the title, which is the agent's word on all of them."""
        return [*self._titles, *np.array(self.ids)[self._ts_ms > ts_ms].tolist()]

    def next_prompt(self, chunk_id: int) -> int | None:
        """What the person answered, if the chunk is in the reply that ended an exchange."""
        if (head := self._places.get(chunk_id)) is None:
            return None
        while head and self._start[head]:
            head -= 1
        after = bisect_right(self._prompts, head)
        is_answered = after < len(self._prompts) and self._last_reply(head) == self.ids[head]
        return self.ids[self._prompts[after]] if is_answered else None

    def progress(self, chunk_id: int) -> tuple[int, int]:
        """How many prompts and how many replies the session has had by this chunk."""
        at = self._places.get(chunk_id, -1)
        return bisect_right(self._prompts, at), bisect_right(self._replies, at)

    def outcomes(self, chunk_id: int) -> list[int]:
        """The rest of its block, both ends of a call's output, and what the agent or the person said next."""
        if (at := self._places.get(chunk_id)) is None:
            return []
        kind, role = (self._rows[name][at].as_py() for name in ("block_type", "role"))
        end = self._block_end(at)
        places = [min(at + 1, end), end]
        if kind == "tool_use":
            for result in self._results(at):
                places += [result, self._block_end(result)]
        elif kind == "tool_result" or role == "user":
            replies = self._replies[(after := bisect_right(self._replies, at)) : after + 1]
            places += [reply for reply in replies if self._seq[reply] - self._seq[at] <= REPLY_REACH]
        found = [self.ids[place] for place in places if place != at]
        answer = self._last_reply(at) if role == "user" else self.next_prompt(chunk_id)
        return found if answer is None else [*found, answer]

    def neighbors(self, chunk_id: int, count: int) -> list[int]:
        """The first chunk of each of the turns on either side."""
        if (at := self._places.get(chunk_id)) is None or not count:
            return []
        seq, reach = self._seq[at], count * SEQ_REACH
        near = sorted(set(self._seq[bisect_left(self._seq, seq - reach) : bisect_right(self._seq, seq + reach)]))
        own = near.index(seq)
        turns = near[max(0, own - count) : own] + near[own + 1 : own + 1 + count]
        return [self.ids[bisect_left(self._seq, turn)] for turn in turns]

    def opening(self) -> list[int]:
        """The chunks that the session can be named by, the best first."""
        return self._titles[:1] or [self.ids[at] for at in self._prompts[:OPENING_PROMPTS]]

    def _last_reply(self, at: int) -> int | None:
        """The reply that ends the exchange around this place."""
        ended = bisect_right(self._prompts, at)
        replies = bisect_left(self._replies, self._prompts[ended] if ended < len(self._prompts) else len(self.ids))
        is_its_own = replies and (not ended or self._replies[replies - 1] > self._prompts[ended - 1])
        return self.ids[self._replies[replies - 1]] if is_its_own else None

    def _block_end(self, at: int) -> int:
        while at + 1 < len(self.ids) and self._start[at + 1]:
            at += 1
        return at

    def _results(self, call: int) -> list[int]:
        if not (name := self._rows["tool_use_id"][call]).is_valid:
            return []
        same = pc.indices_nonzero(pc.equal(self._rows["tool_use_id"][call:], name)).to_numpy() + call
        return [at for at in same.tolist() if at > call and not self._start[at]][:1]


class Outlines:
    """Those of the sessions lately met. A fragment never changes, so a new turn costs only its own session's."""

    def __init__(self) -> None:
        self._kept: OrderedDict[str, Outline] = OrderedDict()
        self._chunks: lance.LanceDataset | None = None
        self._fragments: set[FragmentKey] = set()
        self._lock = threading.Lock()

    def of(self, chunks: Rows, session_ids: Iterable[str]) -> dict[str, Outline]:
        wanted = set(session_ids)
        with self._lock:
            if chunks.table is not self._chunks:
                self._drop_changed(chunks.table)
            if missing := wanted - self._kept.keys():
                self._kept.update(_read(chunks, missing))
            found = {name: self._kept[name] for name in wanted if name in self._kept}
            for name in found:
                self._kept.move_to_end(name)
            held = sum(len(outline.ids) + 1 for outline in self._kept.values())
            while held > KEPT_CHUNKS and len(self._kept) > len(found):
                held -= len(self._kept.popitem(last=False)[1].ids) + 1
        return found

    def _drop_changed(self, chunks: lance.LanceDataset) -> None:
        fragments = fragments_of(chunks)
        if not self._fragments <= fragments.keys():
            self._kept.clear()
        for key in fragments.keys() - self._fragments if self._kept else ():
            for name in pc.unique(fragments[key].to_table(columns=["session_id"])["session_id"]).to_pylist():
                self._kept.pop(name, None)
        self._chunks, self._fragments = chunks, set(fragments)


@functools.lru_cache(maxsize=8)
def outlines_of(memory: Memory) -> Outlines:
    """All who search one memory share them."""
    return Outlines()


def _read(chunks: Rows, session_ids: set[str]) -> dict[str, Outline]:
    rows = chunks.having("session_id", session_ids, _COLUMNS)
    rows = rows.filter(pc.is_in(rows["block_type"], pa.array(SEARCHED_TYPES))).combine_chunks()
    sessions = rows["session_id"].combine_chunks().dictionary_encode()
    order = np.lexsort([*(rows[name].to_numpy() for name in ("start", "place", "seq")), sessions.indices.to_numpy()])
    of_each = np.split(order, np.cumsum(np.bincount(sessions.indices.to_numpy()))[:-1])
    rows = rows.drop_columns(["session_id", "place"])
    # Copies, as a slice would keep every session that was read with it.
    return {name: Outline(rows.take(own)) for name, own in zip(sessions.dictionary.to_pylist(), of_each, strict=False)}
