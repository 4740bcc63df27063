"""An erasure takes words out of every file, and rewrites no more than held them."""

import random
from pathlib import Path

import lance
import pytest
from lance.file import LanceFileReader

from recall_service.store.compaction import compact, finish_erasing
from recall_service.store.derived.update import update_derived
from recall_service.store.filters import one_of
from recall_service.store.indexes import index_new_rows
from recall_service.store.schema import CHUNKS, TITLE, title_id
from recall_service.store.writer import delete_blocks, put_blocks
from tests.support.blocks import block, session


def indexed(table):
    """How many entries each index's files hold, masked or not."""
    statistics = {index.name: table.stats.index_stats(index.name)["indices"] for index in table.describe_indices()}
    if "vector_idx" in statistics:
        return sum(partition["size"] for part in statistics["vector_idx"] for partition in part["partitions"])
    files = Path(table.uri).glob("_indices/*/*tokens.lance")
    return sum(sum(LanceFileReader(str(file)).read_all().to_table()["_token_next_id"].to_pylist()) for file in files)


def looked_up(table):
    """The values in the files of the index of session ids."""
    [index] = (index for index in table.describe_indices() if index.field_names == ["session_id"])
    files = (f"{table.uri}/_indices/{segment.uuid}/page_data.lance" for segment in index.segments)
    return {name for file in files for name in LanceFileReader(file).read_all().to_table()["values"].to_pylist()}


@pytest.mark.parametrize("seed", range(4))
def test_no_index_keeps_the_words_of_a_deleted_row(memory, seed):
    rng, alive = random.Random(seed), set()
    for step in range(6):
        for batch in range(rng.randint(1, 3)):
            names = [f"w{step}x{batch}x{row}" for row in range(rng.choice((1, 1, 3)))]
            put_blocks(memory, [block(name, session_id=name) for name in names])  # A word of its own for each row.
            alive.update(names)
        compact(memory, thorough=rng.random() < 0.5)
        doomed = rng.sample(sorted(alive), rng.choice((1, 1, min(2, len(alive)), len(alive))))
        alive.difference_update(doomed)

        delete_blocks(memory, one_of("session_id", doomed))
        finish_erasing(memory)

        table = memory.chunks()
        assert (indexed(table), table.count_versions()) == (len(alive), 1)
        assert looked_up(table) <= alive
        assert sum(fragment.physical_rows for fragment in table.get_fragments()) == len(alive)
        assert all(memory.select(["text"], full_text_query=name)["text"].to_pylist() == [name] for name in alive)


def test_rows_that_an_erasure_moves_stay_in_the_word_index(memory):
    for name in ("kept", "also", "doomed"):
        put_blocks(memory, [block(f"{name}word", session_id=name)])
    index_new_rows(lance.dataset(memory.table_path(CHUNKS)), slack_rows=0)

    delete_blocks(memory, "session_id = 'doomed'")
    finish_erasing(memory)

    assert indexed(memory.chunks()) == 2


def test_the_vector_index_loses_part_of_a_fragment_and_a_whole_one(peer):
    desk = peer("desk").write(*map(str, range(2100))).embed().write("alone", session_id="s2").embed()
    compact(desk.memory, thorough=True)

    for where, left in (("session_id = 's2'", 2100), ("seq < 50", 2050)):
        delete_blocks(desk.memory, where)
        finish_erasing(desk.memory)

        assert indexed(desk.memory.vectors(desk.memory.state.model)) == left


def test_what_held_nothing_forgotten_is_not_made_again(peer):
    desk = peer("desk").write("kept", "too", session_id="kept").write("zanzibar", "stays")
    update_derived(desk.memory)
    kept = desk.memory.chunks().get_fragments()[0].metadata

    delete_blocks(desk.memory, "session_id = 's1' AND seq = 0")
    finish_erasing(desk.memory)

    assert not desk.holds("zanzibar")
    assert desk.memory.chunks().get_fragments()[0].metadata == kept
    assert update_derived(desk.memory).sessions_derived == 1


def test_a_replaced_title_leaves_the_disk_when_the_session_pauses(peer):
    desk, titled = peer("desk"), {"block_id": title_id("claude", "s1"), "block_type": TITLE, "role": TITLE}
    desk.settings.create_home()
    put_blocks(desk.memory, [*session("Plan the trip"), block("zanzibar", **titled)])
    update_derived(desk.memory)

    put_blocks(desk.memory, [block("Travel", edition=1, **titled)])
    compact(desk.memory, mid_session=True)
    assert desk.holds("zanzibar")
    compact(desk.memory)

    assert not desk.holds("zanzibar")
    assert desk.texts() == ["Plan the trip", "Travel"]
