"""The words that say where a session stands: its goal, latest requests, corrections and last full answer."""

import re
from collections.abc import Sequence

import msgspec

from recall_service.store.derived.steps import Step
from recall_service.store.sessions import is_request

QUOTE_CHARS = 5000
LAST_REQUESTS = 3
MAX_CORRECTIONS = 4
CORRECTION_CHARS = 600
FULL_ANSWER_CHARS = 200
_CORRECTION = re.compile(
    r"^\W*(?:no|nope|wait|stop|actually|wrong)\b(?! (?:problem|worries|need))|\b(?:don['’]?t|do not|never|stop) (?!know"
    r"|think|see|understand|have|get|mind|care|work)\w|\b(?:instead|revert|undo|i said|i told you|i meant?|not what i"
    r"|rather than|always use)\b|\b(?:that|this)(?:['’]s| is) (?:wrong|not)"
)


class Quote(msgspec.Struct, frozen=True):
    seq: int
    text: str


class Standing(msgspec.Struct, frozen=True, kw_only=True):
    goal: Quote | None
    requests: list[Quote]
    corrections: list[Quote]
    answer: Quote | None
    afterwards: list[Quote]
    """What the agent said since: its last short answer, and its last remark amid work that it did not finish."""


def find_standing(steps: Sequence[Step]) -> Standing:
    requests = from_the_goal(steps)
    replies = [at for at, step in enumerate(steps) if step.kind == "reply"]
    # An answer hands the turn back. What is said between calls is not one.
    answers = [at for at in replies if at + 1 == len(steps) or steps[at + 1].kind == "request"]
    full = [at for at in answers if len(steps[at].block.text) >= FULL_ANSWER_CHARS]
    answer = next(iter(full[-1:] or answers[-1:] or replies[-1:]), None)
    corrections = [at for at in requests[1:-LAST_REQUESTS] if _corrects(steps[at], steps[at - 1])]

    def quoted(at: int) -> Quote:
        text, half = steps[at].block.text.strip(), QUOTE_CHARS // 2
        return Quote(steps[at].block.seq, text if len(text) <= QUOTE_CHARS else f"{text[:half]} … {text[-half:]}")

    return Standing(
        goal=quoted(requests[0]) if requests else None,
        requests=[quoted(at) for at in requests[1:][-LAST_REQUESTS:]],
        corrections=[quoted(at) for at in corrections[-MAX_CORRECTIONS:]],
        answer=None if answer is None else quoted(answer),
        afterwards=[quoted(at) for at in sorted({*answers[-1:], *replies[-1:]}) if at != answer],
    )


def from_the_goal(steps: Sequence[Step]) -> list[int]:
    """The requests. A bare command such as `/init` is the goal only where nothing was asked in words."""
    requests = [at for at, step in enumerate(steps) if step.kind == "request"]
    return requests[next((place for place, at in enumerate(requests) if is_request(steps[at].block.text)), 0) :]


def _corrects(request: Step, before: Step) -> bool:
    """Long ones are pasted logs and plans, whose `do not` is nobody's correction."""
    text = request.block.text
    return before.declined or (len(text) <= CORRECTION_CHARS and bool(_CORRECTION.search(text.lower())))
