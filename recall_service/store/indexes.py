"""The text, lookup and vector indexes. Callers hold the lock."""

import math
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

import lance

from recall_service.store.schema import CHUNKS

TEXT_COLUMNS = ("text", "terms")
LOOKUP_COLUMNS = ("block_id", "chunk_id", "session_id")
VECTOR_INDEX = "vector_idx"
# Commit hashes stay whole: split at digits they match everything, and the default length limit drops them.
ANALYZER = {
    "analyzer": "code",
    "split_identifiers": True,
    "split_on_numerics": False,
    "stem": True,
    "remove_stop_words": True,
    "max_token_length": 80,
}
BUILD_MEMORY_MIB = 512
# Scanning this many unindexed rows costs a lookup less than one more index segment would. Text has no such slack.
SLACK_ROWS = 2000
ONE_PARTITION_ROWS = 60_000
ROWS_PER_PARTITION = 4000
MAX_SEGMENTS = 4


def build_indexes(name: str, table: lance.LanceDataset) -> None:
    """Index a table from nothing, replacing what it had."""
    if name == CHUNKS:
        for column in TEXT_COLUMNS:
            table.create_scalar_index(column, "INVERTED", memory_limit=BUILD_MEMORY_MIB, **ANALYZER)
        for column in LOOKUP_COLUMNS:
            table.create_scalar_index(column, "BTREE")
    elif (rows := table.count_rows()) >= SLACK_ROWS:
        partitions = 1 if rows <= ONE_PARTITION_ROWS else math.ceil(rows / ROWS_PER_PARTITION)
        table.create_index("vector", "IVF_SQ", VECTOR_INDEX, metric="cosine", num_partitions=partitions, replace=True)
    elif table.describe_indices():
        table.drop_index(VECTOR_INDEX)


def unindexed_fragments(table: lance.LanceDataset, indexes: Iterable[Any]) -> list[lance.LanceFragment]:
    """Those that none of these covers. They are of `describe_indices`."""
    covered = {fragment_id for index in indexes for segment in index.segments for fragment_id in segment.fragment_ids}
    return [fragment for fragment in table.get_fragments() if fragment.fragment_id not in covered]


def index_new_rows(table: lance.LanceDataset, *, slack_rows: int = SLACK_ROWS, text_slack_rows: int = 0) -> None:
    """Give rows that have no index yet a small segment of their own, leaving the large ones untouched."""
    behind = []
    for index in table.describe_indices():
        unindexed = sum(fragment.physical_rows for fragment in unindexed_fragments(table, [index]))
        if unindexed > max(text_slack_rows, 0 if index.field_names == ["text"] else slack_rows):
            behind.append(index.name)
    if behind:
        table.optimize.optimize_indices(num_indices_to_merge=0, index_names=behind)


def merge_segments(table: lance.LanceDataset, *, max_segments: int = MAX_SEGMENTS) -> None:
    """Merge the newest segments while they outweigh the one before, so a row is rewritten only log(n) times."""
    for name, sizes in _segment_rows(table).items():
        if len(sizes) <= max_segments:
            continue
        count = 2
        while count < len(sizes) and (
            4 * sum(sizes[-count:]) >= sizes[-count - 1] or len(sizes) - count >= max_segments
        ):
            count += 1
        table.optimize.optimize_indices(num_indices_to_merge=count, index_names=[name])


def merge_newest_segments(table: lance.LanceDataset, *, max_rows: int) -> None:
    """Those after the last large one. It is left alone, since compacting their fragments rewrites what they join."""
    for name, sizes in _segment_rows(table).items():
        if (count := len(list(takewhile(lambda size: size < max_rows, reversed(sizes))))) > 1:
            table.optimize.optimize_indices(num_indices_to_merge=count, index_names=[name])


def _segment_rows(table: lance.LanceDataset) -> dict[str, list[int]]:
    """By index, oldest first."""
    rows = {fragment.fragment_id: fragment.physical_rows for fragment in table.get_fragments()}
    return {
        index.name: [sum(rows.get(fragment_id, 0) for fragment_id in part.fragment_ids) for part in index.segments]
        for index in table.describe_indices()
    }


def has_outgrown_vector_index(table: lance.LanceDataset) -> bool:
    """Whether there is no index yet, or its partitions were drawn for a much smaller table."""
    rows = table.count_rows()
    if not table.describe_indices():
        return bool(rows >= SLACK_ROWS)
    partitions = table.index_statistics(VECTOR_INDEX)["indices"][0]["num_partitions"]
    return bool(rows > max(ONE_PARTITION_ROWS, 3 * partitions * ROWS_PER_PARTITION))
