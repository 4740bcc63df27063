"""Notes with their Markdown drawn."""

import msgspec

from recall_service.browse.notes import Note
from recall_service.browse.replies import Call, Quoted
from recall_service.server.overviews import NOTE_CHARS, NotesRequest, notes_page
from recall_service.server.page.trees import Tree, markdown
from recall_service.store.colours import without_colours
from recall_service.store.memory import Memory


class ShownNote(Note, frozen=True, kw_only=True):
    tree: Tree
    is_cut: bool


class ShownNotes(Quoted, frozen=True, kw_only=True):
    notes: list[ShownNote]
    next: Call | None


def shown_note(note: Note, *, is_cut: bool = False) -> ShownNote:
    text = note.text[:NOTE_CHARS]
    fields = msgspec.structs.asdict(msgspec.structs.replace(note, text=text))
    return ShownNote(**fields, tree=markdown(without_colours(text)), is_cut=is_cut or text != note.text)


def shown_notes(memory: Memory, request: NotesRequest) -> ShownNotes:
    page = notes_page(memory, request)
    return ShownNotes(notes=[shown_note(note, is_cut=note.note_id in page.cut) for note in page.notes], next=page.next)
