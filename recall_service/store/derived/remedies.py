"""Which passages tell of a failure's end: the explanation, the edits or commands, and the evidence."""

import functools
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from recall_service.store.derived.failures import Failure
from recall_service.store.derived.signatures import details, signature
from recall_service.store.derived.steps import Step
from recall_service.store.derived.verdicts import names_file

MAX_CHANGES = 3
SUMMARY_REACH_STEPS = 6
SENTENCE_CHARS = 80
RECENT_CHUNKS = 512
ADVICE_WORDS = 4
"""Where nothing was changed, a reply is about a failed call only if it repeats this many of the error's words."""
_CAUSE = re.compile(
    r"because|root cause|caused by|the (?:\w+ )?(?:issue|problem|bug|cause|error|failure|fix)(?: here)?(?: is| was|:)"
    r"|\bmeans\b|instead of|rather than|\bforgot|\bmissing|\bneeds?\b|\bexpects?\b|\brequires?\b|, so |(?:does|did|is"
    r"|ca|was)(?:n['’]t| not)|\bfix(?:ed|es|ing)?\b"
)
_DIAGNOSIS = re.compile(r"root cause|caused by|^#+ (?:the )?(?:fix|cause|solution)", re.MULTILINE)
_GIVING_UP = re.compile(
    r"\bi (?:could ?n.?t|can.?t|cannot|was unable|do ?n.?t know)|not sure|no idea|giv\w+ up|unresolved"
)
_STILL_LOOKING = re.compile(
    r"(?:let me|let's|i['’]m|i['’]ll|i will)(?: \w+)? (?:check|look|inspect|read|investigat|trac|search|see|debug"
    r"|examin)"
)


class Passage(NamedTuple):
    part: Literal["explanation", "edit", "command", "evidence"]
    chunk_id: int


def remedy_passages(steps: Sequence[Step], failure: Failure) -> list[Passage]:
    if failure.outcome not in ("fixed", "unconfirmed"):
        return []
    error = "\n".join(failure.lines)
    # Of many edits, those to the files that the error names are likeliest to be its cure.
    ranked = sorted(failure.remedy, key=lambda at: (not names_file(error, steps[at]), not steps[at].edits))
    ranked = [at for at in ranked if not _is_prose(steps[at], error)] or ranked
    if steps[failure.at].edits and not steps[failure.at].applied:
        # An edit that missed is made again, and what it holds is no help to the next one that misses.
        ranked = [at for at in ranked if not steps[at].edits]
    passages = []
    for step in (steps[at] for at in ranked[:MAX_CHANGES]):
        offset = step.edits[0].offset if step.edits else 0
        passages.append(Passage("edit" if step.edits else "command", step.block.chunk_at(offset)))
    passages = _explanation(steps, failure, ranked[0] if ranked else None) + passages
    if passages and failure.evidence is not None:
        shown = steps[failure.evidence].result or steps[failure.evidence].block
        passages.append(Passage("evidence", shown.chunks[-1][1]))
    return passages


def _is_prose(step: Step, error: str) -> bool:
    is_prose = bool(step.edits) and all(edit.path.endswith((".md", ".rst")) for edit in step.edits)
    return is_prose and not names_file(error, step)


def _explanation(steps: Sequence[Step], failure: Failure, main: int | None) -> list[Passage]:
    """The chunk that best says why, of what was said from the error to just past its end."""
    wanted = {word for line in failure.lines for word in signature(line) if len(word) > 3}
    stop = failure.end
    while stop < min(failure.end + SUMMARY_REACH_STEPS, len(steps)) and steps[stop].kind != "request":
        if stop > failure.end and (steps[stop].edits or steps[stop].failed):
            break
        stop += 1
    said = [at for at in range(failure.since + 1, stop) if steps[at].kind == "reply"]
    announcing = max((at for at in said if main is not None and at < main), default=None)
    is_reported = steps[failure.at].kind == "request"
    chunks = []
    for at in [failure.at] * is_reported + said:
        block = steps[at].block
        for (start, chunk_id), (end, _) in zip(block.chunks, [*block.chunks[1:], (len(block.text), 0)], strict=True):
            text = block.text[start:end].lower()
            placed = 2.5 * (at == announcing) - 2.5 * (at >= failure.end) - (start > 0) + min(len(text), 200) / 200
            chunks.append((placed, at, chunk_id, text))
    best, found = 0.0, []
    # Reading a chunk is what costs, so those that are best placed go first and rule out the rest.
    for placed, at, chunk_id, text in sorted(chunks, key=lambda chunk: -chunk[0]):
        # A plan that the person pasted may bring its own diagnosis.
        if at == failure.at and (main is None or not _DIAGNOSIS.search(text)):
            continue
        shared = len(wanted & _details(text)) if any(map(text.__contains__, wanted)) else 0
        if placed + min(shared, 3) + 3 <= best or (main is None and not is_reported and shared < ADVICE_WORDS):
            continue
        causes = _count_causes(text)
        if at == failure.at:
            is_telling = True
        elif main is None:
            is_telling = not _GIVING_UP.search(text) and (is_reported or causes > 0)
        else:
            is_telling = shared >= 2 if at >= failure.end else bool(causes or shared or len(text) >= SENTENCE_CHARS)
        score = placed + min(causes, 3) + min(shared, 3) - 2 * bool(_STILL_LOOKING.search(text))
        if is_telling and score > best:
            best, found = score, [Passage("explanation", chunk_id)]
    return found


# Errors that lie close together are explained from the same chunks.
_details = functools.lru_cache(RECENT_CHUNKS)(details)


@functools.lru_cache(RECENT_CHUNKS)
def _count_causes(text: str) -> int:
    return len(set(_CAUSE.findall(text)))
