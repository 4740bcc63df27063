"""Reading another program's live SQLite database without disturbing it, a session to a source."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from funes_assets.sources.fields import Json
from funes_assets.sources.files import existing, file_source, head, path_key, walk
from funes_assets.sources.model import Reading, Source, Turn
from funes_assets.sources.session import counted, note_unknown

_BUSY_TIMEOUT_S = 2
_LISTED = "listed"

Listing = Callable[[sqlite3.Connection], Iterable[tuple[object, ...]]]
"""Gives each session's id, its number of rows, and any further values that change when it does."""


@contextmanager
def snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """A read-only connection inside one transaction. It sees what is still in the write-ahead log."""
    path = path.resolve()
    # Where the log's index cannot be created, SQLite opens only what it is told is immutable. With no log, it is.
    frozen = not os.access(path.parent, os.W_OK) and not existing([Path(f"{path}-wal")])
    uri = f"{path.as_uri()}?mode=ro{'&immutable=1' if frozen else ''}"
    with closing(sqlite3.connect(uri, uri=True, timeout=_BUSY_TIMEOUT_S, isolation_level=None)) as database:
        database.text_factory = lambda data: data.decode(errors="replace")
        database.execute("BEGIN")
        yield database


def columns(database: sqlite3.Connection, table: str) -> set[str]:
    """Empty where there is no such table."""
    return {name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", [table])}


def rows(database: sqlite3.Connection, query: str, *parameters: object) -> Iterator[Json]:
    found = database.execute(query, parameters)
    names = [column[0] for column in found.description]
    return (dict(zip(names, row, strict=True)) for row in found)


def one_row(database: sqlite3.Connection, query: str, *parameters: object) -> Json:
    return next(rows(database, query, *parameters), {})


def is_database(path: Path) -> bool:
    return head(path).startswith(b"SQLite format 3\0")


def has_columns(path: Path, table: str, *names: str) -> bool:
    if not is_database(path):
        return False
    try:
        with snapshot(path) as database:
            return columns(database, table) >= set(names)
    except sqlite3.Error:
        return False


def session_sources(reader: str, place: Path, listing: Listing, *patterns: str) -> Iterator[Source]:
    """A source for each session, and one with no `part` for the store itself, which `check_store` reads."""
    for path, status in walk(place, *patterns):
        try:
            with snapshot(path) as database:
                sessions = list(listing(database))
        except sqlite3.Error:
            yield file_source(reader, path, status)
            continue
        yield Source(reader, path_key(path), path, _LISTED, 0)
        for session, count, *marks in sessions:
            signature = ":".join(map(str, (count, *marks)))
            # A guess at the size: measuring it would read every row.
            yield Source(reader, path_key(path, str(session)), path, signature, int(str(count)) << 10, str(session))


def check_store(source: Source, reading: Reading, listing: Listing) -> Iterator[Turn]:
    """Yields nothing. It fails for a store that cannot be opened, and counts the tables of one whose schema is new."""
    if source.signature != _LISTED:
        with snapshot(source.path) as database:
            tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            try:
                list(listing(database))
            except sqlite3.OperationalError:
                for (name,) in counted(tables, reading):
                    note_unknown(reading, name)
    return iter(())


def without_migrated(sources: list[Source]) -> list[Source]:
    """Leave out a JSONL file that is named after a session of a database, which holds at least as much."""
    stored = {source.part for source in sources}
    return [source for source in sources if source.path.suffix != ".jsonl" or source.path.stem not in stored]
