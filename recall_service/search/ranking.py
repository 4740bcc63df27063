"""What is added to the ranker's points: a bounded bonus for being recent, and the rules for near repeats."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from recall_service.search.candidates import Scores
from recall_service.times import DAY_MS

RECENT_BONUS = 0.2
NEARLY_THE_SAME = 0.6
"""The share of their words that two passages have in common."""
CLEARLY_BETTER = 1.5
A_REPEAT = 0.8
REPEAT_PENALTY = 3.0
COMPARED = 16
JUST_APART = 1e-3


def recency(ts_ms: NDArray[np.int64], half_life_days: float) -> Scores:
    if not half_life_days:
        return np.zeros(len(ts_ms))
    bonus: Scores = RECENT_BONUS * 0.5 ** ((ts_ms.max() - ts_ms) / DAY_MS / half_life_days)
    return bonus


def without_repeats(scores: Scores, texts: Sequence[str], ts_ms: Sequence[int], *, newer_first: bool) -> Scores:
    """Of two near twins the newer takes the better score, and a repeat of a better passage loses points."""
    final = scores.copy()
    leaders = np.argsort(-scores, kind="stable")[:COMPARED].tolist()
    words = {place: set(texts[place].split()) for place in leaders}
    twins: dict[tuple[int, int], float] = {}
    for one, other in combinations(leaders, 2):
        fewer, more = sorted((len(words[one]), len(words[other])))
        if fewer >= NEARLY_THE_SAME * more:
            shared = len(words[one] & words[other])
            twins[one, other] = twins[other, one] = shared / max(1, fewer + more - shared)
    for at, later in combinations(range(len(leaders)), 2) if newer_first else ():
        first, second = leaders[at], leaders[later]
        are_twins = twins.get((first, second), 0) >= NEARLY_THE_SAME
        if are_twins and ts_ms[second] > ts_ms[first] and final[first] - final[second] < CLEARLY_BETTER:
            leaders[at], leaders[later] = second, first
            final[[first, second]] = final[[second, first]]
    for pair in combinations(leaders, 2):
        if twins.get(pair, 0) >= A_REPEAT:
            final[pair[1]] -= REPEAT_PENALTY
    return final
