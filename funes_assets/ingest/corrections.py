"""Fitting what a transcript says now to what was stored of it before, by this release or an earlier one."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from funes_assets.ingest.blocks import encodable
from funes_assets.ingest.hints import Hints, PlacesKept
from funes_assets.ingest.places import Places
from funes_assets.redaction.redactor import load_redactor
from funes_assets.sources import registry
from funes_assets.sources.files import UNREADABLE
from funes_assets.sources.model import Source
from recall_service.settings import Settings
from recall_service.store.database import Records
from recall_service.store.filters import all_of, literal, one_of
from recall_service.store.memory import Memory
from recall_service.store.offers import stored_heads
from recall_service.store.projects import remember_folders
from recall_service.store.refiling import refile_sessions
from recall_service.store.schema import DROPPED, PULLED, StoredBlock, block_id, dropped, text_hash
from recall_service.store.tombstones import read_tombstones
from recall_service.store.writer import Written, put_blocks
from recall_service.sync.exclusions import remember_excluded


def fit_to_stored(memory: Memory, blocks: Sequence[StoredBlock], hints: Hints) -> list[StoredBlock]:
    """Redacted blocks, with the ids and times that the memory already knows them by, and less the repeats."""
    if not (hints.former_turn_ids or hints.undated or hints.appended):
        return list(blocks)
    tombstones = read_tombstones(memory.folder) if hints.former_turn_ids else ()
    former = {
        block.block_id: block_id(block.agent, turn_id, block.place)
        for block in blocks
        if (turn_id := hints.former_turn_ids.get(block.block_id))
    }
    columns = ["session_id", "turn_id", "ts_ms", "digest", "source_digest", "origin"]
    stored = stored_heads(memory, columns, [*former.values(), *(hints.undated | hints.appended)])
    kept_turns = {}
    for block in blocks:
        old = stored.get(name := former.get(block.block_id, ""))
        if old and (old["ts_ms"] == block.ts_ms or old["digest"] == text_hash(block.text)):
            kept_turns[block.agent, block.turn_id] = old["turn_id"]
        elif any(name in tombstone.block_ids and tombstone.could_have_shown(block) for tombstone in tombstones):
            kept_turns.setdefault((block.agent, block.turn_id), block.turn_id)

    def fitted(block: StoredBlock) -> StoredBlock:
        undated = block.block_id in hints.undated
        if block.block_id in former and (turn_id := kept_turns.get((block.agent, block.turn_id))):
            block = replace(block, block_id=former[block.block_id], turn_id=turn_id)
        known = stored.get(block.block_id) if undated else None
        return replace(block, ts_ms=known["ts_ms"]) if known else block

    def is_repeat(block: StoredBlock) -> bool:
        if not (block.block_id in hints.appended and (known := stored.get(block.block_id))):
            return False
        was = (known["session_id"], known["origin"], known["source_digest"])
        return was == (block.session_id, block.origin, text_hash(block.text))

    return [fitted(block) for block in blocks if not is_repeat(block)]


def learn_places(settings: Settings, sources: Iterable[Source]) -> None:
    """Before any is read, so that a folder's repository is known to every source and not only to the later ones."""
    places, hints = Places(settings), Hints()
    for source in sources:
        with suppress(*UNREADABLE):  # It is counted when the source is read.
            cwd, git_remote = registry.readers()[source.reader].began_in(source)
            if cwd:
                places.of(None, encodable(cwd), git_remote and encodable(git_remote), encodable(cwd), hints)
    remember_places(settings, hints)


def remember_places(settings: Settings, hints: Hints) -> None:
    """A repository's name that the redactor would change is not kept."""
    remember_excluded(settings, hints.excluded)
    if hints.folders:
        names = [record.decode() for record in hints.folders.values()]
        clean = {
            name.encode()
            for name, kept in zip(names, load_redactor(settings).redact(names), strict=True)
            if name == kept
        }
        if folders := {key: record for key, record in hints.folders.items() if record in clean}:
            remember_folders(settings.memory_dir, folders)
            _refiling(settings).put({"due": b""})


def refile_if_due(settings: Settings) -> int:
    """A folder that one agent names the repository of may have been met before, by an agent that records none."""
    if not _refiling(settings).names():
        return 0
    refiled = refile_sessions(Memory(settings.memory_dir))
    _refiling(settings).clear()
    return refiled


def drop_left_out(memory: Memory, hints: Hints, host: str) -> Written:
    """Empty what was stored of turns that were read again, at the places where they now hold nothing."""
    if not (spent := _left_out(memory, hints.places_kept, host)):
        return Written()
    with memory.lock():
        return put_blocks(memory, [dropped(old) for old in memory.blocks_by_id(spent)])


def _left_out(memory: Memory, turns: Mapping[tuple[str, str], list[PlacesKept]], host: str) -> list[str]:
    if not turns:
        return []
    copies = [copy for some in turns.values() for copy in some]
    sessions = {session for copy in copies for session in copy.sessions}
    where = all_of(
        one_of("session_id", sessions) if all(copy.sessions for copy in copies) else None,
        one_of("turn_id", {turn_id for _, turn_id in turns}),
        f"block_type != '{DROPPED}' AND (origin != '{PULLED}' OR host = {literal(host)})",
    )
    columns = ["block_id", "agent", "session_id", "turn_id", "place", "ts_ms", "revision", "origin"]
    spent = []
    for head in memory.heads(columns, where).to_pylist():
        agent, turn_id, place = head["agent"], head["turn_id"], head["place"]
        kept = [place in copy.places for copy in turns.get((agent, turn_id), ()) if copy.speaks_for(head)]
        if kept and not any(kept) and head["block_id"] == block_id(agent, turn_id, place):
            spent.append(head["block_id"])
    return spent


def _refiling(settings: Settings) -> Records:
    return Records(settings.memory_dir, "refiling")
