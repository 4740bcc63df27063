"""Whether a prompt gets a reminder at all. Most get none, so that is settled by the cheapest search that can."""

import math
from collections.abc import Set
from typing import NamedTuple

from recall_service.agents.reminders.passages import MIN_CHARS, candidates, tells
from recall_service.agents.reminders.said import turn_key
from recall_service.agents.reminders.subjects import Subject
from recall_service.search.hits import Chosen
from recall_service.search.recall import Recaller

# A reminder is given where the sum is above 0. `python -m benchmarks.fit_reminders` fits these.
WEIGHTS = {
    "meaning": {"constant": -3.24, "match": 7.68, "match_in_view": -1.65, "prompts_before": -0.33},
    "words": {"constant": -1.1, "match": 2.6, "match_in_view": -2.41, "prompts_before": -0.3, "words": 0.59},
}
FITTED_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
"""Another model's cosines lie on another scale, so there the words decide, as they do where there are no vectors."""
LEAST_MATCH = {"meaning": 0.4, "words": 0.3}
"""Below this the two are on different subjects, however new the session is."""
USUAL_MATCH_IN_VIEW = 0.45
"""For a session that is not indexed, as on a read-only host."""
TERSE_DISCOUNT = 0.85
"""The query of a terse follow-up is mostly the turn before, which matches more than the follow-up asks."""
NEAREST_WINDOWS = 80


class Match(NamedTuple):
    session_id: str
    seq: int
    ts_ms: int
    strength: float
    """A cosine, or the share of the prompt's words."""


class Weighing(NamedTuple):
    basis: str
    signals: dict[str, float]
    """Empty if no other session is on the subject."""
    found: list[Chosen] | None = None
    """The candidates, if they had to be searched for already."""

    @property
    def points(self) -> dict[str, float]:
        return {name: weight * self.signals[name] for name, weight in WEIGHTS[self.basis].items() if self.signals}

    @property
    def speaks(self) -> bool:
        return sum(self.points.values()) > 0


def weigh(recaller: Recaller, subject: Subject, said: Set[int]) -> Weighing:
    if not subject.query:
        return Weighing("words", {}, [])
    if matches := _by_meaning(recaller, subject):
        return Weighing("meaning", _signals(subject, matches, said, LEAST_MATCH["meaning"]))
    found = candidates(recaller, subject)
    matches = [Match(row.session_id, row.seq, row.ts_ms, row.word_share) for row in found]
    return Weighing("words", _signals(subject, matches, said, LEAST_MATCH["words"]), found)


def _by_meaning(recaller: Recaller, subject: Subject) -> list[Match]:
    if (model := recaller.memory.state.model) is None or model.name != FITTED_MODEL:
        return []
    windows = recaller.nearest(subject.query, subject.filters.where()).windows.sort_by("_distance")[:NEAREST_WINDOWS]
    closest_last = zip(windows["chunk_id"].to_pylist()[::-1], windows["_distance"].to_pylist()[::-1], strict=True)
    distances = dict(closest_last)
    columns = ["chunk_id", "session_id", "seq", "ts_ms", "role", "block_chars"]
    return [
        Match(row["session_id"], row["seq"], row["ts_ms"], 1 - distances[row["chunk_id"]])
        for row in recaller.memory.having("chunk_id", distances, columns).to_pylist()
        # A short prompt may be the person's rule, and no chore is close to a prompt that names a subject.
        if tells(row["role"], row["block_chars"]) or (row["block_chars"] >= MIN_CHARS and not subject.is_terse)
    ]


def _signals(subject: Subject, matches: list[Match], said: Set[int], least: float) -> dict[str, float]:
    """What the session itself has said on the subject is in its agent's view, and makes another's less needed."""
    others = (match for match in matches if match.session_id != subject.session)
    best = max((match.strength for match in others if turn_key(match.session_id, match.seq) not in said), default=0)
    if (best := best * (TERSE_DISCOUNT if subject.is_terse else 1)) < least:
        return {}
    so_far = subject.so_far.result()
    own = (match for match in matches if match.session_id == subject.session and match.ts_ms in so_far.in_view)
    is_unknown = so_far.prompts > 0 and not so_far.in_view and not subject.is_terse
    return {
        "constant": 1,
        "match": best,
        "match_in_view": max((match.strength for match in own), default=USUAL_MATCH_IN_VIEW * is_unknown),
        "prompts_before": math.log1p(so_far.prompts),
        "words": math.log1p(best * subject.words),
    }
