"""Finding rows of one version of a table: by a search, or by a key."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import lance
import pyarrow as pa
import pyarrow.compute as pc

from recall_service.store.filters import all_of, one_of
from recall_service.store.indexes import unindexed_fragments

PARTITIONS_PROBED = 12
DISTANCE = "_distance"


class Rows:
    """Every call reads the files, which suits a process that asks once. A server has `HeldRows`."""

    def __init__(self, table: lance.LanceDataset) -> None:
        self.table = table

    def search(self, columns: Sequence[str], score: str, where: str | None, **query: Any) -> pa.Table:
        """What a search by words or by a vector finds among the rows that pass, in its order, with its `score`."""
        return self.table.scanner([*columns, score], where, prefilter=True, **query).to_table()

    def nearest(self, columns: Sequence[str], vector: Any, count: int, where: str | None) -> pa.Table:
        """The closest first, with their `_distance`, which is 1 less the cosine.

        For cosine, Lance's index gives twice that. Asked for both kinds of rows at once, Lance reads every vector that
        the index found to measure it again, which takes five times as long. So each kind is searched by itself.
        """
        query = {"column": "vector", "q": vector, "k": count, "metric": "cosine"}
        if not self._vector_indexes:
            return self.search(columns, DISTANCE, where, nearest=query)
        probing = query | {"minimum_nprobes": PARTITIONS_PROBED}
        found = self.search(columns, DISTANCE, where, nearest=probing, fast_search=True)
        found = found.set_column(len(columns), DISTANCE, pc.divide(found[DISTANCE], pa.scalar(2, pa.float32())))
        if not self._unindexed:
            return found
        rest = self.search(columns, DISTANCE, where, nearest=query | {"use_index": False}, fragments=self._unindexed)
        return pa.concat_tables([found, rest], promote_options="default").sort_by(DISTANCE)[:count]

    @cached_property
    def _vector_indexes(self) -> list[Any]:
        return list(self.table.describe_indices())

    @cached_property
    def _unindexed(self) -> list[lance.LanceFragment]:
        return unindexed_fragments(self.table, self._vector_indexes)

    def having(
        self, key: str, values: Collection[str | int], columns: Sequence[str], where: str | None = None
    ) -> pa.Table:
        """In no particular order. `key` is `chunk_id` or `session_id`."""
        return self.table.to_table(columns=list(columns), filter=all_of(one_of(key, sorted(values)), where))
