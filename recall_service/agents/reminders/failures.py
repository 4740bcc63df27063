"""The reminder after a failed tool call: what fixed this very error before."""

from collections.abc import Set

from recall_service.agents.reminders.excerpts import MARKER_CHARS, fitted
from recall_service.agents.reminders.said import NAMED_CHARS, Reminder, keys_of
from recall_service.browse.replies import get_call, short_id
from recall_service.store.context_cuts import last_cut_ms
from recall_service.store.memory import Memory
from recall_service.store.schema import text_hash
from recall_service.text import byline, one_line, quote
from recall_service.times import iso
from recall_service.work.fix import FixRequest, find_fixes

FAILURE_CHARS = 800


def after_failure(memory: Memory, project: str, session: str, error: str, said: Set[int]) -> Reminder | None:
    """Only a remedy that was seen to work. The error then and the evidence are a tool's output, and are left out."""
    found = find_fixes(memory, FixRequest(error=error, project=project, k=1))
    if found.confidence != "ok":
        return None
    [remedy], first = found.remedies, found.hits[0]
    is_in_view = first.session_id == session and first.ts > iso(last_cut_ms(memory.folder, session))
    parts = [
        (part, hit)
        for part, hit in zip(remedy.parts, found.hits, strict=True)
        if hit.block_type != "tool_result" and said.isdisjoint(keys_of(hit.session_id, hit.seq, hit.text))
    ]
    if not parts or is_in_view or first.project != project or text_hash(remedy.error) in said:
        return None
    turns = [hit.seq for hit in found.hits]
    opening = f"This error was fixed {first.age}, in a {one_line(first.agent, 20)} session{byline(first.author)}."
    reading = get_call(one_line(short_id(first.session_id, NAMED_CHARS)), min(turns), max(turns)).line()
    room = FAILURE_CHARS - MARKER_CHARS - len(opening) - len(reading) - 1
    lines = fitted([(f"{part.capitalize()}:", hit.text) for part, hit in parts], room)
    keys = frozenset({text_hash(remedy.error)}).union(*(keys_of(hit.session_id, hit.seq, hit.text) for _, hit in parts))
    return Reminder(quote("\n".join([opening, *lines, reading])), "a fix for this error", keys, (first.session_id,))
