"""Whether anything good was found at all, and the cross-encoder's second opinion for those who ask for it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from recall_service.search.candidates import Scores
from recall_service.search.signals import Signals

if TYPE_CHECKING:
    from recall_service.models.reranker import Reranker

RERANKED = 12
PAIR_TOKENS = 320
OPINION_WEIGHT = 0.2
LEADERS = 4
# By the number of vectors. Closeness is measured against the farthest window found, which is farther among fewer.
ENOUGH_EVIDENCE = {5: 7.0, 30: 9.2, 300: 9.2, 10_000: 7.8, 300_000: 7.0}
ENOUGH_WORDS = 0.85
ENOUGH_WORDS_WITHOUT_MEANING = 0.6


def is_weak(signals: Signals, scores: Scores, vectors: int) -> bool:
    """Fitted on questions that the memory answers, against questions about projects that it never saw."""
    leaders = np.argsort(-scores)[:LEADERS]
    words = signals.values["words_in_nearby_turns"][leaders].max()
    meaning = signals.values["meaning"].max()
    if not meaning:
        return bool(words < ENOUGH_WORDS_WITHOUT_MEANING)
    evidence = 0.3 * scores.max() + 3 * words + 12 * meaning
    enough = np.interp(np.log1p(vectors), np.log1p([*ENOUGH_EVIDENCE]), [*ENOUGH_EVIDENCE.values()])
    return bool(evidence < enough and signals.in_a_line[leaders].max() < ENOUGH_WORDS)


def reranked(reranker: "Reranker", query: str, texts: Sequence[str], scores: Scores, count: int) -> Scores:
    """The scores with the cross-encoder's blended in. Alone it ranks worse than they do."""
    leaders = np.argsort(-scores)[:count]
    opinions = reranker.score(query, [texts[place] for place in leaders], PAIR_TOKENS)
    blended = scores.copy()
    blended[leaders] += OPINION_WEIGHT * (opinions - opinions.min())
    return blended
