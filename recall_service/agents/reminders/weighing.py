"""Whether a prompt gets a reminder at all. Most get none, so that is settled by one search."""

import math
from collections.abc import Set
from typing import NamedTuple

from recall_service.agents.reminders.matches import Match, by_meaning, by_words
from recall_service.agents.reminders.said import turn_key
from recall_service.agents.reminders.subjects import Subject
from recall_service.search.recall import Recaller
from recall_service.search.words import read_query, term_shares
from recall_service.store.memory import Memory
from recall_service.store.terms import folded

# A reminder is given where the sum is above 0. `python -m benchmarks.fit_reminders` fits these.
WEIGHTS = {
    "meaning": {
        "constant": -7.72,
        "match": 4.24,
        "share_from_other_sessions": 2.53,
        "refers_to_the_past": 1.54,
        "telling_words": 1.43,
    },
    "words": {
        "constant": -6.39,
        "match": 0.35,
        "share_from_other_sessions": 3.08,
        "refers_to_the_past": 1.84,
        "telling_words": 1.72,
    },
}
FITTED_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
"""Another model's cosines lie on another scale, so there the words decide, as they do where there are no vectors."""
LEAST_MATCH = {"meaning": 0.4, "words": 0.3}
"""Below this the two are on different subjects, however new the session is."""
SURE_MATCH = {"meaning": 0.53, "words": 0.4}
"""A prompt that matches this well has named its subject, even in two words."""
TERSE_DISCOUNT, FOLLOW_UP_WORDS = 0.85, 4
"""The query of a terse follow-up is mostly the turn before, whose prompt has mostly had its chance already."""
LEADING_TURNS = 5
ENOUGH_WORDS, MANY_WORDS = 8, 12
LATE_SHARE = 0.4
"""What the other sessions' share usually falls to, for a session that is not indexed, as on a read-only host."""


class Weighing(NamedTuple):
    basis: str
    signals: dict[str, float]
    """Empty if no other session is on the subject."""
    matches: list[Match]

    @property
    def points(self) -> dict[str, float]:
        return {name: weight * self.signals[name] for name, weight in WEIGHTS[self.basis].items() if self.signals}

    @property
    def speaks(self) -> bool:
        return sum(self.points.values()) > 0


def weigh(recaller: Recaller, subject: Subject, said: Set[int]) -> Weighing:
    if not subject.query:
        return Weighing("words", {}, [])
    is_fitted = (model := recaller.memory.state.model) is not None and model.name == FITTED_MODEL
    closest = by_meaning(recaller, subject) if is_fitted else []
    basis, matches = ("meaning", closest) if closest else ("words", by_words(recaller, subject))
    in_view = subject.so_far.in_view
    # The agent can still see these turns of its own, or could be told those of others.
    rivals = [
        match
        for match in matches
        if (match.ts_ms in in_view if match.is_own(subject) else turn_key(*match.turn) not in said)
    ]
    others = [match for match in rivals if not match.is_own(subject)][:LEADING_TURNS]
    is_weighed_again = subject.is_terse and subject.was_heard
    best = (others[0].strength if closest else _share_of_words(recaller.memory, subject, others)) if others else 0
    if (best := best * (TERSE_DISCOUNT if is_weighed_again else 1)) < LEAST_MATCH[basis]:
        return Weighing(basis, {}, matches)
    words = FOLLOW_UP_WORDS if is_weighed_again else len(subject.stems)
    is_sure = best >= SURE_MATCH[basis] and words > 1 and not is_weighed_again
    signals = {
        "constant": 1,
        "match": best,
        "share_from_other_sessions": _share_from_others(subject, rivals[:LEADING_TURNS]),
        "refers_to_the_past": subject.refers_to_the_past,
        "telling_words": math.log1p(ENOUGH_WORDS if is_sure else min(words, ENOUGH_WORDS)),
    }
    return Weighing(basis, signals, matches)


def _share_of_words(memory: Memory, subject: Subject, matches: list[Match]) -> float:
    """That the best of these holds, weighted by rarity. A share of many words is less often chance."""
    chunks = memory.chunks()
    terms = read_query(chunks, subject.query, correct_typos=False).terms if chunks is not None else []
    texts = memory.having("chunk_id", [match.chunk_id for match in matches], ["text"])["text"].to_pylist()
    shares = list(zip((folded(term.needle) for term in terms), term_shares(terms).tolist(), strict=False))
    held = max((sum(share for needle, share in shares if needle in text) for text in map(folded, texts)), default=0)
    return float(min(1, held * math.sqrt(len(terms) / MANY_WORDS)))


def _share_from_others(subject: Subject, leading: list[Match]) -> float:
    """Where the session itself has the best turns on the subject, its agent is not short of anything."""
    if subject.so_far.prompts and not subject.so_far.is_indexed:
        return LATE_SHARE + (1 - LATE_SHARE) / math.sqrt(1 + subject.so_far.prompts)
    return sum(not match.is_own(subject) for match in leading) / len(leading)
