"""Two replies that only the web page asks for: its filters' choices, and a page of notes."""

import msgspec

from recall_service.browse.catalog import read_catalog
from recall_service.browse.notes import Note, list_notes
from recall_service.browse.replies import Call, Limit, Position, Quoted, continuing
from recall_service.store.memory import Memory
from recall_service.store.schema import NOTE

MAX_LABELS = 500
NOTE_CHARS = 2000


class NotesRequest(msgspec.Struct, frozen=True, kw_only=True):
    text: str | None = None
    project: str | None = None
    author: str | None = None
    mine: bool = False
    limit: Limit = 20
    offset: Position = 0


class Notes(Quoted, frozen=True, kw_only=True):
    notes: list[Note]
    cut: list[str]
    """The ids of notes whose text stops early. `get` reads them whole."""
    next: Call | None


def filter_labels(memory: Memory) -> dict[str, list[str]]:
    """The values that each filter can take, the most recently used first."""
    latest_first = read_catalog(memory).activity[::-1]
    names = ("agent", "project", "host", "author")
    labels = {name: latest_first[name].unique().drop_null()[:MAX_LABELS].to_pylist() for name in names}
    return labels | {"agent": [agent for agent in labels["agent"] if agent != NOTE]}


def notes_page(memory: Memory, request: NotesRequest) -> Notes:
    end = request.offset + request.limit
    found = list_notes(memory, request.project, request.text, end + 1, author=request.author, mine=request.mine)
    page = found[request.offset : end]
    return Notes(
        notes=[msgspec.structs.replace(note, text=note.text[:NOTE_CHARS]) for note in page],
        cut=[note.note_id for note in page if len(note.text) > NOTE_CHARS],
        next=continuing("notes", request, offset=end) if len(found) > end else None,
    )
