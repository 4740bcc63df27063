"""This host's own records, in SQLite: which sources were read, and how each kind of work last went. No text."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

import msgspec

from recall_service.errors import MemoryUnusable
from recall_service.settings import Settings
from recall_service.times import now_ms

_TABLES = """
CREATE TABLE IF NOT EXISTS sources (reader TEXT, key TEXT, stamp TEXT, record BLOB, PRIMARY KEY (reader, key));
CREATE TABLE IF NOT EXISTS outcomes (task TEXT PRIMARY KEY, record BLOB);
"""


class Skipped(msgspec.Struct, frozen=True):
    path: str
    reason: str
    count: int


class SourceRecord(msgspec.Struct, frozen=True, kw_only=True):
    reader: str
    key: str
    path: str
    signature: str
    recipe: str
    """A hash of the reader's version and the settings that shaped the read. When it changes, all is read again."""
    size_bytes: int
    read_ms: int
    cursor: str = "{}"
    records: int = 0
    turns: int = 0
    skipped: dict[str, int] = {}
    unknown: dict[str, int] = {}
    error: str | None = None
    """Why the source could not be read to its end."""

    @property
    def losses(self) -> list[Skipped]:
        reasons = self.skipped | ({self.error: 1} if self.error else {})
        return [Skipped(self.path, reason, count) for reason, count in reasons.items()]


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    task: str
    at_ms: int
    succeeded_ms: int | None
    error: str | None


def source_stamps(settings: Settings) -> dict[tuple[str, str], str]:
    """Each source's `stamp` when it was last read."""
    with _opened(settings) as ledger:
        return {(reader, key): stamp for reader, key, stamp in ledger.execute("SELECT reader, key, stamp FROM sources")}


def stamp(recipe: str, signature: str) -> str:
    return f"{recipe} {signature}"


def read_sources(settings: Settings, keys: Iterable[tuple[str, str]] | None = None) -> list[SourceRecord]:
    """The records of these (reader, key) pairs, or of all."""
    with _opened(settings) as ledger:
        if keys is None:
            rows = ledger.execute("SELECT record FROM sources").fetchall()
        else:
            query = "SELECT record FROM sources WHERE reader = ? AND key = ?"
            rows = [row for key in keys for row in ledger.execute(query, key)]
    return [msgspec.json.decode(record, type=SourceRecord) for (record,) in rows]


def mark_read(settings: Settings, records: Iterable[SourceRecord]) -> None:
    """Call this only after the sources' rows are in."""
    rows = [(record.reader, record.key, stamp(record.recipe, record.signature), _encode(record)) for record in records]
    with _opened(settings, writing=True) as ledger:
        ledger.executemany("INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?)", rows)


def record_outcome(settings: Settings, task: str, error: str | None = None) -> None:
    """Note that a task such as `index`, `embed`, `pull` or `push` ran. `status` shows the error until it next works."""
    at_ms = now_ms()
    before = read_outcomes(settings).get(task)
    succeeded_ms = at_ms if error is None else before.succeeded_ms if before else None
    outcome = Outcome(task=task, at_ms=at_ms, succeeded_ms=succeeded_ms, error=error)
    with _opened(settings, writing=True) as ledger:
        ledger.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?)", (task, _encode(outcome)))


def read_outcomes(settings: Settings) -> dict[str, Outcome]:
    with _opened(settings) as ledger:
        rows = ledger.execute("SELECT task, record FROM outcomes").fetchall()
    return {task: msgspec.json.decode(record, type=Outcome) for task, record in rows}


_encode = msgspec.json.encode


@contextmanager
def _opened(settings: Settings, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
    # Beside the tables, so that a memory that is deleted or restored takes along its record of what it holds.
    path = settings.memory_dir / "ledger.db"
    if writing:
        settings.create_home()
        path.parent.mkdir(mode=0o700, exist_ok=True)
    try:
        with closing(sqlite3.connect(path if writing or path.exists() else ":memory:", timeout=60)) as ledger, ledger:
            ledger.executescript(_TABLES)
            yield ledger
    except sqlite3.OperationalError as error:
        raise MemoryUnusable(f"Cannot use {path}: {error}. Check its permissions and the free disk space.") from None
    except sqlite3.DatabaseError:
        raise MemoryUnusable(f"{path} is damaged. Delete that file and run `funes index`: no text is lost.") from None
