"""Whether anything good was found at all, and the cross-encoder's second opinion for those who ask for it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from recall_service.search.candidates import Pool, Scores
from recall_service.search.ranker import load_ranker
from recall_service.search.signals import Signals

if TYPE_CHECKING:
    from recall_service.models.reranker import Reranker

RERANKED = 12
PAIR_TOKENS = 320
OPINION_WEIGHT = 0.2
LEADERS = 4
SHOWN = 8
SMALL_VECTORS, LARGE_VECTORS, HUGE_VECTORS = 300, 5000, 50_000
ENOUGH_WORDS = 0.85
ENOUGH_WORDS_WITHOUT_MEANING = 0.6
ENOUGH_WORDS_IN_SCOPE = 0.3
ENOUGH_MEANING_IN_SCOPE = 0.3


def signs_of_an_answer(signals: Signals, scores: Scores, pool: Pool) -> dict[str, float]:
    best_first = np.argsort(-scores)
    odds, size = np.exp(scores[best_first] - scores.max()), np.log1p(min(pool.vectors, HUGE_VECTORS))
    is_large = np.interp(size, np.log([SMALL_VECTORS, LARGE_VECTORS]), [0, 1])
    return {
        "constant": 1,
        "best_score": scores.max(),
        "odds_shown": np.log(odds[:SHOWN].sum() / odds.sum()),
        "meaning": pool.closeness.max(),
        # Closeness is measured against the farthest window found, which is farther among fewer.
        "size": size,
        "words": signals.values["words_in_nearby_turns"][best_first[:LEADERS]].max(),
        # A word that a large memory has never met is a sign of another subject. A small one lacks most words.
        "unknown_words": float((1 - signals.known_words) * is_large),
    }


def is_weak(signals: Signals, scores: Scores, pool: Pool, *, scoped: bool = False) -> bool:
    """Fitted on questions that the memory answers, against questions about projects that it never saw.

    A file or a session that the caller names settles the subject, so `scoped` asks for less.
    """
    signs = signs_of_an_answer(signals, scores, pool)
    words = signs["words"]
    # Tightly packed vectors are all close, so a cosine counts by how far it is above the least.
    stands_out = np.ptp(pool.cosine[pool.cosine > 0]) if pool.cosine.any() else 0
    if scoped and (words >= ENOUGH_WORDS_IN_SCOPE or stands_out >= ENOUGH_MEANING_IN_SCOPE):
        return False
    if not pool.closeness.any():
        return bool(words < ENOUGH_WORDS_WITHOUT_MEANING)
    if signals.in_a_line[np.argsort(-scores)[:LEADERS]].max() >= ENOUGH_WORDS:
        return False
    return bool(sum(weight * signs[name] for name, weight in load_ranker().confidence.items()) < 0)


def reranked(reranker: "Reranker", query: str, texts: Sequence[str], scores: Scores, count: int) -> Scores:
    """The scores with the cross-encoder's blended in. Alone it ranks worse than they do."""
    leaders = np.argsort(-scores)[:count]
    opinions = reranker.score(query, [texts[place] for place in leaders], PAIR_TOKENS)
    blended = scores.copy()
    blended[leaders] += OPINION_WEIGHT * (opinions - opinions.min())
    return blended
