"""Saving a note: here first, then on the remote that its project was routed to when it was written."""

import secrets
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from funes_assets.embedding.fill import embed_pending
from funes_assets.ingest.blocks import encodable
from funes_assets.publish.push import publish
from funes_assets.redaction.private import drop_private, private_sections
from funes_assets.secrets.incoming import redact_blocks
from funes_assets.secrets.review import rescan
from recall_service.browse.catalog import resolve_session
from recall_service.browse.notes import ID_PREFIX, MAX_NOTE_BYTES, find_note
from recall_service.errors import BadInput, FunesError, NotFound
from recall_service.settings import Settings
from recall_service.store.aliases import project_here
from recall_service.store.compaction import compact
from recall_service.store.filters import literal, one_of
from recall_service.store.memory import Memory
from recall_service.store.patterns import is_excluded
from recall_service.store.schema import CHECKPOINT, NOTE, StoredBlock, block_id
from recall_service.store.tombstones import among
from recall_service.store.writer import put_blocks
from recall_service.sync import outbox
from recall_service.sync.approvals import approve
from recall_service.sync.binding import Binding, named_bindings, read_bindings
from recall_service.sync.claims import REROUTED
from recall_service.sync.consent import REMEDIES
from recall_service.sync.exclusions import stays_home
from recall_service.sync.mirror import Mirror, own_mirror
from recall_service.sync.outgoing import UNREVIEWED, lacking, read_withheld
from recall_service.sync.routes import UNCLAIMED, doubt, read_routes
from recall_service.times import now_ms

MAX_PROJECT_CHARS = 200
# Their ids share one label.
MAX_SUPERSEDED_BLOCKS = 100
RESCAN_S = 1
State = Literal["local", "uploaded", "pending", "withheld"]


@dataclass(frozen=True)
class SavedNote:
    note_id: str
    state: State
    destination: str | None = None
    reason: str | None = None
    failure: str | None = None
    """The kind of error that left it pending, such as `Offline` or `TokenRefused`."""
    redacted: bool = False

    def summary(self) -> str:
        advice = ": `funes note retry` sends it" if self.failure else ""
        outcome = {
            "local": "is saved on this host.",
            "uploaded": f"is saved, and uploaded to {self.destination}.",
            "pending": f"is saved on this host, and waits for {self.destination}{advice}.",
            "withheld": "is saved on this host, and withheld from the remote.",
        }[self.state]
        remarks = ["A secret in it was redacted." if self.redacted else None, self.reason]
        return " ".join(filter(None, [self.note_id, outcome, *remarks]))


def save_note(
    settings: Settings,
    text: str,
    *,
    project: str | None = None,
    checkpoint: bool = False,
    supersedes: str | None = None,
    pin: str | None = None,
    remote: str | None = None,
) -> SavedNote:
    """`supersedes` is `SESSION:SEQ` or a note's id. A failed upload is reported, not raised: the note is safe here.

    Naming a `remote` is the owner's approval, for one that is reviewed or whose claim to the note is in doubt.
    """
    bindings = named_bindings(settings, remote, writing=True) if read_bindings(settings) or remote else []
    memory = Memory(settings.memory_dir)
    written = _checked(text)
    superseded = _superseded(memory, supersedes) if supersedes else []
    block = _note_block(settings, written, project, CHECKPOINT if checkpoint else NOTE, pin, superseded)
    destination, reason = (
        _destination(settings, block, bindings, named=remote is not None) if bindings else (None, None)
    )
    settings.create_home()
    [block] = redact_blocks(settings, [block], private=private_sections(encodable(text)))
    if destination:
        outbox.address(settings, block.block_id, destination)
    put_blocks(memory, [block])
    if destination and remote:
        with (mirror := own_mirror(settings, destination)).lock():
            approve(mirror, memory.heads(["block_id", "digest"], one_of("block_id", [block.block_id])))
    rescan(settings, time.monotonic() + RESCAN_S)  # Takes the note's secrets out of older blocks.
    if memory.state.model:  # Otherwise `index` brings the model, and a note does not wait for that download.
        embed_pending(settings, agents=[NOTE])
    compact(memory)
    redacted = block.text != written
    if not destination:
        return SavedNote(block.session_id, "local", reason=reason, redacted=redacted)
    return _upload(settings, destination, {block.block_id: block.session_id}, redacted=redacted)[0]


def retry_notes(settings: Settings, *, remote: str | None = None, redirect: bool = False) -> list[SavedNote]:
    """Upload the pending notes. With `redirect`, also those whose project is now routed to another remote."""
    writable = {binding.remote for binding in named_bindings(settings, remote, writing=True)}
    memory, destinations = Memory(settings.memory_dir), outbox.destinations(settings)
    heads = memory.heads(["block_id", "session_id"], one_of("block_id", destinations))
    routes = read_routes(settings, memory)
    due: defaultdict[str, dict[str, str]] = defaultdict(dict)
    elsewhere = []
    for block, note in zip(heads["block_id"].to_pylist(), heads["session_id"].to_pylist(), strict=True):
        # Whether a project that another remote gave up may go is for the push to say.
        written_for, claims = destinations[block], routes.claims(note) - {REROUTED}
        route = written_for if written_for in claims else next(iter(claims)) if len(claims) == 1 else None
        if route and route in writable and (route == written_for or redirect):
            outbox.address(settings, block, route)
            due[route][block] = note
        elif remote is None or route in writable:
            other_way = f", or pass --redirect to send it to {route}" if route in writable else ""
            elsewhere.append(SavedNote(note, "pending", written_for, f"Bind to that remote again{other_way}."))
    return [saved for route, notes in due.items() for saved in _upload(settings, route, notes)] + elsewhere


def _destination(
    settings: Settings, note: StoredBlock, bindings: Sequence[Binding], *, named: bool
) -> tuple[str | None, str | None]:
    """The remote that it goes to now, or else why it stays."""
    if stays_home(settings, note.project, [note.cwd]):
        return None, "Its project is excluded from publishing."
    claims = read_routes(settings, Memory(settings.memory_dir)).of_note(note.project, note.cwd)
    binding = next((binding for binding in bindings if binding.remote in claims), None)
    if binding is None and named:
        raise BadInput(f"{note.project} is not routed to {bindings[0].remote}. Give the note a --project that is.")
    if binding and (named or not (doubt(claims) or binding.review)):
        return binding.remote, None
    if binding is None:
        return None, f"It stays here: {UNCLAIMED}."
    return None, f"It stays here ({doubt(claims) or UNREVIEWED}) until `funes push REMOTE --approve {note.session_id}`."


def _upload(settings: Settings, remote: str, notes: dict[str, str], *, redacted: bool = False) -> list[SavedNote]:
    """`notes` are note ids by block id."""
    reason = failure = None
    try:
        publish(settings, remote=remote, only=one_of("block_id", notes))
    except FunesError as error:
        reason, failure = str(error), type(error).__name__
    mirror = own_mirror(settings, remote)
    outbox.release_delivered(settings, mirror)
    waiting = outbox.destinations(settings)
    withheld = {record.block_id: ", ".join(record.detectors) for record in read_withheld(mirror).blocks}

    def outcome(block: str) -> tuple[State, str, str | None, str | None]:
        if block not in waiting:
            return "uploaded", remote, None, None
        if block in withheld:
            return "withheld", remote, f"It was flagged by {withheld[block]}. `funes scrub` redacts it.", None
        return "pending", remote, reason or _why_it_stays(settings, mirror, block), failure

    return [SavedNote(note_id, *outcome(block), redacted) for block, note_id in notes.items()]


def _why_it_stays(settings: Settings, mirror: Mirror, block: str) -> str | None:
    rows = lacking(settings, Memory(settings.memory_dir), mirror)
    stays = next(iter(rows["stays"].filter(among(rows["block_id"], [block])).to_pylist()), None)
    return f"It stays here ({stays}). {REMEDIES.get(stays, '')}".rstrip() if stays else None


def _checked(text: str) -> str:
    if len(text) > MAX_NOTE_BYTES or len(text.encode(errors="replace")) > MAX_NOTE_BYTES:
        raise BadInput("A note is limited to 1 MiB. Split it, or keep its gist.")
    text = drop_private(encodable(text))
    if not text.strip():
        raise BadInput("The note is empty, or all of it is private. Give it some text.")
    return text


def _note_block(
    settings: Settings, text: str, project: str | None, kind: str, pin: str | None, superseded: list[str]
) -> StoredBlock:
    cwd = encodable(str(Path.cwd()))
    project = encodable(project or project_here(settings.memory_dir, cwd))
    if len(project) > MAX_PROJECT_CHARS:
        raise BadInput(f"A project's name is limited to {MAX_PROJECT_CHARS} characters.")
    if is_excluded(settings.index.exclude, project, cwd):
        raise BadInput(
            f"This project or folder is under [index] exclude in {settings.config_file}, so nothing is saved."
        )
    note_id = ID_PREFIX + secrets.token_hex(6)
    return StoredBlock(
        block_id=block_id(NOTE, note_id, 0),
        agent=NOTE,
        role=NOTE,
        session_id=note_id,
        turn_id=note_id,
        seq=0,
        place=0,
        ts_ms=now_ms(),
        block_type="text",
        text=text,
        project=project,
        host=settings.host,
        cwd=cwd,
        author=settings.author,
        note_kind=kind,
        pin=pin,
        supersedes=" ".join(superseded) or None,
    )


def _superseded(memory: Memory, passage: str) -> list[str]:
    session, _, seq = passage.rpartition(":")
    if not session and passage.startswith(ID_PREFIX):
        return [find_note(memory, passage).block_id]
    if not (session and seq.isascii() and seq.isdigit() and len(seq) < 16):
        raise BadInput("Name the superseded passage as SESSION:SEQ, as recall shows them, or by a note's id.")
    where = f"session_id = {literal(resolve_session(memory, session))} AND seq = {int(seq)}"
    if not (ids := memory.heads(["block_id"], where)["block_id"].to_pylist()):
        raise NotFound(f"That session has no turn {seq}. `funes get` shows its turns.")
    return sorted(ids)[:MAX_SUPERSEDED_BLOCKS]
