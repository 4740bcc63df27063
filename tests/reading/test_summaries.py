import pytest

from recall_service.browse.preparing import prepare_summaries
from recall_service.browse.reads import READS
from recall_service.store import summaries
from recall_service.store.compaction import finish_erasing
from recall_service.store.memory import Memory
from recall_service.store.writer import delete_blocks, put_blocks
from tests.support.blocks import session


@pytest.fixture
def saved(memory, monkeypatch):
    """Lists the files of a memory with two sessions in one fragment."""
    monkeypatch.setattr(summaries, "SAVED_ROWS", 1)
    hidden = session("Prune the quince", "Done", session_id="hidden", project="orchard")
    put_blocks(memory, [*hidden, *session("Prune the logs", "Done", session_id="kept")])
    prepare_summaries(memory)
    return lambda: {path: path.read_bytes() for path in (memory.folder / summaries.FOLDER).iterdir()}


def seen(memory):
    """By a new process."""
    fresh = Memory(memory.folder)
    titles = sorted(listed.title for listed in READS["sessions"].answer(fresh, {}).sessions)
    return titles, READS["scan"].answer(fresh, {"text": "Prune the"}).total


def test_a_new_process_works_nothing_out_again(memory, saved):
    inodes = {path.stat().st_ino for path in saved()}

    assert seen(memory) == (["Prune the logs", "Prune the quince"], 2)
    assert len(inodes) == 2 and {path.stat().st_ino for path in saved()} == inodes


def test_what_is_deleted_is_not_found_and_once_erased_is_in_no_summary(memory, saved):
    before = saved()
    assert any(b"orchard" in content for content in before.values())

    delete_blocks(memory, "session_id = 'hidden'")
    assert seen(memory) == (["Prune the logs"], 1)
    finish_erasing(memory)

    assert saved() == {}
    assert seen(memory) == (["Prune the logs"], 1)


def test_a_reader_that_an_erasure_overtakes_leaves_no_summary_behind(memory, saved):
    def overtaken(_, fragment):
        rows = fragment.to_table(["project"])
        delete_blocks(memory, "session_id = 'hidden'")
        finish_erasing(memory)
        return rows

    summaries.Summaries("late-1", overtaken).read(memory, memory.chunks())

    assert saved() == {}


@pytest.mark.parametrize("damage", [lambda content: content[:99], lambda content: bytes(len(content))])
def test_a_damaged_summary_is_made_again(memory, saved, damage):
    before = saved()
    for path, content in before.items():
        path.unlink()
        path.write_bytes(damage(content))

    assert seen(memory) == (["Prune the logs", "Prune the quince"], 2)
    assert saved().keys() == before.keys() and all(damage(before[path]) != now for path, now in saved().items())
