"""What Codex's folder says about a thread, apart from its own rollout: its relatives, its name, and any import."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from funes_assets.sources import blocks as make
from funes_assets.sources.fields import Json, as_object, as_objects, as_text, decode, dig, unpacked
from funes_assets.sources.files import UNREADABLE, existing, file_source, open_bytes, side_document, walk
from funes_assets.sources.jsonl import MAX_LINE_BYTES, Lines
from funes_assets.sources.model import Reading, Source
from funes_assets.sources.readers import claude
from funes_assets.sources.readers.codex.items import is_item, is_record, item_blocks
from funes_assets.sources.session import MALFORMED
from funes_assets.sources.sqlite import one_row, snapshot
from recall_service.agent_homes import variable

FOLDERS = ("sessions", "archived_sessions")
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
NAME = re.compile(rf"rollout-.*?-(?P<thread>{_UUID})(?:_(?P<page>{_UUID}))?\.jsonl(?:\.zst)?")
_PATTERNS = ("rollout-*.jsonl", "rollout-*.jsonl.zst")


@dataclass(frozen=True)
class History:
    """What some rollouts hold, in brief."""

    turns: set[str] = field(default_factory=set)
    items: set[str] = field(default_factory=set)
    spawns: dict[str, str] = field(default_factory=dict)
    """By a subagent's id, the call that started it."""


def discover(place: Path) -> Iterator[Source]:
    for path, status in walk(place, *_PATTERNS):
        if path.suffix != ".zst" or not existing([path.with_suffix("")]):
            key = path.name.removesuffix(".zst") if NAME.fullmatch(path.name) else None
            yield file_source("codex", path, status, key)


def turn_mark(record: Json) -> str:
    return as_text(dig(record, "payload", "turn_id"))


def parent_of(meta: Json) -> str:
    spawned_by = dig(meta, "source", "subagent", "thread_spawn", "parent_thread_id")
    return as_text(meta.get("forked_from_id") or meta.get("parent_thread_id") or spawned_by)


def history_of(thread_id: str, child: Path) -> History | None:
    """None where the thread is gone."""
    paths = _threads(child, thread_id).get(thread_id, set()) - {child}
    return _together(paths) if paths else None


def history_of_siblings(parent_id: str, child: Path) -> History:
    """What the earlier forks of the same parent hold."""
    older = (path for paths in _threads(child, parent_id).values() for path in paths if path.name < child.name)
    return _together({path for path in older if _keeps_copy_of(path) == parent_id})


def _together(paths: set[Path]) -> History:
    parts = [_history(rollout) for path in sorted(paths) for rollout in discover(path)]
    return History(
        {turn for part in parts for turn in part.turns},
        {item for part in parts for item in part.items},
        {thread: call for part in reversed(parts) for thread, call in part.spawns.items()},
    )


@lru_cache(maxsize=128)  # Each fork asks about all of its earlier siblings.
def _history(rollout: Source) -> History:
    history = History()
    # A failure is counted when that rollout itself is read. What it cannot vouch for is kept.
    with suppress(*UNREADABLE):
        for record in Lines(rollout.path, Reading(), is_record):
            with suppress(*MALFORMED):
                _note(history, record)
    return history


def _note(history: History, record: Json) -> None:
    item = record.get("payload", record)
    if mark := turn_mark(record):
        history.turns.add(mark)
    elif record.get("type") == "response_item" or is_item(record):
        history.items.add(make.fingerprint(item_blocks(item)))
    spawned = as_text(item.get("output")).startswith('{"agent_id"') and unpacked(item["output"])["agent_id"]
    if thread := as_text(spawned or item.get("new_thread_id")):
        history.spawns.setdefault(thread, as_text(item.get("call_id")))


@lru_cache(maxsize=1 << 16)
def _keeps_copy_of(rollout: Path) -> str:
    """Its parent, unless its header marks the copy, which is then never stored."""
    try:
        with open_bytes(rollout) as stream:
            meta = as_object(dig(decode(stream.readline(MAX_LINE_BYTES)), "payload"))
    except (*UNREADABLE, *MALFORMED):
        return ""
    return "" if meta.get("subagent_history_start_ordinal") else parent_of(meta)


def _home(rollout: Path) -> Path | None:
    return next((folder.parent for folder in rollout.parents if folder.name in FOLDERS), None)


def _threads(child: Path, wanted: str) -> dict[str, set[Path]]:
    """Each thread's files, from a listing that is made again only when it turns out to be stale."""
    folders = tuple(home / name for name in FOLDERS) if (home := _home(child)) else (child.parent,)
    threads = _listing(folders)
    if child not in threads[_thread_of(child)] or set(existing(threads[wanted])) != threads[wanted]:
        _listing.cache_clear()
    return _listing(folders)


@lru_cache(maxsize=1)
def _listing(folders: tuple[Path, ...]) -> dict[str, set[Path]]:
    threads = defaultdict(set)
    for path, _ in (found for folder in folders for found in walk(folder, *_PATTERNS)):
        threads[_thread_of(path)].add(path)
    return threads


def _thread_of(path: Path) -> str:
    return name["thread"] if (name := NAME.fullmatch(path.name)) else ""


def given_name(rollout: Path, thread_id: str) -> str:
    """Newer builds keep a thread's name in their state database, and older ones in an index."""
    if not (home := _home(rollout)):
        return ""
    for path, _ in (found for store in _state_stores(home) for found in walk(store)):
        with suppress(sqlite3.Error), snapshot(path) as database:
            if name := as_text(one_row(database, "SELECT * FROM threads WHERE id = ?", thread_id).get("name")):
                return name
    for path, status in walk(home / "session_index.jsonl"):
        return _indexed_names(file_source("codex", path, status)).get(thread_id, "")
    return ""


def _state_stores(home: Path) -> list[Path]:
    stores = (variable("CODEX_SQLITE_HOME") or home).glob("state_*.sqlite")
    return sorted(stores, key=lambda store: (len(store.name), store.name))[-1:]


@lru_cache(maxsize=1)
def _indexed_names(index: Source) -> dict[str, str]:
    try:
        entries = Lines(index.path, Reading(), lambda entry: "thread_name" in entry)
        return {as_text(entry.get("id")): as_text(entry.get("thread_name")) for entry in entries}
    except UNREADABLE:
        return {}


def original_is_here(rollout: Path, thread_id: str) -> bool:
    """Whether the transcript that Codex imported a thread from is still where its own reader looks."""
    ledger = side_document(home / "external_agent_session_imports.json") if (home := _home(rollout)) else None
    for entry in as_objects(dig(ledger, "records")):
        if entry.get("imported_thread_id") == thread_id and (recorded := as_text(entry.get("source_path"))):
            name = PureWindowsPath(recorded)
            copies = existing(place / name.parent.name / name.name for place in claude.places())
            return bool(copies or (".cursor" in name.parts and existing([Path(recorded)])))
    return False
