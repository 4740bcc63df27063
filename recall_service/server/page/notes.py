"""Notes with their Markdown drawn."""

import msgspec

from recall_service.browse.notes import Note, list_notes
from recall_service.browse.replies import Call, Limit, Position, Quoted, continuing
from recall_service.server.page.trees import Tree, markdown
from recall_service.store.colours import without_colours
from recall_service.store.memory import Memory

NOTE_CHARS = 2000


class NotesRequest(msgspec.Struct, frozen=True, kw_only=True):
    text: str | None = None
    project: str | None = None
    limit: Limit = 20
    offset: Position = 0


class ShownNote(Note, frozen=True, kw_only=True):
    tree: Tree
    is_cut: bool


class ShownNotes(Quoted, frozen=True, kw_only=True):
    notes: list[ShownNote]
    next: Call | None


def shown_note(note: Note) -> ShownNote:
    text = note.text[:NOTE_CHARS]
    fields = msgspec.structs.asdict(msgspec.structs.replace(note, text=text))
    return ShownNote(**fields, tree=markdown(without_colours(text)), is_cut=text != note.text)


def shown_notes(memory: Memory, request: NotesRequest) -> ShownNotes:
    end = request.offset + request.limit
    found = list_notes(memory, request.project, request.text, end + 1)
    return ShownNotes(
        notes=[shown_note(note) for note in found[request.offset : end]],
        next=continuing("notes", request, offset=end) if len(found) > end else None,
    )
