"""Keeping the derived tables in step with the chunks, and opening them."""

import shutil
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from recall_service.errors import MemoryUnusable, unusable_database
from recall_service.progress import Report
from recall_service.store.connection import BUSY_TIMEOUT_S
from recall_service.store.derived import reading
from recall_service.store.derived.changes import is_current, note_changes
from recall_service.store.derived.folder import derive_lock, drop_derived
from recall_service.store.derived.tables import SCHEMA, VERSION, Rows, add_rows, remove_session, session_rows
from recall_service.store.filters import one_of
from recall_service.store.memory import Memory

FILE = f"work-{VERSION}.db"
GROUP_ROWS = 6000
GROUP_SESSIONS = 250
SPREAD_GROUPS = 32
CACHE_KIB = 65_536

Group = dict[str, int]
"""Sessions that are read together, each with its digest."""
Derived = list[tuple[str, Rows]]
Spread = Callable[[Callable[[Group], Derived], Sequence[Group]], Iterable[Derived]]
"""Like `map`, over several processes."""


@dataclass
class DeriveReport(Report):
    sessions_derived: int = 0
    sessions_left: int = 0
    """Changed, but not derived before the deadline."""
    sessions: int = 0
    """This and the counts below are the tables' rows."""
    edits: int = 0
    commands: int = 0
    commits: int = 0
    failures: int = 0


def update_derived(memory: Memory, *, deadline: float | None = None, spread: Spread | None = None) -> DeriveReport:
    """Derive the sessions that changed, the latest first. `deadline` is on the `time.monotonic` clock."""
    if memory.chunks() is None:
        return DeriveReport()
    try:
        database, derived = _updated_file(memory, deadline, spread)
    except sqlite3.Error as error:
        raise unusable_database(memory.derived_folder, error) from None
    with closing(database):
        names = ("stale", "sessions", "edits", "commands", "commits", "failures")
        return DeriveReport(
            derived, *(database.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in names)
        )


@contextmanager
def derived_tables(memory: Memory, *, deadline: float | None = None) -> Iterator[sqlite3.Connection]:
    """One consistent view of the tables, up to date unless the deadline came first. Rows are read by name."""
    try:
        database = _updated_file(memory, deadline)[0] if memory.chunks() is not None else _new(":memory:")
    except (OSError, sqlite3.OperationalError):  # A full disk or a home that cannot be written still answers.
        database = _new(":memory:")
        while _step(database, memory) is not None:
            pass
    with closing(database):
        try:
            database.execute("BEGIN")
            yield database
        except sqlite3.DatabaseError as error:
            if not _is_damage(error):
                raise
            drop_derived(memory.derived_folder)
            raise MemoryUnusable("The derived tables were damaged, and are made afresh. Try again.") from None


def purge_derived(memory: Memory) -> None:
    """Take off the disk what was derived from blocks that have since changed or gone. The other sessions stay."""
    path = memory.derived_folder / FILE
    with derive_lock(memory.derived_folder):
        if database := _opened(path):
            with closing(database), suppress(sqlite3.Error):
                with database:
                    note_changes(database, memory.chunks())
                    for (session_id,) in database.execute("SELECT session_id FROM stale").fetchall():
                        remove_session(database, session_id)
                    database.execute("INSERT INTO error_words (error_words) VALUES ('rebuild')")
                database.execute("VACUUM")
                return
        shutil.rmtree(memory.derived_folder, ignore_errors=True)


def _updated_file(
    memory: Memory, deadline: float | None, spread: Spread | None = None
) -> tuple[sqlite3.Connection, int]:
    path, derived = memory.derived_folder / FILE, 0
    while True:
        if database := _opened(path):
            is_late = deadline is not None and time.monotonic() >= deadline
            if is_late or is_current(database, memory):
                return database, derived
            database.close()
        with derive_lock(memory.derived_folder):
            derived += _step_file(path, memory, spread)


def _step_file(path: Path, memory: Memory, spread: Spread | None) -> int:
    if (database := _opened(path)) is None:
        shutil.rmtree(path.parent, ignore_errors=True)  # With any file of another version.
        path.parent.mkdir(mode=0o700, exist_ok=True)
        database = _new(path)
    with closing(database):
        try:
            return _step(database, memory, spread) or 0
        except sqlite3.DatabaseError as error:
            if not _is_damage(error):
                raise
    path.unlink(missing_ok=True)
    return 0


def _is_damage(error: sqlite3.DatabaseError) -> bool:
    return type(error) is sqlite3.DatabaseError


def _opened(path: Path) -> sqlite3.Connection | None:
    """None if the file is missing, half made or damaged."""
    try:
        database = _connect(f"{path.absolute().as_uri()}?mode=rw")
    except sqlite3.DatabaseError:
        return None
    try:
        database.execute("SELECT count(*) FROM fragments, (SELECT * FROM stale LIMIT 1)").fetchone()
    except sqlite3.DatabaseError:
        database.close()
        return None
    return database


def _new(path: Path | str) -> sqlite3.Connection:
    database = _connect(path.absolute().as_uri() if isinstance(path, Path) else path)
    database.executescript(f"BEGIN; {SCHEMA} COMMIT;")
    return database


def _connect(address: str) -> sqlite3.Connection:
    database = sqlite3.connect(address, timeout=BUSY_TIMEOUT_S, uri=True)
    database.row_factory = sqlite3.Row
    return database


def _step(database: sqlite3.Connection, memory: Memory, spread: Spread | None = None) -> int | None:
    """One transaction. Gives how many sessions it derived, or None if nothing was left to do."""

    def step() -> int | None:
        database.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
        with database:
            note_changes(database, memory.chunks())
            groups, huge = _next_sessions(database, SPREAD_GROUPS if spread else 1)
            chosen = [*huge, *chain(*groups)]
            for session_id in chosen:
                remove_session(database, session_id)
                database.execute("DELETE FROM stale WHERE session_id = ?", (session_id,))
            for derived in (spread or map)(partial(_derive, memory), groups):
                for session_id, rows in derived:
                    add_rows(database, session_id, rows)
            for session_id, digest in huge.items():
                for rows in session_rows(digest, reading.read_in_parts(memory, session_id)):
                    add_rows(database, session_id, rows)
        return len(chosen) or None

    return memory.reading(step)


def _next_sessions(database: sqlite3.Connection, max_groups: int) -> tuple[list[Group], Group]:
    """The latest stale sessions in groups, and apart from those the ones that are too large to read whole."""
    groups: list[Group] = []
    huge: Group = {}
    room = 0
    for session in database.execute(
        "SELECT * FROM stale ORDER BY last_ms DESC LIMIT ?", (max_groups * GROUP_SESSIONS,)
    ):
        if room <= 0 or len(groups[-1]) == GROUP_SESSIONS:
            if len(groups) == max_groups:
                break
            groups.append({})
            room = GROUP_ROWS
        (huge if session["rows"] > reading.PART_ROWS else groups[-1])[session["session_id"]] = session["digest"]
        room -= session["rows"]
    return [*filter(None, groups)], huge


def _derive(memory: Memory, group: Group) -> Derived:
    parts = {part.blocks[0].session_id: part for part in reading.read_sessions(memory, one_of("session_id", group))}
    return [(name, rows) for name, part in parts.items() for rows in session_rows(group[name], [part])]
