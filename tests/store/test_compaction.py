from recall_service.store import compaction
from recall_service.store.writer import put_blocks
from tests.support.blocks import session


def test_small_fragments_that_cannot_merge_set_off_no_work(memory, monkeypatch):
    monkeypatch.setattr(compaction, "SMALL_FRAGMENT_ROWS", 3)
    monkeypatch.setattr(compaction, "MAX_SMALL_FRAGMENTS", 1)
    for number, size in enumerate((1, 7, 1)):
        put_blocks(memory, session(*["words"] * size, session_id=f"s{number}"))
    version = memory.chunks().version

    compaction.compact(memory)

    assert memory.chunks().version == version
