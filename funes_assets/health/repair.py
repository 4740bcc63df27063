"""Rebuilding tables whose files are damaged, from whatever can still be read. A stopped repair can be run again."""

import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import lance

from recall_service.errors import MemoryUnusable
from recall_service.remote.layout import BLOCKS
from recall_service.settings import Settings
from recall_service.store.compaction import compact
from recall_service.store.connection import DATABASE
from recall_service.store.database import state_db
from recall_service.store.indexes import build_indexes
from recall_service.store.integrity import count_damaged, of_unit_length
from recall_service.store.ledger import forget_sources
from recall_service.store.memory import Memory
from recall_service.store.rows import is_intact
from recall_service.store.schema import CHUNK_SCHEMA, CHUNKS, StoredBlock, text_hash
from recall_service.store.set_aside import UNREADABLE, readable_batches, set_aside, sift_set_aside, vouched_block
from recall_service.store.summaries import drop_summaries
from recall_service.store.writer import put_blocks
from recall_service.sync.keys import read_keys
from recall_service.sync.mirror import bound_mirrors
from recall_service.text import counted


@dataclass
class RepairReport:
    rebuilt: list[str] = field(default_factory=list)
    saved_blocks: int = 0
    set_aside: Path | None = None
    """The damaged text table. It may hold the only copy of something, so it is not deleted."""
    records_lost: bool = False
    """`state.db` was damaged, and is made again from the rows that could be read."""


def repair_memory(settings: Settings) -> RepairReport:
    memory, report = Memory(settings.memory_dir), RepairReport()
    damaged = memory.table_path(".damaged")
    with memory.lock():
        report.records_lost = _salvage_database(memory.folder)
        report.rebuilt = [name for name in memory.table_names() if not _is_sound(memory, name)]
        if report.rebuilt:
            forget_sources(settings)
        if report.rebuilt or report.records_lost or not _has_sound_mirror(settings):
            _forget_pulls(settings)
        for name in report.rebuilt:
            if name == CHUNKS and not damaged.exists():
                memory.table_path(name).rename(damaged)
            else:
                shutil.rmtree(memory.table_path(name))
        if damaged.exists():
            saved = [put_blocks(memory, blocks) for blocks in _salvage(damaged)]
            report.saved_blocks = sum(written.added for written in saved)
            report.set_aside = set_aside(memory, damaged)
            if any(written.forgotten for written in saved):  # The damage kept a forget from finishing.
                sift_set_aside(memory)
        drop_summaries(memory.folder)  # They have no checksums, and are soon made again.
        compact(memory)
    return report


def render_repair(report: RepairReport) -> str:
    if report.records_lost and not (report.rebuilt or report.set_aside):
        return "This host's records were damaged, and are made again. Run `funes nightly` to fill them."
    if not (report.rebuilt or report.set_aside):
        return "Every table can be read, and their indexes are built anew."
    lines = ["Vectors were damaged, and are dropped."]
    if report.set_aside:
        lines = [
            f"The text table was damaged. Saved {counted(report.saved_blocks, 'block')} from it.",
            f"It is now {report.set_aside}. Delete it when all is back.",
            "The next `forget` or `scrub` keeps of it only the readable text that the memory lacks.",
        ]
    return "\n".join([*lines, "Run `funes nightly` to bring back the rest from the remote and the transcripts."])


def _is_sound(memory: Memory, name: str) -> bool:
    """Whether every row reads as written. Indexes are not examined but replaced, which is as quick and more certain."""
    try:
        table = lance.dataset(memory.table_path(name))
        table.versions()
        if name == CHUNKS and table.schema.names != CHUNK_SCHEMA.names:  # It was too damaged to be migrated.
            return False
        for batch in table.to_batches():
            if name == CHUNKS and count_damaged(batch):
                return False
            if name != CHUNKS and of_unit_length(batch).false_count:
                return False
    except UNREADABLE:
        return False
    build_indexes(name, table)  # Outside the `try`, or a full disk would pass for damage.
    return True


def _salvage_database(folder: Path) -> bool:
    """Rows that can still be read are kept, since some cannot be made again: a note's destination, for one."""
    path, damaged = folder / DATABASE, folder / f".damaged-{DATABASE}"
    if path.exists() and not damaged.exists():
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as database:
            if database.execute("PRAGMA integrity_check").fetchone() == ("ok",):
                return False
        path.rename(damaged)
    if not damaged.exists():
        return False
    with state_db(folder, writing=True) as database, closing(sqlite3.connect(damaged)) as old:
        for (table,) in database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
            with suppress(sqlite3.DatabaseError):
                for row in old.execute(f"SELECT * FROM {table}"):
                    database.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
    damaged.unlink()
    return True


def _has_sound_mirror(settings: Settings) -> bool:
    try:
        for mirror in bound_mirrors(settings):
            read_keys(mirror, BLOCKS)
            read_keys(mirror, mirror.manifest.vectors or BLOCKS)
    except MemoryUnusable:
        return False
    return True


def _forget_pulls(settings: Settings) -> None:
    """So that every segment is read again."""
    for mirror in bound_mirrors(settings):
        mirror.keys.clear()
        mirror.documents.clear()
        mirror.pull_again()


def _salvage(table: Path) -> Iterator[list[StoredBlock]]:
    """The blocks that are whole in the data files. No manifest is needed, and `put_blocks` settles among copies."""
    parts: defaultdict[tuple[str, int], dict[int, dict[str, Any]]] = defaultdict(dict)
    for batch in readable_batches(table):
        copies = set()
        for row in filter(is_intact, batch):
            copies.add(copy := (row["block_id"], row["digest"]))
            parts[copy][row["start"]] = row
        whole = {copy: block for copy in copies if (block := _joined(parts[copy]))}
        for copy in whole:  # The others wait, since a block may go on in another file.
            del parts[copy]
        yield list(whole.values())


def _joined(chunks: dict[int, dict[str, Any]]) -> StoredBlock | None:
    text, left = "", dict(chunks)
    while chunk := left.pop(len(text), None):
        text += chunk["text"]
    return vouched_block(chunks[0], text) if 0 in chunks and text_hash(text) == chunks[0]["digest"] else None
