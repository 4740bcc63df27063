"""A table's small columns, held by a server. Reading a few hundred scattered rows costs more than searching does.

A fragment never changes except by deletion, so a new version costs only its new fragments. Text is never held.
"""

import copy
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recall_service.store.lookups import Rows

ADDRESS = "_rowid"
"""The fragment's id in the upper half, and the row's place in that fragment in the lower."""
_OF_ANY_TABLE = ("chunk_id", "text_hash", "ts_ms")
_OF_CHUNKS = (
    *("session_id", "seq", "place", "start", "block_chars", "project", "agent", "role", "block_type", "failed"),
    *("tool_use_id", "host", "tool_name", "author", "parent_session_id", "subagent", "block_id"),
)
# A part is merged into the next unless it is this many times as large, so a row is copied only log(n) times.
GROWTH, SMALL_PART_ROWS = 6, 3000
Places = NDArray[np.integer[Any]]
FragmentKey = tuple[int, str, int]


def fragments_of(table: lance.LanceDataset) -> dict[FragmentKey, lance.LanceFragment]:
    """In the table's order. Two fragments with one key hold the same rows."""
    return {(one.fragment_id, one.data_files()[0].path, one.num_deletions): one for one in table.get_fragments()}


class _Index:
    def __init__(self, column: pa.Array) -> None:
        is_coded = pa.types.is_dictionary(column.type)
        self._codes = {name: code for code, name in enumerate(column.dictionary.to_pylist())} if is_coded else None
        keys = (column.indices if is_coded else column).to_numpy()
        self._order = np.argsort(keys).astype(np.int32)
        self._keys = keys[self._order]

    def find(self, values: Collection[Any]) -> Places:
        known = values if self._codes is None else [self._codes[name] for name in values if name in self._codes]
        wanted = np.unique(np.fromiter(known, self._keys.dtype))
        firsts = np.searchsorted(self._keys, wanted)
        counts = np.searchsorted(self._keys, wanted, side="right") - firsts
        runs: Places = np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        return self._order[runs]


class _Part:
    """The rows of some fragments, by address. `current` are those that the table still has."""

    def __init__(self, rows: pa.Table, current: dict[FragmentKey, int]) -> None:
        rows = rows.unify_dictionaries().combine_chunks()
        self.addresses = rows[ADDRESS].to_numpy()
        if np.any(self.addresses[1:] < self.addresses[:-1]):
            rows = rows.take(np.argsort(self.addresses))
            self.addresses = rows[ADDRESS].to_numpy()
        self.rows = pa.record_batch([_narrowed(column.chunk(0)) for column in rows.columns], rows.column_names)
        self.current = current
        self._indexes = {key: _Index(self.rows[key]) for key in ("chunk_id", "session_id") if key in rows.schema.names}

    def __len__(self) -> int:
        return sum(self.current.values())

    def within(self, fragments: Collection[FragmentKey]) -> "_Part":
        part = copy.copy(self)
        part.current = {key: rows for key, rows in self.current.items() if key in fragments}
        return part

    def find(self, key: str, values: Any) -> Places:
        if key != ADDRESS:
            return self.only_current(self._indexes[key].find(values))
        places = np.searchsorted(self.addresses, values).clip(max=len(self.addresses) - 1)
        return self.only_current(places[self.addresses[places] == values])

    def only_current(self, places: Places) -> Places:
        if len(self) == len(self.addresses):
            return places
        return places[np.isin(self.addresses[places] >> 32, [fragment_id for fragment_id, _, _ in self.current])]

    def ranks(self, places: Places) -> Places:
        """Among the rows of their fragments that are not deleted."""
        ranks: Places = places - np.searchsorted(self.addresses, self.addresses[places] >> 32 << 32)
        return ranks


class HeldRows(Rows):
    def __init__(self, table: lance.LanceDataset, earlier: "HeldRows | None") -> None:
        """`earlier` is of any other version of the table, and stays as it is for those who are still reading it."""
        super().__init__(table)
        names = (*_OF_ANY_TABLE, *_OF_CHUNKS) if "session_id" in table.schema.names else _OF_ANY_TABLE
        self._fields = {field.name: field for field in table.schema} | {ADDRESS: pa.field(ADDRESS, pa.uint64())}
        self._held = [*names, ADDRESS]
        self._fragments = fragments_of(table)
        self._parts: list[_Part] = self._updated(earlier._parts if earlier else [])

    def search(self, columns: Sequence[str], score: str, where: str | None, **query: Any) -> pa.Table:
        found = super().search([], score, where, with_row_id=True, **query)
        rows = self._read(ADDRESS, found[ADDRESS].to_numpy(), [*columns, ADDRESS])
        rows = rows.take(pc.index_in(found[ADDRESS], rows[ADDRESS]))
        return rows.select(columns).append_column(score, found[score])

    def having(
        self, key: str, values: Collection[str | int], columns: Sequence[str], where: str | None = None
    ) -> pa.Table:
        return super().having(key, values, columns, where) if where else self._read(key, values, columns)

    def _read(self, key: str, values: Any, columns: Sequence[str]) -> pa.Table:
        found = [(part, places) for part in self._parts if len(places := np.sort(part.find(key, values)))]
        if not found:
            return self._schema(columns).empty_table()
        held = [name for name in columns if name in self._held]
        schema = self._schema(held)
        batches = [part.rows.select(held).take(places).cast(schema) for part, places in found]
        arrays = dict(zip(held, pa.Table.from_batches(batches).columns, strict=True))
        if stored := [name for name in columns if name not in self._held]:
            positions = [self._firsts[part.addresses[places] >> 32] + part.ranks(places) for part, places in found]
            arrays |= zip(stored, self.table.take(pa.array(np.concatenate(positions)), stored).columns, strict=True)
        return pa.table([arrays[name] for name in columns], list(columns))

    def _schema(self, columns: Sequence[str]) -> pa.Schema:
        return pa.schema([self._fields[name] for name in columns])

    @cached_property
    def _firsts(self) -> Places:
        """By a fragment's id, the position of its first row in this version."""
        sizes = {key: rows for part in self._parts for key, rows in part.current.items()}
        ids, counts = [key[0] for key in self._fragments], [sizes.get(key, 0) for key in self._fragments]
        firsts = np.zeros(max(ids) + 1, np.int64)
        firsts[ids] = np.cumsum(counts) - counts
        return firsts

    def _updated(self, earlier: list[_Part]) -> list[_Part]:
        parts = sorted(filter(len, (part.within(self._fragments) for part in earlier)), key=len, reverse=True)
        new = {key: one for key, one in self._fragments.items() if not any(key in part.current for part in parts)}
        sizes = {key: rows for key, one in new.items() if (rows := one.count_rows())}
        if not sizes:
            return parts
        scanner = self.table.scanner(self._held[:-1], fragments=[new[key] for key in sizes], with_row_id=True)
        batches = [_coded(batch) for batch in scanner.to_batches() if len(batch)]
        while parts and len(parts[-1]) <= max(GROWTH * sum(sizes.values()), SMALL_PART_ROWS):
            part = parts.pop()
            rows = part.rows.take(part.only_current(np.arange(len(part.rows))))
            batches.insert(0, _coded(rows.cast(self._schema(self._held))))
            sizes |= part.current
        return [*parts, _Part(pa.Table.from_batches(batches), sizes)]


def _coded(rows: pa.RecordBatch) -> pa.RecordBatch:
    coded = [column.dictionary_encode() if pa.types.is_string(column.type) else column for column in rows.columns]
    return pa.record_batch(coded, rows.column_names)


def _narrowed(column: pa.Array) -> pa.Array:
    """Most labels have few values, and their codes need a byte or two."""
    if pa.types.is_dictionary(column.type):
        return column.cast(pa.dictionary(pa.from_numpy_dtype(np.min_scalar_type(len(column.dictionary))), pa.string()))
    return column
