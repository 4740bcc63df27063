"""Finding rows of one version of a table: by a search, or by a key."""

from collections.abc import Collection, Sequence
from typing import Any

import lance
import pyarrow as pa

from recall_service.store.filters import all_of, one_of


class Rows:
    """Every call reads the files, which suits a process that asks once. A server has `HeldRows`."""

    def __init__(self, table: lance.LanceDataset) -> None:
        self.table = table

    def search(self, columns: Sequence[str], score: str, where: str | None, **query: Any) -> pa.Table:
        """What a search by words or by a vector finds among the rows that pass, in its order, with its `score`."""
        return self.table.to_table(columns=[*columns, score], filter=where, prefilter=True, **query)

    def having(
        self, key: str, values: Collection[str | int], columns: Sequence[str], where: str | None = None
    ) -> pa.Table:
        """In no particular order. `key` is `chunk_id` or `session_id`."""
        return self.table.to_table(columns=list(columns), filter=all_of(one_of(key, sorted(values)), where))
