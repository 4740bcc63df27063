"""Rebuilding tables whose files are damaged, from whatever can still be read. A stopped repair can be run again."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import lance
import pyarrow as pa

from recall_service.remote.keys import drop_keys, known_segments
from recall_service.remote.mirror import Listing, bound_mirror
from recall_service.search.replies import counted
from recall_service.settings import Settings
from recall_service.store.indexes import build_indexes
from recall_service.store.memory import BATCH_BLOCKS, CHUNKS, Memory
from recall_service.store.rows import whole_blocks
from recall_service.store.schema import BLOCK_SCHEMA, StoredBlock
from recall_service.store.upkeep import tidy
from recall_service.store.writer import put_blocks
from recall_service.times import now_ms

# What Lance raises for a file that it cannot make sense of.
UNREADABLE = (OSError, ValueError, pa.ArrowException)


@dataclass
class RepairReport:
    rebuilt: list[str] = field(default_factory=list)
    saved_blocks: int = 0
    set_aside: Path | None = None
    """The damaged text table. It may hold the only copy of something, so deleting it is left to its owner."""


def repair_memory(settings: Settings) -> RepairReport:
    memory, report = Memory(settings.memory_dir), RepairReport()
    damaged = memory.table_path(".damaged")
    with memory.lock():
        report.rebuilt = [name for name in memory.table_names() if not _is_sound(memory, name)]
        if report.rebuilt:
            _forget_progress(settings)
        for name in report.rebuilt:
            if name == CHUNKS and not damaged.exists():
                memory.table_path(name).rename(damaged)
            else:
                shutil.rmtree(memory.table_path(name))
        if damaged.exists():
            report.saved_blocks = sum(put_blocks(memory, blocks).added for blocks in _salvage(damaged))
            report.set_aside = damaged.rename(settings.home / f"damaged-{now_ms()}.lance")
        tidy(memory)
    return report


def render_repair(report: RepairReport) -> str:
    if not (report.rebuilt or report.set_aside):
        return "Every table can be read, and their indexes are built anew."
    lines = ["Vectors were damaged, and are dropped."]
    if report.set_aside:
        lines = [
            f"The text table was damaged. Saved {counted(report.saved_blocks, 'block')} from it.",
            f"It is now {report.set_aside}, out of the reach of `forget` and `scrub`. Delete it when all is back.",
        ]
    return "\n".join([*lines, "Run `funes nightly` to bring back the rest from the remote and the transcripts."])


def _is_sound(memory: Memory, name: str) -> bool:
    """Whether every row can be read. Indexes are not examined but replaced, which is as quick and more certain."""
    try:
        table = lance.dataset(memory.table_path(name))
        table.versions()
        for _ in table.to_batches():
            pass
    except UNREADABLE:
        return False
    build_indexes(name, table)  # Outside the `try`, or a full disk would pass for damage.
    return True


def _forget_progress(settings: Settings) -> None:
    """So that every source and every segment is read again."""
    (settings.memory_dir / "ledger.db").unlink(missing_ok=True)
    if mirror := bound_mirror(settings):
        drop_keys(mirror, known_segments(mirror))
        mirror.write("listing", Listing(activations=mirror.listing.activations))


def _salvage(path: Path) -> Iterator[list[StoredBlock]]:
    """The blocks that are whole in the readable files of the newest version that opens."""
    waiting: list[pa.Table] = []
    for rows in _readable_rows(path):
        # A block's chunks may lie in several files, and a part of one must never pass for the whole.
        rows = pa.concat_tables([*waiting, rows])
        ids, chars = rows["block_id"].to_pylist(), Counter[str]()
        for block_id, text in zip(ids, rows["text"].to_pylist(), strict=True):
            chars[block_id] += len(text)
        whole = [chars[block_id] == size for block_id, size in zip(ids, rows["block_chars"].to_pylist(), strict=True)]
        yield list(whole_blocks(rows.filter(whole)).values())
        waiting = [rows.filter([not is_whole for is_whole in whole])]


def _readable_rows(path: Path) -> Iterator[pa.Table]:
    # A manifest is named for its version, counted down from the largest 64-bit number.
    for manifest in sorted(path.glob("_versions/*.manifest")):
        try:
            table = lance.dataset(path, version=2**64 - 1 - int(manifest.stem))
        except UNREADABLE:
            continue
        for fragment in table.get_fragments():
            with suppress(*UNREADABLE):
                columns = [*BLOCK_SCHEMA.names, "start", "block_chars"]
                for batch in fragment.to_batches(columns=columns, batch_size=BATCH_BLOCKS):
                    yield pa.Table.from_batches([batch])
        return
