"""Cursor keeps a chat in up to three stores. This finds them, and reads each chat from the fullest one."""

from collections.abc import Iterator
from pathlib import Path

from funes_assets.sources import cursor_cli, cursor_editor
from funes_assets.sources.files import application_folders, existing, file_sources, variable, walk
from funes_assets.sources.model import Reader, Reading, Source, Turn
from funes_assets.sources.sqlite import has_columns, is_database, session_sources


def _editor_stores() -> list[Path]:
    return [folder / "User/globalStorage/state.vscdb" for folder in application_folders("Cursor")]


def _cli_folder() -> Path:
    return variable("CURSOR_CONFIG_DIR") or Path.home() / ".cursor"


def places() -> list[Path]:
    other_chats = existing(folder / "chats" for folder in application_folders("cursor")[:1])
    return [*_editor_stores(), _cli_folder() / "chats", *other_chats, _cli_folder() / "projects"]


def discover(place: Path) -> list[Source]:
    if place.name == "projects":
        transcripts = [s for folder in sorted(place.glob("*/agent-transcripts")) for s in _transcripts(folder)]
        fuller = [*_editor_stores(), place.with_name("chats")] if transcripts else []
        elsewhere = {source.part for store in fuller for source in discover(store)}
        return [source for source in transcripts if source.path.stem not in elsewhere]
    if place.suffix == ".jsonl":
        return _transcripts(place)
    if place.name == "chats" or place.name == "store.db":
        return [cursor_cli.store_source(path, status) for path, status in walk(place, "store.db")]
    return list(session_sources("cursor", place, cursor_editor.chats, "*.vscdb"))


def _transcripts(place: Path) -> list[Source]:
    return file_sources("cursor", place, "*.jsonl")


def read(source: Source, reading: Reading) -> Iterator[Turn]:
    if source.path.suffix == ".jsonl":
        return cursor_cli.read_transcript(source, reading)
    return (cursor_cli.read_store if source.path.name == "store.db" else cursor_editor.read)(source, reading)


def recognises(path: Path) -> bool:
    if not is_database(path):
        return path.suffix == ".jsonl" and cursor_cli.is_transcript(path)
    return (
        has_columns(path, "blobs", "id", "data")
        if path.name == "store.db"
        else has_columns(path, "cursorDiskKV", "key")
    )


READER = Reader("cursor", 1, places, discover, read, recognises)
