"""Finding the chunks that lack vectors skips the data files that have them all, and misses none."""

import lance

from recall_service.store.compaction import drop_vectors, finish_erasing
from recall_service.store.embedded_files import unchecked_fragments
from recall_service.store.vectors import embedded_types, note_embedded, pending_chunks
from recall_service.store.writer import delete_blocks
from tests.support.fleet import MODEL


def test_finished_files_are_skipped_and_whatever_lacks_a_vector_is_still_found(peer):
    desk = peer("desk").write("one", "two").write("ls", session_id="s2", block_type="tool_use").embed()

    def after_noting():
        note_embedded(memory := desk.memory, MODEL, tools=False)
        unchecked = unchecked_fragments(memory.chunks(), memory.vectors(MODEL), embedded_types(tools=False))
        return len(unchecked), desk.pending()

    assert after_noting() == (0, 0)
    assert len(pending_chunks(desk.memory, MODEL, tools=True)) == 1
    desk.write("three", "four", session_id="s3")
    assert after_noting() == (1, 2)
    delete_blocks(desk.memory, "seq = 1"), finish_erasing(desk.memory)
    assert after_noting() == (1, 1)
    drop_vectors(desk.memory, MODEL)
    assert desk.pending() == 2


def test_vectors_that_a_power_cut_undid_are_pending_again(peer):
    desk = peer("desk").write("one").embed()
    before = set((table := desk.memory.table_path(f"vectors_{MODEL.fingerprint}")).glob("_versions/*.manifest"))
    note_embedded(desk.write("two", session_id="s2").embed().memory, MODEL, tools=False)

    for manifest in set(table.glob("_versions/*")) - before:
        manifest.unlink()

    assert (lance.dataset(table).count_rows(), desk.pending()) == (1, 1)
