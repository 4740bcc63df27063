"""Which passages a prompt's reminder quotes: what holds now, the person's own rules and attempts that failed."""

import re
from collections import Counter
from collections.abc import Set

from recall_service.agents.reminders.matches import RULE, Match
from recall_service.agents.reminders.said import keys_of
from recall_service.agents.reminders.subjects import Subject
from recall_service.search.choosing import with_superseding_notes
from recall_service.search.hits import CHOSEN_COLUMNS, Chosen, as_hits
from recall_service.search.outlines import outlines_of
from recall_service.search.request import Hit
from recall_service.search.wording import CHANGE, CORRECTION, ONE_POINT_CHARS, REASON
from recall_service.store.memory import Memory

SHORTLIST = 12
PASSAGES = 3
PER_SESSION = 2
# A passage is worth its cosine, and up to this much more for its words.
WORDS_WEIGHT = 0.25
PREFERENCE, LATEST_BONUS = 0.05, 0.1
MARGIN = 0.2
"""A passage that is worth this much less than another is on another subject."""
# One short sentence on what the agent will do next.
_ANNOUNCEMENT = re.compile(r"(?:(?:now|next|first),? )?(?:let me|let['’]s|i['’]ll) (?:(?![.:!?]\s).){1,160}[.:]?")
_FAILED_ATTEMPT = re.compile(
    r"did(?: not|n['’]t) (?:work|help)|reverted|rolled back|\b(?:we|i) tried|gave up|abandoned"
)


def best_passages(
    memory: Memory, subject: Subject, closest: list[Match], worded: list[Match], said: Set[int]
) -> list[Hit]:
    """Each session's best comes before any session's second."""
    shortlist = _shortlist(subject, closest, worded)
    standing, families = _standing(_read(memory, shortlist)), {one.session_id: one.family for one in shortlist}
    standing = with_superseding_notes(memory, standing, subject.filters.where())
    picks, met, counts = list[tuple[int, Chosen]](), set(said), Counter[str]()
    for row in standing:
        keys = keys_of(row.session_id, row.seq, row.text)
        if not row.earlier and met.isdisjoint(keys):
            picks.append((counts[family := families.get(row.session_id, row.session_id)], row))
            met |= keys
            counts[family] += 1
    chosen = [row for rank, row in sorted(picks, key=lambda pick: pick[0]) if rank < PER_SESSION]
    hits = as_hits(memory, chosen[: 2 * PASSAGES], 0)
    return [hit for hit in hits if hit.project == subject.filters.project and not hit.superseded_by][:PASSAGES]


def _shortlist(subject: Subject, closest: list[Match], worded: list[Match]) -> list[Match]:
    """Turns of other sessions, each with its worth. One that was said already still overtakes what came before it."""
    closest, worded = ([one for one in found if not one.is_own(subject)] for found in (closest, worded))
    cosines, scores = ({one.turn: one.strength for one in found} for found in (closest, worded))
    least, most = min(cosines.values(), default=0), max(scores.values(), default=1)
    weight = WORDS_WEIGHT if closest else 2 * MARGIN
    worths = [
        one._replace(strength=cosines.get(turn, least) + weight * scores.get(turn, 0) / most)
        for turn, one in {one.turn: one for one in (*worded, *closest)}.items()
    ]
    return sorted(worths, key=lambda one: one[:2], reverse=True)[:SHORTLIST]


def _read(memory: Memory, shortlist: list[Match]) -> list[Chosen]:
    """Where the person answered a short reply by correcting it, the correction takes its place."""
    if not shortlist or (chunks := memory.chunks()) is None:
        return []
    replies = [one for one in shortlist if one.role == "assistant" and one.block_chars <= ONE_POINT_CHARS]
    outlines = outlines_of(memory).of(memory.rows(chunks), {one.session_id for one in replies})
    answers = {
        one.chunk_id: answer
        for one in replies
        if one.session_id in outlines and (answer := outlines[one.session_id].next_prompt(one.chunk_id))
    }
    wanted = {*(one.chunk_id for one in shortlist), *answers.values()}
    rows = {row["chunk_id"]: row for row in memory.having("chunk_id", wanted, CHOSEN_COLUMNS).to_pylist()}
    read = []
    for one in (one for one in shortlist if one.chunk_id in rows):
        answer = rows.get(answers.get(one.chunk_id))
        labels = answer if answer and CORRECTION.match(answer["text"].lower()) else rows[one.chunk_id]
        row = Chosen(**labels, score=one.strength, focus=0)
        if _is_rule(row) or _FAILED_ATTEMPT.search(row.text.lower()):
            read.append(row._replace(score=row.score + PREFERENCE))
        elif _tells_of_change(row) or (one.tells and not _only_announces(row)):
            read.append(row)
    return read


def _standing(rows: list[Chosen]) -> list[Chosen]:
    """Those on the leading subject that nothing later has overtaken, the best first."""
    least = max((row.score for row in rows), default=0) - MARGIN
    oldest_first = sorted((row for row in rows if row.score > least), key=lambda row: (row.ts_ms, row.seq))
    standing = [
        row._replace(score=row.score + LATEST_BONUS * place / len(oldest_first))
        for place, row in enumerate(oldest_first, 1)
        if not any(_overtakes(later, row) for later in oldest_first[place:])
    ]
    return sorted(standing, key=lambda row: -row.score)


def _overtakes(later: Chosen, row: Chosen) -> bool:
    """A long passage of another session says much that still holds, and only the person can lift their own rule."""
    is_in_reach = later.session_id == row.session_id or len(row.text) <= ONE_POINT_CHARS
    return is_in_reach and _tells_of_change(later) and not (later.role == "assistant" and _is_rule(row))


def _tells_of_change(row: Chosen) -> bool:
    return bool(CHANGE.search(text := row.text.lower()) or CORRECTION.match(text))


def _only_announces(row: Chosen) -> bool:
    text = row.text.strip().lower()
    return row.role == "assistant" and bool(_ANNOUNCEMENT.fullmatch(text)) and not REASON.search(text)


def _is_rule(row: Chosen) -> bool:
    opening = row.text[:ONE_POINT_CHARS].lower()
    return row.role != "assistant" and bool(RULE.search(opening) or CORRECTION.match(opening))
