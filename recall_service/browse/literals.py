"""Which blocks hold an exact string, wherever their chunks were cut."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import lance
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.browse.candidates import Candidates, together
from recall_service.browse.ngrams import SPACES, find_candidates
from recall_service.browse.whole_texts import whole_texts
from recall_service.store.colours import COLOUR_CODE, without_colours
from recall_service.store.filters import SEARCHED, all_of
from recall_service.store.memory import Memory
from recall_service.store.schema import CHUNK_SCHEMA

FEW_ROWS = 5000
PICKING_COST = 3
"""How many rows are streamed in the time that it takes to pick one out."""
TRIED_FOR_EACH = (0, 6, 15, 40, 100, 250)
"""How many of the latest candidates are read for each match that is wanted, by the end of each round."""
_KEPT = ["block_id", "ts_ms", "seq", "place"]
_LATEST_FIRST = [("ts_ms", "descending"), ("seq", "descending"), ("place", "descending"), ("block_id", "ascending")]
_AS_WRITTEN = [(name, "ascending") for name in ("seq", "ts_ms", "place", "block_id")]


@dataclass(frozen=True)
class Needle:
    text: str
    ignore_case: bool
    ignore_spacing: bool

    @property
    def words(self) -> list[str]:
        """Empty where the text is matched as it is."""
        return without_colours(self.text).split() if self.ignore_spacing else []

    def compiled(self) -> re.Pattern[str]:
        return re.compile(self._pattern(re.escape), re.IGNORECASE if self.ignore_case else 0)

    def options(self) -> pc.MatchSubstringOptions:
        # RE2 skips ahead many times faster than Arrow's own substring search.
        pattern = self._pattern(lambda text: "".join(f"\\x{{{ord(character):x}}}" for character in text))
        return pc.MatchSubstringOptions(pattern, ignore_case=self.ignore_case)

    def _pattern(self, escaped: Callable[[str], str]) -> str:
        within, between = f"(?:{COLOUR_CODE})*", f"(?:[{escaped(SPACES)}]|{COLOUR_CODE})+"
        words = (within.join(map(escaped, re.findall(r"\w+|\W", word))) for word in self.words)
        return between.join(words) or escaped(self.text)


class Holders(NamedTuple):
    leading: pa.Table
    """The first of them, with each one's `block_id`."""
    total: int
    is_counted: bool = True
    """Otherwise `total` is only how many were seen."""


def holders_in_order(memory: Memory, needle: Needle, where: str | None, wanted: int) -> Holders:
    """As they were written. It reads all that `where` leaves, so it is for one session."""
    return _leading(_streamed(memory.chunks(), needle, where), wanted, _AS_WRITTEN)


def latest_holders(memory: Memory, needle: Needle, where: str | None, wanted: int, *, counting: bool) -> Holders:
    """Without `counting`, the search stops once the wanted ones are known, however common the string is."""
    chunks, options, seen = memory.chunks(), needle.options(), together([])
    candidates = find_candidates(memory, chunks, " ".join(needle.words) or needle.text)

    def passing(matches: Candidates) -> Holders:
        found = _leading((matches if where else matches.latest(0, wanted)).heads(chunks, _KEPT, where), wanted)
        return found if where else found._replace(total=len(matches))

    for skipped, tried in () if counting else pairwise(wanted * each for each in TRIED_FOR_EACH):
        seen = together([seen, candidates.latest(skipped, tried).matching(chunks, options)])
        if tried >= len(candidates):
            return passing(seen)
        if len(seen) > wanted and (found := passing(seen)).total > wanted:
            return found._replace(is_counted=False)
    rows = candidates.rows.sum()
    if rows <= FEW_ROWS or rows * PICKING_COST < memory.count(where):
        return passing(candidates.matching(chunks, options))
    return _leading(_streamed(chunks, needle, where), wanted)


def _streamed(chunks: lance.LanceDataset, needle: Needle, where: str | None) -> Iterator[pa.Table]:
    options = needle.options()
    for blocks in whole_texts(chunks, _KEPT, all_of(where, SEARCHED)):
        yield blocks.select(_KEPT).filter(pc.match_substring_regex(blocks["text"], options=options))


def _leading(found: Iterable[pa.Table], wanted: int, order: Sequence[tuple[str, str]] = _LATEST_FIRST) -> Holders:
    leading, total = CHUNK_SCHEMA.empty_table().select(_KEPT), 0
    for heads in found:
        leading, total = pa.concat_tables([leading, heads]).sort_by(order).slice(0, wanted), total + len(heads)
    return Holders(leading, total)
