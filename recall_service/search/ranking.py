"""From signals to an order: a weighted sum, a bounded bonus for being recent, and the rules for near repeats."""

from collections.abc import Sequence

import numpy as np

from recall_service.search.candidates import Scores
from recall_service.search.signals import Signals
from recall_service.times import DAY_MS

# A score is a log of odds: one point more makes a passage e times as likely to be the answer.
# `python -m benchmarks.fit_ranking` fits these, and docs/ranking.md says on what.
WEIGHTS = {
    "words": 2.7,
    "words_against_best": 1.1,
    "every_word": 1.6,
    "words_in_a_line_of_tool": 1.8,
    "words_side_by_side": 2.2,
    "words_in_nearby_turns": 5.0,
    "words_in_turn_before": 1.5,
    "meaning": 1.6,
    "meaning_against_best": 2.6,
    "meaning_of_prompt": 1.1,
    "meaning_in_session": 1.5,
    "reason_for_why": 1.8,
    "output_for_what": 2.0,
    "at_named_time": 3.2,
    "length_of_prose": 1.7,
    "length_of_tool": -0.9,
    "part_of_long_prose": -1.0,
    "ends_in_question": -1.1,
    "tool": -2.7,
    "tool_call": -1.8,
    "thinking": -1.3,
    "user": -0.8,
}
RECENT_BONUS = 0.2
NEARLY_THE_SAME = 0.6
"""The share of their words that two passages have in common."""
CLEARLY_BETTER = 1.5
A_REPEAT = 0.8
REPEAT_PENALTY = 3.0
COMPARED = 24


def score(signals: Signals, ts_ms: Sequence[int], half_life_days: float) -> Scores:
    scores: Scores = np.sum([weight * signals.values[name] for name, weight in WEIGHTS.items()], axis=0)
    if half_life_days:
        days_before_newest = (max(ts_ms) - np.array(ts_ms)) / DAY_MS
        scores += RECENT_BONUS * 0.5 ** (days_before_newest / half_life_days)
    return scores


def order(scores: Scores, texts: Sequence[str], ts_ms: Sequence[int], *, newer_first: bool) -> list[tuple[int, float]]:
    """Places in the pool with their final scores, best first."""
    ranked = np.argsort(-scores, kind="stable").tolist()
    final = dict(enumerate(scores.tolist()))
    leaders = ranked[:COMPARED]
    words = {place: set(texts[place].lower().split()) for place in leaders}

    def likeness(one: int, other: int) -> float:
        shared = len(words[one] & words[other])
        return shared / max(1, len(words[one]) + len(words[other]) - shared)

    for at in range(len(leaders)):
        for later in range(at + 1, len(leaders)):
            first, second = leaders[at], leaders[later]
            close = newer_first and final[first] - final[second] < CLEARLY_BETTER
            if close and ts_ms[second] > ts_ms[first] and likeness(first, second) >= NEARLY_THE_SAME:
                leaders[at], leaders[later] = second, first
                final[first], final[second] = final[second], final[first]
    for at, place in enumerate(leaders):
        final[place] -= REPEAT_PENALTY * sum(likeness(place, above) >= A_REPEAT for above in leaders[:at])
    return sorted(((place, final[place]) for place in leaders + ranked[COMPARED:]), key=lambda pair: -pair[1])
