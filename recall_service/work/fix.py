"""What ended an error when it was met before."""

import sqlite3
from collections.abc import Iterator
from itertools import islice
from typing import Annotated

import msgspec

from recall_service.browse.project_names import project_hint
from recall_service.browse.replies import EMPTY, Name, get_call
from recall_service.errors import BadInput
from recall_service.search.caller import Caller
from recall_service.search.hits import Chosen, as_hits
from recall_service.search.recall import Recaller
from recall_service.search.request import MAX_QUERY_CHARS, Hit, RecallRequest, Reply
from recall_service.store.derived.remedies import Passage
from recall_service.store.derived.signatures import error_lines
from recall_service.store.derived.update import derived_tables
from recall_service.store.filters import Filters
from recall_service.store.memory import Memory
from recall_service.text import one_line, quote
from recall_service.times import age
from recall_service.work.matching import SAME, Match, matching_failures

MAX_ERROR_CHARS = 200_000
SHOWN_CHARS = {"explanation": 1500, "edit": 900, "command": 500, "evidence": 300, "mention": 700}
MENTIONS = 3
SPARE_REMEDIES = 3
"""Read beyond those asked for, since some turn out to be repeats or superseded."""
_UNSURE = "Nothing is known to have fixed this very error (confidence: weak). This is the nearest on record."
_UNFIXED = {
    "fixed": "It then went away, and nothing on record says why.",
    "open": "Nothing fixed it.",
    "withdrawn": "Nothing fixed it: what was tried was taken back, or the error came back.",
    "flaky": "Nothing fixed it: it passed when it was run again with no change.",
}


class FixRequest(msgspec.Struct, frozen=True, kw_only=True):
    error: str
    project: Name | None = None
    k: Annotated[int, msgspec.Meta(ge=1, le=10)] = 2
    """How many remedies."""


class Remedy(msgspec.Struct, frozen=True, kw_only=True):
    error: str
    """As it was met then."""
    same: bool
    """Whether it is this very error, and not only like it."""
    confirmed: bool
    """Whether something then passed, or the person said that it worked."""
    parts: list[str]
    """What each of its hits is: `explanation`, `edit`, `command` or `evidence`."""


class Fixes(Reply, frozen=True, kw_only=True):
    remedies: list[Remedy]
    """In the order of `hits`. Where there are none, any hits merely speak of the error."""
    met: bool
    """Whether a failure like it is on record."""


def fix(recaller: Recaller, request: FixRequest, caller: Caller | None = None) -> Fixes:
    """An error that no call or prompt showed may still have been talked through, in other words."""
    found = find_fixes(recaller.memory, request)
    if found.met or not recaller.memory.count():
        return found
    query = "\n".join(error_lines(request.error, failed=True)[:3]) or request.error
    filters = Filters(project=request.project, role="assistant", block_type="text")
    asked = RecallRequest(
        query=query[:MAX_QUERY_CHARS], k=MENTIONS, neighbors=0, filters=filters, caller=caller or Caller()
    )
    near = recaller.recall(asked)
    return msgspec.structs.replace(found, hits=near.hits) if near.confidence == "ok" else found


def find_fixes(memory: Memory, request: FixRequest, *, deadline: float | None = None) -> Fixes:
    """From the recorded failures alone, so no model is loaded. `ok` means a confirmed remedy for this very error."""
    if not request.error.strip() or len(request.error) > MAX_ERROR_CHARS:
        raise BadInput(f"Give the error's text, in at most {MAX_ERROR_CHARS:,} characters.")
    query = request.error[:MAX_QUERY_CHARS]
    with derived_tables(memory, deadline=deadline) as tables:
        matches = sorted(matching_failures(tables, request.error, request.project), key=_rank, reverse=True)
        # What cured a like error is no answer where this very one is known.
        matches = [match for match in matches if match.likeness >= SAME] or matches
        offered = list(islice(_standing(tables, matches), request.k + SPARE_REMEDIES))
    chosen = {passage.chunk_id: Chosen(passage.chunk_id, 0, 0) for _, passages in offered for passage in passages}
    read = as_hits(memory, list(chosen.values()), 0) if chosen else []
    # A chunk is missing only where it was erased a moment ago.
    by_chunk = dict(zip(chosen, read, strict=True)) if len(read) == len(chosen) else {}
    hits: list[Hit] = []
    remedies: list[Remedy] = []
    for match, passages in offered if by_chunk else ():
        score = round(match.likeness, 4)
        theirs = [msgspec.structs.replace(by_chunk[passage.chunk_id], score=score) for passage in passages]
        is_new = all(hit.text != theirs[0].text for hit in hits)
        if len(remedies) < request.k and is_new and not any(hit.superseded_by for hit in theirs):
            hits += theirs
            confirmed, parts = match.failure["outcome"] == "fixed", [str(passage.part) for passage in passages]
            met_as = one_line(match.failure["lines"], 200)
            remedies.append(Remedy(error=met_as, same=match.likeness >= SAME, confirmed=confirmed, parts=parts))
    is_sure = bool(remedies) and remedies[0].same and remedies[0].confirmed
    met = bool(remedies) or any(match.likeness >= SAME for match in matches)
    if remedies:
        remarks = [] if is_sure else [_UNSURE]
    else:
        remarks = [_unfixed(matches[0]) if met else _unknown(memory, request.project)]
    return Fixes(
        query=query, confidence="ok" if is_sure else "weak", hits=hits, remarks=remarks, remedies=remedies, met=met
    )


def render_fixes(reply: Fixes, memory: str | None = None) -> str:
    parts, hits = list(reply.remarks), iter(reply.hits)
    for remedy in reply.remedies:
        theirs = [(part, next(hits)) for part in remedy.parts]
        first, turns = theirs[0][1], [hit.seq for _, hit in theirs]
        outcome = "Fixed" if remedy.confirmed else "Taken up, with nothing to show that it worked,"
        lines = [
            f"{outcome} {first.age} in {_source(first)}",
            f"{'The error then' if remedy.same else 'A similar error, not the same'}: {remedy.error}",
            *(_passage(part, hit) for part, hit in theirs),
            get_call(first.session_id, min(turns), max(turns)).line(memory),
        ]
        parts.append("\n".join(lines))
    for hit in hits:
        reading = get_call(hit.session_id, hit.seq, hit.seq).line(memory)
        parts.append(f"Perhaps related, {hit.age} in {_source(hit)}\n{_passage('mention', hit)}\n{reading}")
    return quote("\n---\n".join(parts))


def _standing(tables: sqlite3.Connection, matches: list[Match]) -> Iterator[tuple[Match, list[Passage]]]:
    """Those with a remedy, unless another session has since edited it back."""
    undone = """SELECT 1 FROM edits AS made JOIN edits AS later USING (name, applied, project, path)
        WHERE made.session_id = ? AND made.chunk_id = ? AND later.session_id != made.session_id
        AND later.ts_ms > made.ts_ms AND later.removed = made.added AND later.added = made.removed
        AND made.added != made.removed"""
    for match in matches:
        passages = msgspec.json.decode(match.failure["passages"], type=list[Passage])
        edits = [(match.failure["session_id"], passage.chunk_id) for passage in passages if passage.part == "edit"]
        if passages and not (edits and all(tables.execute(undone, edit).fetchone() for edit in edits)):
            yield match, passages


def _rank(match: Match) -> tuple[float, int]:
    proof = {"fixed": 0.12, "unconfirmed": 0.06}.get(match.failure["outcome"], 0)
    return round(match.likeness + proof + match.closeness / 4, 2), match.failure["ts_ms"]


def _unfixed(match: Match) -> str:
    failure = match.failure
    had_a_remedy = bool(msgspec.json.decode(failure["passages"]))
    outcome = _UNFIXED["withdrawn"] if had_a_remedy else _UNFIXED.get(failure["outcome"], _UNFIXED["open"])
    reading = get_call(failure["session_id"], failure["seq"], failure["seq"] + 10).line()
    return f"This error was met {age(failure['ts_ms'])} in {one_line(failure['project'])}. {outcome}\n{reading}"


def _unknown(memory: Memory, project: str | None) -> str:
    if not memory.count():
        return EMPTY
    return project_hint(memory, project) or "No failure like this is on record, so nothing is known to have fixed it."


def _source(hit: Hit) -> str:
    return one_line(f"{hit.agent} {hit.project}/{hit.session_id[:8]}, on {hit.host}", 300)


def _passage(part: str, hit: Hit) -> str:
    text, limit = hit.text.strip(), SHOWN_CHARS[part]
    if len(text) > limit:
        text = f"…{text[-limit:]}" if part == "evidence" else f"{text[:limit]}…"
    return f"[{hit.seq}] {part.capitalize()}: {text}"
