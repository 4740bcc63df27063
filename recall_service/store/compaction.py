"""Keeping tables quick and small, and taking deleted text off the disk."""

import os
import shutil
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import lance
import pyarrow.compute as pc

from recall_service.store import indexes
from recall_service.store.derived.folder import VIEWS
from recall_service.store.derived.update import purge_derived
from recall_service.store.erasing import remove_covered
from recall_service.store.filters import one_of
from recall_service.store.memory import Memory, vectors_table
from recall_service.store.purging import purge_deleted
from recall_service.store.schema import CHUNKS
from recall_service.store.state import ModelIdentity
from recall_service.store.summaries import sweep_summaries
from recall_service.store.tombstones import read_tombstones
from recall_service.store.writer import ERASE_MARKER, RETITLED_MARKER

SMALL_FRAGMENT_ROWS = 4096
MAX_SMALL_FRAGMENTS = 12
MAX_FRAGMENTS = 64
HURRIED_PATIENCE = 6
# A query lasts milliseconds and starts from the newest version, and `Memory.reading` tries again if its version goes.
KEPT_VERSIONS = 6
MAX_VERSIONS = 30


@dataclass(frozen=True)
class TableShape:
    rows: int
    fragments: int
    index_segments: int


def compact(
    memory: Memory, *, thorough: bool = False, hurried: bool = False, mid_session: bool = False
) -> dict[str, TableShape]:
    """Merge what small writes left behind. It costs next to nothing when there is little, so call it after any write.

    A thorough one also leaves each index in a single segment and drops the vectors of chunks that are gone.
    A hurried one puts up with more pieces, which cost a query a few milliseconds and a merge many seconds.
    Some agents write a new title at every turn, so `mid_session` the old ones wait for the next call without it.
    """
    if not mid_session or (memory.folder / ERASE_MARKER).exists():
        finish_erasing(memory)
    patience = HURRIED_PATIENCE if hurried else 1
    usual_segments = indexes.MAX_SEGMENTS * patience
    shapes = {}
    for name in memory.table_names():
        with memory.lock():
            table = lance.dataset(memory.table_path(name))
            if name != CHUNKS and thorough:
                _drop_orphans(memory, table)
            if name != CHUNKS and indexes.has_outgrown_vector_index(table):
                indexes.build_indexes(name, table)
            # A small fragment between large ones has nothing to merge with, and would count for ever.
            are_small = [fragment.physical_rows < SMALL_FRAGMENT_ROWS for fragment in table.get_fragments()]
            crowded = sum(map(all, pairwise(are_small))) >= MAX_SMALL_FRAGMENTS * patience
            # Lance compacts only neighbours that the same index segments cover, so the segments merge first.
            indexes.index_new_rows(table, slack_rows=0 if thorough or crowded else indexes.SLACK_ROWS)
            indexes.merge_segments(table, max_segments=1 if thorough else usual_segments)
            if crowded:
                indexes.merge_newest_segments(table, max_rows=SMALL_FRAGMENT_ROWS * 2)
                table.optimize.compact_files(target_rows_per_fragment=SMALL_FRAGMENT_ROWS * 2)
            if len(table.get_fragments()) > MAX_FRAGMENTS * patience:
                table.optimize.compact_files(target_rows_per_fragment=4 * table.count_rows() // MAX_FRAGMENTS)
            if thorough or table.count_versions() > MAX_VERSIONS:
                _drop_old_versions(table, keep=1 if thorough else KEPT_VERSIONS)
            segments = max((len(index.segments) for index in table.describe_indices()), default=0)
            shapes[name] = TableShape(table.count_rows(), len(table.get_fragments()), segments)
    return shapes


def finish_erasing(memory: Memory) -> bool:
    """Rewrite every file that still holds deleted or scrubbed text, and say whether there was any such work."""
    markers = [memory.folder / ERASE_MARKER, memory.folder / RETITLED_MARKER]
    if not any(marker.exists() for marker in markers):
        return False
    with memory.lock():
        remove_covered(memory, read_tombstones(memory.folder))
        for name in memory.table_names():
            table = lance.dataset(memory.table_path(name))
            if name != CHUNKS:
                _drop_orphans(memory, table)
            table = purge_deleted(name, table)
            _predate_files(table)
            _drop_old_versions(table, keep=1)
        purge_derived(memory)
        if (memory.folder / ERASE_MARKER).exists():
            shutil.rmtree(memory.derived_folder / VIEWS, ignore_errors=True)
        sweep_summaries(memory)
        for marker in markers:
            marker.unlink(missing_ok=True)
    return True


def drop_vectors(memory: Memory, model: ModelIdentity) -> None:
    """Remove a model's table. It is renamed first, so that a crash leaves no half of one in sight."""
    with memory.lock():
        path, doomed = memory.table_path(vectors_table(model)), memory.table_path(".dropped")
        shutil.rmtree(doomed, ignore_errors=True)
        if path.exists():
            shutil.rmtree(path.rename(doomed))


def _drop_orphans(memory: Memory, vectors: lance.LanceDataset) -> None:
    embedded = pc.unique(vectors.to_table(columns=["chunk_id"])["chunk_id"])
    alive = memory.select(["chunk_id"])["chunk_id"]
    if orphans := embedded.filter(pc.invert(pc.is_in(embedded, alive))).to_pylist():
        vectors.delete(one_of("chunk_id", orphans))


def _predate_files(table: lance.LanceDataset) -> None:
    """Lance spares any file that is newer than the version it keeps, as files are once the clock has been put back."""
    before_s = table.versions()[-1]["timestamp"].timestamp() - 60
    for file in Path(table.uri).rglob("*"):
        if file.parent.name != "_versions" and file.stat().st_mtime > before_s:
            os.utime(file, (before_s, before_s))


def _drop_old_versions(table: lance.LanceDataset, keep: int) -> None:
    # Under the lock no write is in flight, so a file that no version names is a killed writer's.
    table.cleanup_old_versions(retain_versions=keep, delete_unverified=True)
