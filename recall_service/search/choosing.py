"""From a scored pool to the chunks that a reply holds."""

import math

import numpy as np

from recall_service.browse.notes import ALL_NOTES, superseding
from recall_service.search import ranking
from recall_service.search.asker import Asker
from recall_service.search.candidates import Pool, Scores
from recall_service.search.hits import CHOSEN_COLUMNS, Chosen
from recall_service.search.latest import latest_first
from recall_service.search.request import RecallRequest
from recall_service.search.signals import Signals
from recall_service.search.wording import is_acknowledgement
from recall_service.store.filters import all_of
from recall_service.store.memory import Memory

PROJECT_BONUS = 1.0
OWN_SESSION_PENALTY = 2.0
# A score of this many points is shown as 0.5, and is about where `weak` begins.
MIDDLE_SCORE, SCORE_SPREAD = 6, 3


def choose(request: RecallRequest, pool: Pool, signals: Signals, scores: Scores, asker: Asker) -> list[Chosen]:
    rows, own, timed = pool.rows, asker.perhaps_own(pool.rows), request.half_life_days > 0
    scores = scores + PROJECT_BONUS * (rows["project"].to_numpy() == asker.project) - OWN_SESSION_PENALTY * own
    scores += ranking.recency(rows["ts_ms"].to_numpy(), request.half_life_days)
    idle = signals.prose & (signals.word_share < 1 - 1e-6)
    idle[idle] = [is_acknowledgement(signals.texts[place]) for place in np.flatnonzero(idle)]
    scores[idle] -= np.ptp(scores) + 100
    scores = ranking.without_repeats(scores, signals.texts, rows["ts_ms"].to_pylist(), newer_first=timed)
    scores, overtaking = latest_first(scores, pool, signals) if timed else (scores, {})
    best = [place for place in np.argsort(-scores, kind="stable").tolist() if not idle[place]][: request.k]
    pairs = [(old, new) for old in best for new in overtaking.get(old, ()) if new in best]
    earlier, later = {old for old, _ in pairs}, {new for _, new in pairs}
    labels = rows.select(CHOSEN_COLUMNS).take(np.array(best, int)).to_pylist()
    return [
        Chosen(
            **row,
            score=round((1 + math.tanh((scores[place] - MIDDLE_SCORE) / SCORE_SPREAD / 2)) / 2, 4),
            focus=int(signals.focus[place]),
            earlier=place in earlier,
            current=place in later and place not in earlier,
            own_session=bool(own[place]),
        )
        for place, row in zip(best, labels, strict=True)
    ]


def with_superseding_notes(memory: Memory, chosen: list[Chosen], where: str | None) -> list[Chosen]:
    """A note takes the rank of what it supersedes, however it is worded. The newest goes first."""
    superseded = superseding(memory)
    if not any(pick.block_id in superseded for pick in chosen):
        return chosen
    notes = memory.heads([*CHOSEN_COLUMNS, "supersedes"], all_of(ALL_NOTES, "supersedes IS NOT NULL", where))
    oldest_first = notes.sort_by("ts_ms").to_pylist()
    placed: dict[int, Chosen] = {}
    for pick in chosen:
        line, replaced = [pick], {pick.block_id}
        for note in oldest_first:
            if note["block_id"] not in replaced and replaced.intersection(note["supersedes"].split()):
                replaced.add(note["block_id"])
                line.append(
                    pick._replace(**{name: note[name] for name in CHOSEN_COLUMNS}, focus=0, earlier=False, current=True)
                )
        for entry in reversed(line):
            kept, stale = placed.get(entry.chunk_id, entry), entry.block_id in superseded
            current = not stale and (kept.current or entry.current)
            placed[entry.chunk_id] = kept._replace(earlier=stale or (kept.earlier and not current), current=current)
    return list(placed.values())
