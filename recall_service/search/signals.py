"""What is known about each pooled chunk, as numbers that the ranking weighs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recall_service.search.candidates import Pool, Scores
from recall_service.search.matches import Matches, as_typed
from recall_service.search.periods import nearness_to_named_time
from recall_service.search.wording import NARRATION, REASON, Asking, read_asking
from recall_service.search.words import Term
from recall_service.store.schema import NOTE, PROSE_TYPES, TITLE
from recall_service.store.terms import folded

CONTEXT_TURNS, LEAD_UP_TURNS, SEQUEL_TURNS = 15, 8, 4
SHORT_CHARS, NARRATION_CHARS, FULL_CHARS = 200, 400, 400
MATCH_SHARPNESS = 3
_MAY_HAVE_ACCENTS = r"[\x{00c0}-\x{1fff}\x{3040}-\x{d7ff}]"
Flags = NDArray[np.bool_]
Values = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Signals:
    values: dict[str, Scores]
    asking: Asking
    texts: list[str]
    """In lower case, and without accents."""
    prose: Flags
    statement: Flags
    """Short, and neither a question nor an agent saying what it will do next."""
    word_share: Scores
    """The share of the query's words, weighted by rarity, that each chunk holds."""
    in_a_line: Scores
    """The share that one line of it holds."""
    focus: NDArray[np.int64]
    """Where in each chunk the query's words lie thickest."""
    known_words: float
    """The share of the query's words that occur anywhere in the memory."""


def read_signals(query: str, terms: list[Term], pool: Pool) -> Signals:
    chunks = _Chunks(query, terms, pool)
    values = chunks.words() | chunks.meaning() | chunks.context() | chunks.outcomes() | chunks.kind() | chunks.form()
    values |= {name: np.full(len(pool.rows), value) for name, value in chunks.overall().items()}
    numbers: dict[str, Scores] = {name: value.astype(np.float64) for name, value in values.items()}
    known = sum(term.ceiling > 0 for term in terms) / len(terms) if terms else 1.0
    found = chunks.found
    return Signals(
        numbers,
        chunks.asking,
        chunks.texts,
        chunks.prose,
        chunks.statement,
        found.share,
        found.in_a_line,
        found.focus,
        known,
    )


class _Chunks:
    """A square array relates each chunk, in its row, to every other."""

    def __init__(self, query: str, terms: list[Term], pool: Pool) -> None:
        self.query, self.pool, self.rows, self.asking = query, pool, pool.rows, read_asking(query)
        rows = pool.rows
        accented = pc.match_substring_regex(rows["text"], _MAY_HAVE_ACCENTS).to_pylist()
        self.texts = texts = [
            folded(text) if slow else text.lower()
            for text, slow in zip(rows["text"].to_pylist(), accented, strict=True)
        ]
        self.chars, self.block_chars = np.array([len(text) for text in texts]), rows["block_chars"].to_numpy()
        self.kinds, self.roles = rows["block_type"].to_numpy(), rows["role"].to_numpy()
        self.prose, self.user = np.isin(self.kinds, PROSE_TYPES), self.roles == "user"
        self.reply, self.tool = self.prose & ~self.user, ~self.prose & (self.kinds != TITLE)
        self.asks = self.prose & np.array([text.rstrip().endswith("?") for text in texts])
        self.narrates = self.prose & (self.roles == "assistant") & (self.chars < NARRATION_CHARS)
        self.narrates[self.narrates] = [bool(NARRATION.search(texts[at])) for at in np.flatnonzero(self.narrates)]
        self.statement = self.prose & ~self.asks & ~self.narrates & (self.block_chars < SHORT_CHARS)
        self.length = self.prose * np.log(np.clip(self.chars, 20, FULL_CHARS) / FULL_CHARS)

        self.found = Matches(terms, texts)
        self.bm25 = pool.bm25 * self.found.weights.max() / (max((term.ceiling for term in terms), default=0) or 1)
        self.best_words, self.closest = _against_best(self.bm25), _against_best(pool.closeness)
        roughly = MATCH_SHARPNESS * (self.best_words**2 + self.closest + self.found.share)
        self.match = np.exp(roughly - roughly.max())
        self.echo = self.found.side_by_side * self.found.share

        self.together = same(rows["session_id"]) & ~np.eye(len(texts), dtype=bool)
        seq = rows["seq"].to_numpy()
        self.turns_after = np.subtract.outer(seq, seq).astype(np.float32)
        self.follows = self.together & (self.turns_after > 0)
        prompts, replies = pool.progress.T
        self.in_exchange = self.together & (prompts[:, None] == prompts)
        self.next_reply = self.together & (np.subtract.outer(replies, replies) == 1) & ~self.reply
        self.next_reply &= (self.reply & (self.kinds == "text"))[:, None]

    def words(self) -> Values:
        found, (typed, names) = self.found, as_typed(self.query, self.texts)
        return {
            "words": self.bm25,
            "words_against_best": self.best_words**2,
            "not_found_by_words": self.bm25 == 0,
            "every_word": found.held.all(axis=0),
            "words_rare_in_pool": found.rare_in_pool(),
            "words_as_typed": typed,
            "names_as_typed": names,
            "words_side_by_side": found.side_by_side,
            "words_in_a_line_of_tool": found.in_a_line * self.tool,
            "words_in_opening": found.in_opening * self.prose,
        }

    def meaning(self) -> Values:
        ranks = np.searchsorted(np.sort(-self.closest), -self.closest)
        in_session = _best(self.together, self.closest)
        return {
            "meaning": self.pool.closeness,
            "meaning_against_best": np.sqrt(self.closest),
            "meaning_rank": (self.closest > 0) / np.log2(2 + ranks),
            "meaning_and_words": self.closest * self.best_words,
            "meaning_without_words": self.closest * (1 - self.found.share.max()),
            "meaning_in_session": in_session,
            "meaning_of_lone_statement": self.statement * np.maximum(self.closest - in_session, 0),
        }

    def context(self) -> Values:
        found = self.found
        nearness = self.together * self._fading(CONTEXT_TURNS) + np.eye(len(self.texts), dtype=np.float32)
        held_nearby = np.array([nearness[:, held].max(axis=1, initial=0) for held in found.held])
        own_call = same(self.rows["tool_use_id"]) & self.together & (self.kinds == "tool_use")
        return {
            "words_in_nearby_turns": found.weights @ held_nearby,
            "words_in_turn_before": _best(self.follows & (self.turns_after == 1), self.bm25**2),
            "words_only_in_call": found.weights @ ((found.held.astype(np.float32) @ own_call.T > 0) & ~found.held),
            "meaning_of_earlier_prompt": _best(nearness * self.follows, self.user * self.closest),
            "meaning_of_own_prompt": self.reply * _best(self.in_exchange, self.user * self.closest),
            "match_before": _best(self.follows * self._fading(LEAD_UP_TURNS), self.match),
            "match_in_exchange": _best(self.in_exchange, self.match),
            "match_in_title": _best(self.together, (self.kinds == TITLE) * np.maximum(self.closest, self.best_words)),
        }

    def outcomes(self) -> Values:
        """A query that quotes an error or a request wants what came of it, and not its own words back."""
        sequel = self.reply[:, None] * self.follows * self._fading(SEQUEL_TURNS)
        failed, asking = self.rows["failed"].fill_null(False).to_numpy(), self.asking
        return {
            "echo_of_error": asking.trouble * ~self.reply * self.echo,
            "reply_to_failure": _best(sequel, failed * self.found.in_a_line),
            "reply_after_echo": asking.quotes * _best(sequel, ~self.reply * self.echo),
            "reply_to_echo": _best(self.next_reply, self.echo),
            "reply_to_error": asking.trouble * _best(self.next_reply, self.match),
        }

    def kind(self) -> Values:
        """What suits the kind of question."""
        asking = self.asking
        return {
            "reason_for_why": self.found.beside(REASON, self.texts, self.prose & asking.why),
            "person_for_why": self.user * asking.why,
            "person_for_wish": self.user * asking.wish,
            "output_for_fact": self.tool * asking.fact,
            "output_for_detail": self.tool * asking.detail,
            "at_named_time": nearness_to_named_time(self.query, self.rows["ts_ms"].to_pylist()),
        }

    def form(self) -> Values:
        return {
            "length_of_prose": self.length,
            "length_of_close_prose": self.length * self.closest,
            "long_prose": self.prose * np.log(np.clip(self.chars, FULL_CHARS, 1500) / FULL_CHARS),
            "part_of_long_prose": self.prose * np.log(np.clip(self.block_chars, 1000, 20_000) / 1000),
            "start_of_prose": self.prose & (self.rows["start"].to_numpy() == 0),
            "length_of_tool": self.tool * np.log(np.clip(self.chars, 30, 1000) / 1000),
            "ends_in_question": self.asks,
            "person_asks": self.user & np.array(["?" in text for text in self.texts]),
            "narration": self.narrates,
            "statement": self.statement,
            "tool": self.tool,
            "tool_call": self.kinds == "tool_use",
            "thinking": self.kinds == "thinking",
            "title": self.kinds == TITLE,
            "user": self.user,
            "note": self.roles == NOTE,
        }

    def overall(self) -> dict[str, float]:
        """The same for every chunk, so only the trees can use them."""
        asking = self.asking
        return {
            "best_meaning": self.pool.closeness.max(),
            "best_share_in_prose": (self.found.share * self.prose).max(),
            "usual_length": self.length.sum() / max(1, self.prose.sum()),
            "query_words": np.log(len(self.found.weights)),
            "query_is_question": asking.is_question,
            "query_asks_why": asking.why,
        }

    def _fading(self, turns: int) -> Scores:
        fading: Scores = np.exp(-np.abs(self.turns_after) / turns)
        return fading


def _against_best(values: Scores) -> Scores:
    return values / (values.max() or 1)


def _best(related: NDArray[Any], values: Scores) -> Scores:
    """For each chunk, the best value among the others, as far as they are related to it."""
    some = np.flatnonzero(values)
    best: Scores = (related[:, some] * values[some]).max(axis=1, initial=0)
    return best


def same(labels: pa.ChunkedArray) -> Flags:
    numbers = pc.index_in(labels, pc.unique(labels).drop_null()).to_numpy()
    same: Flags = numbers[:, None] == numbers
    return same
