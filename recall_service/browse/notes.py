"""Notes as the memory holds them: listing, finding, and which passages they supersede."""

import functools
from collections.abc import Iterator, Mapping
from itertools import islice

import lance
import msgspec

from recall_service.errors import BadInput, NotFound
from recall_service.store.filters import Filters, all_of, literal, one_of
from recall_service.store.memory import Memory
from recall_service.store.schema import CHECKPOINT, NOTE, StoredBlock
from recall_service.times import iso, local_day

ID_PREFIX = "note-"
ALL_NOTES = f"agent = '{NOTE}'"
# With the range, the index of session ids finds them.
_INDEXED_NOTES = f"session_id >= '{ID_PREFIX}' AND session_id < 'note.' AND {ALL_NOTES}"
PROJECT_PIN, GLOBAL_PIN = "project", "global"
MAX_NOTE_BYTES = 1 << 20
TITLE_CHARS = 100
SUMMARY_CHARS = 300


class Note(msgspec.Struct, frozen=True, kw_only=True):
    note_id: str
    block_id: str
    kind: str
    pin: str | None
    """`project` or `global`, if it is pinned."""
    title: str
    project: str
    host: str
    author: str | None
    ts: str
    supersedes: tuple[str, ...]
    """Block ids."""
    text: str


def as_note(block: StoredBlock) -> Note:
    return Note(
        note_id=block.session_id,
        block_id=block.block_id,
        kind=block.note_kind or NOTE,
        pin=block.pin,
        title=block.text.lstrip("# \t\r\n").partition("\n")[0].strip()[:TITLE_CHARS],
        project=block.project,
        host=block.host,
        author=block.author,
        ts=iso(block.ts_ms),
        supersedes=tuple((block.supersedes or "").split()),
        text=block.text,
    )


def list_notes(
    memory: Memory,
    project: str | None = None,
    containing: str | None = None,
    limit: int = 50,
    *,
    author: str | None = None,
    mine: bool = False,
) -> list[Note]:
    """Newest first. `containing` is literal text, in any case. A global note belongs to every project."""
    applying = project and f"({Filters(project=project).where()}) OR pin = '{GLOBAL_PIN}'"
    notes = _newest_first(memory, all_of(_INDEXED_NOTES, applying, Filters(author=author, mine=mine).where()))
    wanted = (containing or "").casefold()
    return list(islice((note for note in notes if wanted in note.text.casefold()), limit))


def pinned_notes(memory: Memory, project: str) -> list[Note]:
    """The project's own and the global ones that no later note supersedes, newest first."""
    applying = f"{_about(project)} OR pin = '{GLOBAL_PIN}'"
    notes = _newest_first(memory, all_of(_INDEXED_NOTES, "pin IS NOT NULL", applying))
    return [note for note in notes if note.block_id not in superseding(memory)]


def latest_checkpoint(memory: Memory, project: str) -> Note | None:
    notes = _newest_first(memory, all_of(_INDEXED_NOTES, f"note_kind = '{CHECKPOINT}'", _about(project)), batch=1)
    return next((note for note in islice(notes, 1) if note.block_id not in superseding(memory)), None)


def _about(project: str) -> str:
    """A note that was saved with `--project shop` is about `acme/shop` too, but not the other way round."""
    return one_of("project", {project, project.rpartition("/")[2]})


def _newest_first(memory: Memory, where: str | None, batch: int = 100) -> Iterator[Note]:
    heads = memory.heads(["block_id", "ts_ms"], where)
    ids = heads.sort_by([("ts_ms", "descending"), ("block_id", "ascending")])["block_id"].to_pylist()
    for start in range(0, len(ids), batch):
        yield from map(as_note, memory.blocks_by_id(ids[start : start + batch]))


def id_prefix(name: str) -> str:
    """The start of a note's id, with or without its `note-`."""
    if not (digits := name.removeprefix(ID_PREFIX)):
        raise BadInput("Give a note's id, or the start of one. `funes note list` shows them.")
    return ID_PREFIX + digits


def find_note(memory: Memory, name: str) -> Note:
    """The note with this id, or with the only id that begins so."""
    prefix = id_prefix(name)
    where = all_of(ALL_NOTES, f"starts_with(session_id, {literal(prefix)})")
    ids = memory.heads(["block_id"], where)["block_id"].to_pylist()
    if len(ids) > 1:
        raise BadInput(f"{len(ids)} notes begin with {prefix[:40]!r}. Give more of the id.")
    for block in memory.blocks_by_id(ids):
        return as_note(block)
    raise NotFound(f"There is no note {prefix[:40]!r}. `funes note list --fresh` shows them all.")


class Superseding(Mapping[str, tuple[str, ...]]):
    """By the id of each superseded block, a line for each note that supersedes it, oldest first.

    A line is read when it is asked for, so it has today's masks and its reader's time zone.
    """

    def __init__(self, memory: Memory, notes: Mapping[str, list[int]]) -> None:
        self._memory, self._notes = memory, notes

    def __getitem__(self, block_id: str) -> tuple[str, ...]:
        notes = self._memory.having("chunk_id", self._notes[block_id], ["session_id", "ts_ms", "text"])
        return tuple(
            f"{note['session_id']}, {local_day(note['ts_ms'])}: {' '.join(note['text'].split())[:SUMMARY_CHARS]}"
            for note in notes.sort_by("ts_ms").to_pylist()
        )

    def __contains__(self, block_id: object) -> bool:
        return block_id in self._notes

    def __iter__(self) -> Iterator[str]:
        return iter(self._notes)

    def __len__(self) -> int:
        return len(self._notes)


def superseding(memory: Memory) -> Superseding:
    chunks = memory.chunks()
    return Superseding(memory, {} if chunks is None else _superseding_notes(memory, chunks))


@functools.lru_cache(maxsize=4)
def _superseding_notes(memory: Memory, chunks: lance.LanceDataset) -> dict[str, list[int]]:
    notes: dict[str, list[int]] = {}
    for note in memory.heads(["chunk_id", "supersedes"], f"{_INDEXED_NOTES} AND supersedes IS NOT NULL").to_pylist():
        for block_id in note["supersedes"].split():
            notes.setdefault(block_id, []).append(note["chunk_id"])
    return notes
