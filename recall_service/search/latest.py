"""The latest word first: what follows the best matches in their project gains on them, and a change gains most."""

import numpy as np

from recall_service.search.candidates import Pool, Scores
from recall_service.search.ranking import JUST_APART
from recall_service.search.signals import Flags, Signals, same
from recall_service.search.wording import CHANGE, CORRECTION, ONE_POINT_CHARS
from recall_service.store.projects import NO_PROJECT
from recall_service.store.schema import NOTE

LEADERS = 3
# How far below the leader a passage may lie: in its session, or anywhere in its project if it tells of a change.
NEAR_POINTS, CHANGE_POINTS = 3.0, 9.0
ALIKE, HALF_ALIKE = 0.7, 0.5
"""On the same subject: this share of the leader's match by words, or the lesser one by words and by meaning."""
LATER_BONUS, CHANGE_BONUS = 1.0, 2.0
FEW_PASSAGES = 8
"""Where so few speak of a subject, a change is the news. In a long piece of work nearly every reply tells of one."""
PERSONS_ROLES = ("user", NOTE)


def latest_first(scores: Scores, pool: Pool, signals: Signals) -> tuple[Scores, dict[int, list[int]]]:
    """The new scores, and for each passage the places of the later ones that may have overtaken it."""
    if not signals.prose.any():
        return scores, {}
    corrections, subject = _corrections(scores, pool, signals), _Subject(scores, pool, signals)
    scores = subject.as_it_stands() if signals.asking.present else scores.copy()
    overtaking = subject.overtaking(scores)
    for corrected, correction in corrections:
        overtaking.setdefault(corrected, []).append(correction)
        if not signals.asking.past and scores[correction] < scores[corrected]:
            scores[correction], scores[corrected] = scores[corrected], scores[corrected] - JUST_APART
    return scores, overtaking


class _Subject:
    """The best prose, and how the other passages stand to it."""

    def __init__(self, scores: Scores, pool: Pool, signals: Signals) -> None:
        self._scores, self._pool, self._signals, self._follows = scores, pool, signals, _follows(pool)
        self._leader = leader = int(np.argmax(np.where(signals.prose, scores, -np.inf)))
        self._behind = np.where(signals.prose, scores[leader] - scores, np.inf)
        words, meaning = (values / (values[leader] or np.inf) for values in (signals.word_share, pool.closeness))
        self._likeness = np.minimum(1, ((words + meaning) / 2 if pool.closeness.any() else words) / ALIKE)
        alike = (words >= ALIKE) | (np.minimum(words, meaning) >= HALF_ALIKE) | ((meaning >= ALIKE) & (not words.any()))
        self._alike = alike & (self._behind < CHANGE_POINTS)
        self._changes = self._tell_of_change(self._alike & self._follows[:, leader])

    def as_it_stands(self) -> Scores:
        scores, leader = self._scores.copy(), self._leader
        if self._changes.any() and self._alike.sum() <= FEW_PASSAGES:
            # The passage that a question echoes is often the stale one, however far it leads.
            last = np.argmax(self._changes * (1 + self._follows.sum(axis=1)))
            scores[last], scores[leader] = scores[leader], scores[leader] - JUST_APART
            return scores
        # A passage gains by the share of the odds that lies with earlier ones.
        odds = np.exp(-self._behind)
        gain = (self._behind < CHANGE_POINTS) * self._likeness * (self._follows @ odds) / odds.sum()
        by_person = np.isin(self._pool.rows["role"].to_numpy(), PERSONS_ROLES)
        if self._signals.asking.wish and by_person[leader]:
            gain *= by_person  # What an agent did later does not change what the person wants.
        may_matter = gain * (LATER_BONUS + CHANGE_BONUS) > np.maximum(self._behind - NEAR_POINTS, 0)
        scores += gain * (LATER_BONUS + CHANGE_BONUS * self._tell_of_change(may_matter))
        return scores

    def overtaking(self, scores: Scores) -> dict[int, list[int]]:
        sessions = self._pool.rows["session_id"].to_numpy()
        belongs = self._changes | ((sessions == sessions[self._leader]) & (self._behind < NEAR_POINTS))
        overtakes = self._follows & (self._changes[:, None] | (self._alike[:, None] & (scores[:, None] > scores)))
        return {place: np.flatnonzero(overtakes[:, place]).tolist() for place in np.flatnonzero(belongs).tolist()}

    def _tell_of_change(self, among: Flags) -> Flags:
        told = among.copy()
        told[among] = [bool(CHANGE.search(self._signals.texts[place])) for place in np.flatnonzero(among)]
        return told


def _follows(pool: Pool) -> Flags:
    """Whether the chunk of each row is from a later turn than that of each column, in its session or its project."""
    ts_ms, seq = pool.rows["ts_ms"].to_numpy(), pool.rows["seq"].to_numpy()
    in_session, in_project = same(pool.rows["session_id"]), same(pool.rows["project"])
    in_project &= pool.rows["project"].to_numpy() != NO_PROJECT
    follows: Flags = np.where(in_session, seq[:, None] > seq, in_project & (ts_ms[:, None] > ts_ms))
    return follows


def _corrections(scores: Scores, pool: Pool, signals: Signals) -> list[tuple[int, int]]:
    """Leading replies that the person answered with a correction, each with the place of that."""
    places = {chunk_id: place for place, chunk_id in enumerate(pool.rows["chunk_id"].to_pylist())}
    found = []
    for reply in np.argsort(-scores)[:LEADERS].tolist():
        answer = places.get(pool.next_prompt[reply])
        if answer is None or not CORRECTION.match(signals.texts[answer]):
            continue
        shares_words = signals.word_share[answer] >= signals.word_share[reply] / 2 > 0
        if shares_words or pool.rows["block_chars"][reply].as_py() <= ONE_POINT_CHARS:
            found.append((reply, answer))
    return found
