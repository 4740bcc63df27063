"""Taking a table's deleted rows out of its files. Only what held one is rewritten. Callers hold the lock.

Deleting in Lance masks a row: its text stays in the data file, and its words in the index.
"""

import lance

from recall_service.store import indexes


def purge_deleted(name: str, table: lance.LanceDataset) -> lance.LanceDataset:
    """Returns the table's new version. The older ones still hold the rows."""
    if not table.count_rows():
        indexes.build_indexes(name, table)
        return table
    # Rewriting a fragment rewrites the index segments that cover it too, less the words that no row has any more.
    untouched = [fragment.fragment_id for fragment in table.get_fragments() if not fragment.num_deletions]
    table.optimize.compact_files(materialize_deletions_threshold=0.0, excluded_fragment_ids=untouched)
    # A fragment that lost every row is gone already. Only a merge takes it out of a segment, and a merge takes two.
    if any(count == 1 for count in _stale_segments(table).values()):
        table = _with_unindexed_rows(table)
    for index, count in _stale_segments(table).items():
        table.optimize.optimize_indices(num_indices_to_merge=count, index_names=[index])
    indexes.index_new_rows(table)  # Rows that were moved have also left the indexes that needed no merge.
    return table


def _stale_segments(table: lance.LanceDataset) -> dict[str, int]:
    """For each index that covers a fragment which is gone, how many segments it has from the first that does."""
    present, stale = {fragment.fragment_id for fragment in table.get_fragments()}, {}
    for index in table.describe_indices():
        is_stale = [not present.issuperset(segment.fragment_ids) for segment in index.segments]
        if any(is_stale):
            stale[index.name] = len(is_stale) - is_stale.index(True)
    return stale


def _with_unindexed_rows(table: lance.LanceDataset) -> lance.LanceDataset:
    """With its smallest fragment written again, which gives every index something to merge with."""
    smallest = min(table.get_fragments(), key=lambda fragment: fragment.physical_rows)
    move = lance.LanceOperation.Update(
        removed_fragment_ids=[smallest.fragment_id],
        updated_fragments=[],
        new_fragments=lance.fragment.write_fragments(smallest.to_table(), table),
        fields_modified=[],
    )
    return lance.LanceDataset.commit(table, move, read_version=table.version)
