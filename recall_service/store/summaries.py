"""What is worked out from each fragment of the chunks and kept, so that a read never goes through them all again.

A fragment's file never changes, so neither does its summary. Any summary can be removed, and is then made afresh.
"""

import functools
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary

import lance
import pyarrow as pa

from recall_service.files import write_atomically
from recall_service.store.memory import Memory

FOLDER = "summaries"
SAVED_ROWS = 500
"""A smaller fragment is soon merged away, and is read about as quickly as a file."""


@dataclass(frozen=True)
class Summaries:
    """Those of one kind."""

    name: str
    """It ends in a number, which is raised when the same rows would give another summary."""
    make: Callable[[lance.LanceDataset, lance.LanceFragment], pa.Table]
    follows_deletions: bool = True
    """Otherwise a summary may still tell of rows that were deleted since."""
    _known: WeakKeyDictionary[Memory, dict[str, pa.Table]] = field(default_factory=WeakKeyDictionary)
    _making: threading.Lock = field(default_factory=threading.Lock)

    def read(self, memory: Memory, chunks: lance.LanceDataset) -> dict[int, pa.Table]:
        """By the id of each fragment."""
        fragments = {
            f"{data_file}.{self.name}.{deletions * self.follows_deletions}.arrow": fragment
            for data_file, deletions, fragment in _fragments(chunks)
        }
        with self._making:
            known = self._known.get(memory, {})
            self._known[memory] = known = {name: known[name] for name in fragments.keys() & known}
            for name in fragments.keys() - known:
                known[name] = self._summary(memory, chunks, fragments[name], memory.folder / FOLDER / name)
        return {fragment.fragment_id: known[name] for name, fragment in fragments.items()}

    def _summary(
        self, memory: Memory, chunks: lance.LanceDataset, fragment: lance.LanceFragment, path: Path
    ) -> pa.Table:
        with suppress(OSError, pa.ArrowException):
            saved = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
            saved.validate(full=True)
            return saved
        summary = self.make(chunks, fragment).combine_chunks()
        if fragment.physical_rows >= SAVED_ROWS:
            with suppress(OSError):  # A full disk or a home that cannot be written still answers.
                for outdated in path.parent.glob(f"{path.name.rpartition('-')[0]}-*"):
                    outdated.unlink()
                write_atomically(path, _encoded(summary))
            sweep_summaries(memory)  # An erasure may have swept just before this was saved.
        return summary


def sweep_summaries(memory: Memory) -> None:
    """Remove those of fragments that are gone. An erasure calls it once it has rewritten the data files."""
    saved = list((memory.folder / FOLDER).glob("*"))
    chunks = memory.reading(memory.chunks)
    alive = set() if chunks is None else {data_file for data_file, _, _ in _fragments(chunks)}
    for path in saved:
        if path.name.lstrip(".").partition(".")[0] not in alive:
            path.unlink(missing_ok=True)


def drop_summaries(memory_folder: Path) -> None:
    shutil.rmtree(memory_folder / FOLDER, ignore_errors=True)


@functools.lru_cache(maxsize=2)
def _fragments(chunks: lance.LanceDataset) -> list[tuple[str, int, lance.LanceFragment]]:
    """With the name of each one's data file, and how many rows it has lost."""
    return [(Path(one.metadata.files[0].path).stem, one.num_deletions, one) for one in chunks.get_fragments()]


def _encoded(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as file:
        file.write_table(table)
    return bytes(sink.getvalue().to_pybytes())
