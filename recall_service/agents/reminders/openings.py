"""The reminders for an empty context: at a session's start, and after compaction."""

from collections.abc import Set

import msgspec

from recall_service.agents.reminders.excerpts import MARKER_CHARS, fitted
from recall_service.agents.reminders.said import Reminder, keys_of
from recall_service.browse.notes import Note, latest_checkpoint, pinned_notes
from recall_service.browse.replies import day_of
from recall_service.store.derived.update import derived_tables
from recall_service.store.memory import Memory
from recall_service.store.projects import NO_PROJECT
from recall_service.store.schema import text_hash
from recall_service.text import byline, counted, one_line, quote, unquoted
from recall_service.work.handoff import Handoff, HandoffRequest, latest_session, render_handoff, write_handoff
from recall_service.work.here import Here, current_branch

START_CHARS = 2000
COMPACTION_CHARS = 3000
MIN_HANDOFF_CHARS = 750
_MORE = "{} more pinned: `funes note list` shows them."


def at_start(memory: Memory, here: Here, session: str, said: Set[int]) -> Reminder | None:
    """The person's own rules come first, and the handoff has the room that they leave."""
    pinned = [note for note in pinned_notes(memory, here.project) if said.isdisjoint(_note_keys(note))]
    checkpoint = latest_checkpoint(memory, here.project)
    is_news = checkpoint and checkpoint not in pinned and said.isdisjoint(_note_keys(checkpoint))
    notes = [*pinned[:1], checkpoint, *pinned[1:]] if checkpoint and is_news else pinned
    last = _last_session(memory, here, session)
    room = START_CHARS - MARKER_CHARS - MIN_HANDOFF_CHARS * bool(last) - len(_MORE) - 4
    lines = fitted([(_heading(note), note.text) for note in notes], room)
    notes, left_out = notes[: len(lines)], len(notes) - len(lines)
    lines += [_MORE.format(left_out)] * bool(left_out)
    keys, about = frozenset().union(*map(_note_keys, notes)), [counted(len(notes), "note")] * bool(notes)
    room = START_CHARS - sum(len(line) + 1 for line in lines)
    named: tuple[str, ...] = ()
    if last and said.isdisjoint(theirs := _handoff_keys(handoff := _handoff(memory, last, room))):
        lines.append(unquoted(render_handoff(handoff))[: room - MARKER_CHARS])
        keys, about, named = keys | theirs, [*about, "where the last session here stopped"], (last,)
    return Reminder(quote("\n".join(lines)), " and ".join(about), keys, named) if lines else None


def after_compaction(memory: Memory, session: str, said: Set[int]) -> Reminder | None:
    """A second compaction brings it again only if the session has moved on."""
    handoff = _handoff(memory, session, COMPACTION_CHARS)
    if (key := text_hash(f"{handoff.session_id}\0until {handoff.last_seq}")) in said:
        return None
    return Reminder(render_handoff(handoff), "where this session stands", frozenset({key}), (handoff.session_id,))


def _last_session(memory: Memory, here: Here, session: str) -> str | None:
    if here.project == NO_PROJECT:
        return None
    with derived_tables(memory) as tables:
        last = latest_session(tables, here.project, current_branch(here), but=session)
        # A folder that is merely called `api` is not `acme/api`.
        is_ours = tables.execute("SELECT 1 FROM sessions WHERE session_id = ? AND project = ?", (last, here.project))
        return last if is_ours.fetchone() else None


def _handoff(memory: Memory, session: str, max_chars: int) -> Handoff:
    """Less the checkpoint, which is given as a note."""
    handoff = write_handoff(memory, HandoffRequest(session_id=session, max_chars=max_chars))
    return msgspec.structs.replace(handoff, checkpoint=None)


def _handoff_keys(handoff: Handoff) -> frozenset[int]:
    quotes = [handoff.goal, handoff.answer, *handoff.requests, *handoff.corrections, *handoff.afterwards]
    return frozenset().union(*(keys_of(handoff.session_id, part.seq, part.text) for part in quotes if part))


def _note_keys(note: Note) -> frozenset[int]:
    return keys_of(note.note_id, 0, note.text)


def _heading(note: Note) -> str:
    kind = "Pinned" if note.pin else "Checkpoint"
    return f"{kind} {one_line(note.note_id, 40)}{byline(note.author)}, {day_of(note.ts)}:"
