"""Where in the pooled texts the query's words occur."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from recall_service.search.candidates import Scores
from recall_service.search.words import MAX_TERMS, Term, term_shares
from recall_service.store.terms import folded

CELL_CHARS = 60
"""Matches are counted in cells of this size."""
LINE_CELLS, OPENING_CELLS, PASSAGE_CELLS = 2, 3, 4
PAIR_GAP_CHARS = 12
TELLING_CHARS = 4
"""A shorter word is within some other word of any long text."""
RARE_IN_POOL = 0.02
_NAME = re.compile(r"[_./\d-]\w|.[A-Z]")


class Matches:
    """The texts are searched as one string, each padded so that no run of cells reaches from one into the next.

    A share is of the query's words, weighted by their rarity in the memory.
    """

    def __init__(self, terms: list[Term], texts: list[str]) -> None:
        self.weights = term_shares(terms)
        cells = np.array([len(text) // CELL_CHARS + PASSAGE_CELLS for text in texts])
        self._firsts = firsts = np.cumsum(cells) - cells
        joined = "".join(text.ljust(count * CELL_CHARS) for text, count in zip(texts, cells.tolist(), strict=True))
        places = [np.fromiter(_places(folded(term.needle), joined), np.int64) for term in terms]
        self._in_cell = np.zeros((len(self.weights), cells.sum()), bool)
        for row, found in zip(self._in_cell, places, strict=False):
            row[found // CELL_CHARS] = True
        self.held = np.logical_or.reduceat(self._in_cell, firsts, axis=1)
        self.share: Scores = self.weights @ self.held

        in_line = self._share_up_to_each_cell(LINE_CELLS)
        self.in_a_line: Scores = np.maximum.reduceat(in_line, firsts)
        peaks = np.flatnonzero(in_line == np.repeat(self.in_a_line, cells))
        self.focus = np.maximum(peaks[np.searchsorted(peaks, firsts)] - firsts - 1, 0) * CELL_CHARS
        self.in_opening: Scores = self._share_up_to_each_cell(OPENING_CELLS)[firsts + OPENING_CELLS - 1]

        self.side_by_side = np.zeros(len(texts))
        for term, (left, right) in zip(terms, pairwise(places), strict=False):
            reach = left + len(term.needle) + PAIR_GAP_CHARS
            followed = left[np.searchsorted(right, reach, side="right") > np.searchsorted(right, left, side="right")]
            self.side_by_side[np.searchsorted(firsts, followed // CELL_CHARS, side="right") - 1] += 1 / (len(terms) - 1)

    def rare_in_pool(self) -> Scores:
        """A share that counts the words which tell these texts apart, and not the subject that they have in common."""
        holders = self.held.mean(axis=1)
        rarity = np.maximum(-np.log(holders + RARE_IN_POOL), 0) * (holders > 0)
        share: Scores = rarity @ self.held / (rarity.sum() or 1)
        return share

    def beside(self, cue: re.Pattern[str], texts: list[str], among: NDArray[np.bool_]) -> Scores:
        """The best share in a few lines that also hold the cue."""
        cued = np.zeros(self._in_cell.shape[1], bool)
        for place in np.flatnonzero(among & (self.share > 0)).tolist():
            for found in cue.finditer(texts[place]):
                cell = self._firsts[place] + found.start() // CELL_CHARS
                cued[max(self._firsts[place], cell - 1) : cell + PASSAGE_CELLS] = True
        best: Scores = np.maximum.reduceat(self._share_up_to_each_cell(PASSAGE_CELLS) * cued, self._firsts)
        return best

    def _share_up_to_each_cell(self, cells: int) -> Scores:
        near = self._in_cell.copy()
        for back in range(1, cells):
            near[:, back:] |= self._in_cell[:, :-back]
        share: Scores = self.weights @ near
        return share


def as_typed(query: str, texts: list[str]) -> tuple[Scores, Scores]:
    """The part of the query's words, and of the names among them, that each text holds letter for letter."""
    words = [word for word in query.rstrip("? \n").split() if len(word) >= TELLING_CHARS][:MAX_TERMS] or [query]
    held = np.array([[word in text for text in texts] for word in map(folded, words)])
    is_name = np.array([bool(_NAME.search(word)) for word in words])
    return held.mean(axis=0), held[is_name].sum(axis=0) / max(1, is_name.sum())


def _places(needle: str, text: str) -> Iterator[int]:
    """A needle of a letter or two must end its word, or it would be everywhere."""
    must_end, at = len(needle) < 3 and needle.isascii(), -1
    while needle and (at := text.find(needle, at + 1)) >= 0:
        if not (must_end and "a" <= text[at + len(needle)] <= "z"):
            yield at
