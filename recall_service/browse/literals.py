"""Which blocks hold an exact string, wherever their chunks were cut."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import lance
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.browse.ngrams import SPACES, find_candidates
from recall_service.browse.whole_texts import whole_texts
from recall_service.store.colours import COLOUR_CODE, without_colours
from recall_service.store.filters import all_of
from recall_service.store.memory import Memory
from recall_service.store.schema import CHUNK_SCHEMA

FEW_ROWS = 5000
PICKING_COST = 3
"""How many rows are streamed in the time that it takes to pick one out."""
TRIED_FOR_EACH = (8, 100)
"""How many of the latest candidates are read for each match that is wanted, at first and then at most."""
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
    return _holders(memory.chunks(), needle, [where], wanted, _AS_WRITTEN)


def latest_holders(memory: Memory, needle: Needle, where: str | None, wanted: int, *, counting: bool) -> Holders:
    """Without `counting`, the search stops once the wanted ones are known, however common the string is."""
    chunks = memory.chunks()
    candidates = find_candidates(memory, chunks, " ".join(needle.words) or needle.text)

    def among(predicates: Iterable[str | None]) -> Holders:
        return _holders(chunks, needle, (all_of(rows, where) for rows in predicates), wanted, _LATEST_FIRST)

    for tried in () if counting else TRIED_FOR_EACH:
        if (latest := candidates.latest(tried * wanted)) is candidates:
            break
        if (found := among(latest.predicates())).total > wanted:
            return found._replace(is_counted=False)
    rows = candidates.rows.sum()
    is_narrow = rows <= FEW_ROWS or rows * PICKING_COST < memory.count(where)
    return among(candidates.predicates() if is_narrow else [None])


def _holders(
    chunks: lance.LanceDataset,
    needle: Needle,
    predicates: Iterable[str | None],
    wanted: int,
    order: Sequence[tuple[str, str]],
) -> Holders:
    leading, total, options = CHUNK_SCHEMA.empty_table().select(_KEPT), 0, needle.options()
    for blocks in (blocks for where in predicates for blocks in whole_texts(chunks, _KEPT, where)):
        found = blocks.select(_KEPT).filter(pc.match_substring_regex(blocks["text"], options=options))
        leading, total = pa.concat_tables([leading, found]).sort_by(order).slice(0, wanted), total + len(found)
    return Holders(leading, total)
