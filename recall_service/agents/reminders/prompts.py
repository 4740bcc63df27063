"""The reminder with a prompt: passages from the project's other sessions, if they are likely to help."""

from collections.abc import Set

from recall_service.agents.reminders.excerpts import MARKER_CHARS, fitted
from recall_service.agents.reminders.matches import by_meaning, by_words
from recall_service.agents.reminders.passages import best_passages
from recall_service.agents.reminders.payloads import typed
from recall_service.agents.reminders.said import NAMED_CHARS, Reminder, keys_of
from recall_service.agents.reminders.subjects import Subject, read_subject
from recall_service.agents.reminders.weighing import Weighing, weigh
from recall_service.browse.replies import Quoted, get_call, short_id
from recall_service.search.recall import Recaller
from recall_service.search.request import Hit
from recall_service.text import byline, counted, one_line, quote

PROMPT_CHARS = 1500
HEADING_CHARS = 80
_SPEAKERS = {"user": "User", "assistant": "Agent"}


class Explanation(Quoted, frozen=True, kw_only=True):
    project: str
    speaks: bool
    reason: str
    points: dict[str, float]
    text: str
    """The reminder, or what it would have been."""


def with_prompt(recaller: Recaller, project: str, session: str, prompt: str, said: Set[int]) -> Reminder | None:
    subject = read_subject(recaller.memory, project, session, prompt)
    weighing = weigh(recaller, subject, said)
    return passages_reminder(recaller, subject, weighing, said) if weighing.speaks else None


def explain_prompt(recaller: Recaller, project: str, prompt: str) -> Explanation:
    """As the first prompt of a new session. Nothing is recorded."""
    subject = read_subject(recaller.memory, project, "", typed(prompt.encode(errors="replace").decode()))
    weighing = weigh(recaller, subject, set())
    reminder = passages_reminder(recaller, subject, weighing, set()) if weighing.signals else None
    if not subject.query:
        reason = "It is a chore or an assent, and names no subject."
    elif reminder is None:
        reason = f"Judged by {weighing.basis}, no passage of this project is on its subject."
    else:
        reason = f"Judged by {weighing.basis}, it gets {sum(weighing.points.values()):+.2f} points, and needs over 0."
    return Explanation(
        project=project,
        speaks=weighing.speaks and reminder is not None,
        reason=reason,
        points={name: round(value, 2) for name, value in weighing.points.items()},
        text=reminder.text if reminder else "",
    )


def passages_reminder(recaller: Recaller, subject: Subject, weighing: Weighing, said: Set[int]) -> Reminder | None:
    closest = weighing.matches if weighing.basis == "meaning" else by_meaning(recaller, subject)
    worded = weighing.matches if weighing.basis == "words" else by_words(recaller, subject)
    if not (hits := best_passages(recaller.memory, subject, closest, worded, said)):
        return None
    room = PROMPT_CHARS - MARKER_CHARS
    entries = [(_heading(hit), _from_focus(hit.text, subject.stems, room // len(hits) - HEADING_CHARS)) for hit in hits]
    keys = frozenset().union(*(keys_of(hit.session_id, hit.seq, hit.text) for hit in hits))
    text, sessions = quote("\n".join(fitted(entries, room))), tuple(hit.session_id for hit in hits)
    return Reminder(text, counted(len(hits), "earlier passage"), keys, sessions)


def _heading(hit: Hit) -> str:
    reading = get_call(one_line(short_id(hit.session_id, NAMED_CHARS)), hit.seq, hit.seq).line()
    return f"{_SPEAKERS.get(hit.role, 'Note')}{byline(hit.author)}, {hit.age} ({reading}):"


def _from_focus(text: str, stems: Set[str], chars: int) -> str:
    """The passage from its start, unless clearly more of the prompt's words lie further in."""
    starts, lowered = range(0, max(len(text) - chars // 2, 1), chars // 4), text.lower()
    start = max(starts, key=lambda at: sum(stem in lowered[at : at + chars * 2 // 3] for stem in stems) + (not at))
    return f"… {text[start:].split(maxsplit=1)[-1]}" if start and text[start:].strip() else text
