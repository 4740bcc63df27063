"""What is known about each pooled chunk, as numbers that the ranking weighs."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from recall_service.search.candidates import Pool, Scores
from recall_service.search.periods import nearness_to_named_time
from recall_service.search.words import Term
from recall_service.store.schema import PROSE_TYPES
from recall_service.store.terms import folded

CELL_CHARS = 60
"""Matches are counted in cells of this size, and two adjacent cells are about one line."""
PAIR_GAP_CHARS = 12
CONTEXT_TURNS = 15
_ASKS_FOR_FACT = re.compile(r"\s*(?:what|which|how (?:many|much|long|big))\b", re.IGNORECASE)
_GIVES_REASON = re.compile(r"because|since|so that|, so|reason|instead of|rather than|caus")


@dataclass(frozen=True)
class Signals:
    values: dict[str, Scores]
    in_a_line: Scores
    """The share of the query's words that one line of each chunk holds."""
    focus: NDArray[np.int64]
    """Where in each chunk the query's words lie thickest."""


def read_signals(query: str, terms: list[Term], pool: Pool) -> Signals:
    rows = pool.rows.to_pydict()
    texts = [folded(text) for text in rows["text"]]
    kinds, chars = np.array(rows["block_type"]), np.array([len(text) for text in texts])
    prose = np.isin(kinds, PROSE_TYPES)
    user = np.array(rows["role"]) == "user"
    # A word that nothing holds counts as the rarest, so that matching the rest of the query is not taken for all of it.
    ceilings = np.array([term.ceiling for term in terms] or [0.0])
    ceilings[ceilings == 0] = ceilings.max() or 1
    shares = ceilings / ceilings.sum()
    found = _Matches(terms, texts, shares)
    words = pool.bm25 / ceilings.sum()
    closest = pool.closeness / (pool.closeness.max() or 1)

    sessions = np.unique(rows["session_id"], return_inverse=True)[1]
    together = sessions[:, None] == sessions
    turns_after = np.subtract.outer(rows["seq"], rows["seq"])
    nearness = together * np.exp(-np.abs(turns_after) / CONTEXT_TURNS)
    asks_why = query.lstrip().lower().startswith("why")
    values = {
        "words": words**2,
        "words_against_best": (words / (words.max() or 1)) ** 2,
        "every_word": found.held.all(axis=0),
        "words_in_a_line_of_tool": found.densest * ~prose,
        "words_side_by_side": found.pairs,
        "words_in_nearby_turns": shares @ (found.held[:, None, :] * nearness).max(axis=2),
        "words_in_turn_before": (together * (turns_after == 1) * words).max(axis=1),
        "meaning": pool.closeness,
        "meaning_against_best": closest,
        "meaning_of_prompt": (nearness * (turns_after > 0) * user * closest).max(axis=1),
        "meaning_in_session": (together * ~np.eye(len(texts), dtype=bool) * closest).max(axis=1),
        "reason_for_why": prose * np.array([asks_why and bool(_GIVES_REASON.search(text)) for text in texts]),
        "output_for_what": ~prose * bool(_ASKS_FOR_FACT.match(query)),
        "at_named_time": nearness_to_named_time(query, rows["ts_ms"]),
        "length_of_prose": prose * np.log(np.clip(chars, 20, 400) / 400),
        "length_of_tool": ~prose * np.log(np.clip(chars, 30, 1000) / 1000),
        "part_of_long_prose": prose * np.log(np.clip(rows["block_chars"], 1000, 20_000) / 1000),
        "ends_in_question": prose * np.array([text.rstrip().endswith("?") for text in texts]),
        "tool": ~prose,
        "tool_call": kinds == "tool_use",
        "thinking": kinds == "thinking",
        "user": user,
    }
    return Signals({name: value.astype(np.float64) for name, value in values.items()}, found.densest, found.focus)


class _Matches:
    """Where each term occurs. The texts are searched as one string, each padded to whole cells and one more."""

    def __init__(self, terms: list[Term], texts: list[str], shares: Scores) -> None:
        cells = np.array([len(text) // CELL_CHARS + 2 for text in texts])
        firsts = np.cumsum(cells) - cells
        joined = "".join(text.ljust(count * CELL_CHARS) for text, count in zip(texts, cells.tolist(), strict=True))
        places = [_places(folded(term.needle), joined) for term in terms]
        in_cell = np.zeros((len(shares), cells.sum()), bool)
        for row, found in zip(in_cell, places, strict=False):
            row[found // CELL_CHARS] = True
        self.held = np.logical_or.reduceat(in_cell, firsts, axis=1)

        in_line = shares @ (in_cell | np.roll(in_cell, 1, axis=1))
        self.densest: Scores = np.maximum.reduceat(in_line, firsts)
        last_cells = np.array([part.argmax() for part in np.split(in_line, firsts[1:])])
        self.focus = np.maximum(last_cells - 1, 0) * CELL_CHARS

        self.pairs = np.zeros(len(texts))
        for term, (left, right) in zip(terms, pairwise(places), strict=False):
            reach = left + len(term.needle) + PAIR_GAP_CHARS
            followed = left[np.searchsorted(right, reach, side="right") > np.searchsorted(right, left, side="right")]
            self.pairs[np.searchsorted(firsts, followed // CELL_CHARS, side="right") - 1] += 1 / (len(terms) - 1)


def _places(needle: str, text: str) -> NDArray[np.int64]:
    pattern = re.escape(needle) + ("(?![a-z])" if len(needle) < 3 and needle.isascii() else "")
    return np.array([match.start() for match in re.finditer(pattern, text)], np.int64)
