"""A memory folder: opening its tables, reading them while others write, and its one lock."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import lance
import numpy as np
import pyarrow as pa
from tenacity import Retrying, retry_if_exception, stop_after_attempt

from recall_service.errors import is_unreadable_table
from recall_service.store.filters import all_of, one_of
from recall_service.store.held_rows import HeldRows
from recall_service.store.locks import write_lock
from recall_service.store.lookups import Rows
from recall_service.store.rows import WHOLE_COLUMNS, whole_blocks
from recall_service.store.schema import CHUNK_SCHEMA, CHUNKS, StoredBlock
from recall_service.store.state import MemoryState, ModelIdentity, read_state

READING_ORDER = ("session_id", "agent", "seq", "ts_ms", "turn_id", "place")
BATCH_BLOCKS = 4000
BATCH_CHARS = 8_000_000
INDEX_CACHE_BYTES = 1 << 30
READ_ATTEMPTS = 4
Result = TypeVar("Result")
Finder = Callable[[lance.LanceDataset, list[str]], pa.Table]
"""Given the chunks table and the columns to read."""
_retrying = ContextVar("retrying", default=False)


def vectors_table(model: ModelIdentity) -> str:
    return f"vectors_{model.fingerprint}"


class Memory:
    """Cheap to make, safe to share between threads, and never creates anything until it is written to."""

    verifies = True

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.derived_folder = folder / "derived"
        """Tables that are rebuilt from stored blocks alone. Every erasure reaches them."""
        self._open: dict[str, lance.LanceDataset] = {}
        self._held: dict[str, HeldRows] | None = None
        self._holding = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Path, ...]]:
        """Another process opens its own tables."""
        return type(self), (self.folder,)

    @property
    def state(self) -> MemoryState:
        return read_state(self.folder)

    def table_path(self, name: str) -> Path:
        return self.folder / f"{name}.lance"

    def table_names(self) -> list[str]:
        read_state(self.folder)
        return sorted(path.stem for path in self.folder.glob("[!.]*.lance"))

    def table(self, name: str) -> lance.LanceDataset | None:
        """The table's newest version, if it exists. A handle never changes, so one query sees one version."""
        known = self._open.get(name)
        if known is None:
            read_state(self.folder)  # Migrates an older format, and refuses a newer one, before anything is misread.
        if not self.table_path(name).exists():
            return None
        if known is None or (latest := known.latest_version) < known.version:
            known = lance.dataset(self.table_path(name), index_cache_size_bytes=INDEX_CACHE_BYTES)
        elif latest > known.version:
            known = known.checkout_version(latest)
        self._open[name] = known
        return known

    def reopen(self) -> None:
        """For a folder that may have been made anew, where a version's number says nothing."""
        self._open.clear()

    def chunks(self) -> lance.LanceDataset | None:
        return self.table(CHUNKS)

    def vectors(self, model: ModelIdentity) -> lance.LanceDataset | None:
        return self.table(vectors_table(model))

    def hold_rows(self) -> None:
        """For a process that answers many queries: from now on `rows` keeps each table's small columns."""
        self._held = self._held or {}

    def rows(self, table: lance.LanceDataset) -> Rows:
        """Of a handle that this memory gave out. Their text is as stored, and never masked."""
        if self._held is None:
            return Rows(table)
        with self._holding:
            if (held := self._held.get(table.uri)) is None or held.table is not table:
                held = self._held[table.uri] = HeldRows(table, held)
            return held

    def reading(self, read: Callable[[], Result]) -> Result:
        """Run a read that opens its own tables. Readers take no lock, so upkeep may remove a version under one."""
        if _retrying.get():  # The outermost read starts over, or the attempts would multiply.
            return read()
        retrying = Retrying(
            retry=retry_if_exception(is_unreadable_table),
            stop=stop_after_attempt(READ_ATTEMPTS),
            sleep=lambda _: self._open.clear(),
            reraise=True,
        )
        token = _retrying.set(True)
        try:
            return retrying(read)
        finally:
            _retrying.reset(token)

    def select(self, columns: Sequence[str], where: str | None = None, **options: Any) -> pa.Table:
        """Columns of the chunk rows that match, in no particular order."""
        return self._select(columns, lambda chunks, names: chunks.to_table(columns=names, filter=where, **options))

    def having(self, key: str, values: Collection[str | int], columns: Sequence[str]) -> pa.Table:
        """As `select`, for the rows with one of these values of `chunk_id` or `session_id`. A server is quicker so."""
        return self._select(columns, lambda chunks, names: self.rows(chunks).having(key, values, names))

    def _select(self, columns: Sequence[str], find: Finder) -> pa.Table:
        def read() -> pa.Table:
            if (chunks := self.chunks()) is None:
                return CHUNK_SCHEMA.empty_table().select(columns)
            return find(chunks, list(columns))

        return self.reading(read)

    def count(self, where: str | None = None) -> int:
        return self.reading(lambda: 0 if (chunks := self.chunks()) is None else int(chunks.count_rows(where)))

    def heads(self, columns: Sequence[str], where: str | None = None) -> pa.Table:
        """A row for each block that matches. Its `text` is the first chunk alone."""
        return self.select(columns, all_of("start = 0", where))

    def blocks(self, where: str | None = None) -> Iterator[StoredBlock]:
        """Whole blocks, session by session in reading order, in bounded memory. `where` names block columns."""
        for batch in self.block_batches(self.heads([*READING_ORDER, "block_id", "block_chars"], where)):
            yield from batch

    def block_batches(self, heads: pa.Table) -> Iterator[list[StoredBlock]]:
        """The blocks of these `heads` rows, a few megabytes at a time, in reading order if they have its columns."""
        order = [(name, "ascending") for name in (*READING_ORDER, "block_id") if name in heads.column_names]
        heads = heads.sort_by(order)
        ends = np.cumsum(heads["block_chars"].to_numpy(), dtype=np.int64)
        start = 0
        while start < len(ends):
            fitting = int(np.searchsorted(ends, ends[start] + BATCH_CHARS, side="right"))
            ids = heads["block_id"][start : min(fitting, start + BATCH_BLOCKS)].to_pylist()
            yield self.blocks_by_id(ids)
            start += len(ids)

    def blocks_by_id(self, ids: Sequence[str]) -> list[StoredBlock]:
        """In the order given, less any that are gone or damaged."""
        found = whole_blocks(self.select(WHOLE_COLUMNS, one_of("block_id", ids)), verified=self.verifies)
        return [found[block_id] for block_id in ids if block_id in found]

    def lock(self) -> AbstractContextManager[object]:
        return write_lock(self.folder)
