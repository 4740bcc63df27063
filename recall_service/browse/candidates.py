"""Blocks that may hold a string, known only by where their rows are in one version of the chunks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.browse.whole_texts import BATCH_ROWS, runs, whole_texts
from recall_service.store.filters import all_of, one_of


@dataclass(frozen=True)
class Candidates:
    addresses: np.ndarray
    """Of each one's first row."""
    positions: np.ndarray
    """The same row's place in the table, or -1 where the block cannot be read from there in one run."""
    rows: np.ndarray
    ts_ms: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> "Candidates":
        return Candidates(*(column[chosen] for column in vars(self).values()))

    def latest(self, skipped: int, count: int) -> "Candidates":
        """The latest `count` less the latest `skipped`, where each takes in all that are as late as its last."""
        return self[np.flatnonzero((self.ts_ms >= self._time_of(count)) & (self.ts_ms < self._time_of(skipped)))]

    def matching(self, chunks: lance.LanceDataset, options: pc.MatchSubstringOptions) -> "Candidates":
        """Taking one column by position is the cheapest read that there is, so most are read that way."""
        matches = np.zeros(len(self), bool)
        for batch in self._batches(np.flatnonzero(self.positions >= 0)):
            texts = chunks.take(_ranges(self.positions[batch], self.rows[batch]), ["text"])["text"].combine_chunks()
            whole = runs(texts, np.append(0, np.cumsum(self.rows[batch])))
            matches[batch] = pc.match_substring_regex(whole, options=options).to_numpy(zero_copy_only=False)
        for batch in self._batches(np.flatnonzero(self.positions < 0)):
            where = one_of("_rowaddr", _ranges(self.addresses[batch], self.rows[batch]).tolist())
            for blocks in whole_texts(chunks, [], where, with_row_address=True):
                found = blocks["_rowaddr"].filter(pc.match_substring_regex(blocks["text"], options=options))
                matches[batch] |= np.isin(self.addresses[batch], found.to_numpy().astype(np.int64))
        return self[matches]

    def heads(self, chunks: lance.LanceDataset, columns: list[str], where: str | None) -> Iterator[pa.Table]:
        for first in range(0, len(self), BATCH_ROWS):
            addresses = one_of("_rowaddr", self.addresses[first : first + BATCH_ROWS].tolist())
            yield chunks.to_table(columns, all_of(addresses, where))

    def _time_of(self, rank: int) -> float:
        if not 0 < rank < len(self):
            return -np.inf if rank else np.inf
        return float(np.partition(self.ts_ms, -rank)[-rank])

    def _batches(self, places: np.ndarray) -> list[np.ndarray]:
        cuts = np.flatnonzero(np.diff(np.cumsum(self.rows[places]) // BATCH_ROWS)) + 1
        return np.split(places, cuts) if len(places) else []


def together(parts: Iterable[Candidates]) -> Candidates:
    columns = zip([np.zeros(0, np.int64)] * 4, *(vars(part).values() for part in parts), strict=True)
    return Candidates(*map(np.concatenate, columns))


def _ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    ranges: np.ndarray = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    return ranges
