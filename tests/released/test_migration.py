"""The move from format 1, cut short at any point or meeting damage, loses nothing."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from funes_assets.health.repair import repair_memory
from recall_service.browse.export import export_turns
from recall_service.errors import MemoryUnusable
from recall_service.remote.layout import BLOCKS, segment_path
from recall_service.remote.segments import decode_blocks
from recall_service.store.calls import read_counts
from recall_service.store.database import state_db
from recall_service.store.ledger import read_sources
from recall_service.store.memory import Memory
from recall_service.store.writer import put_blocks
from recall_service.sync.bind import bind
from recall_service.sync.binding import read_bindings
from recall_service.sync.consent import plan_push
from recall_service.sync.keys import read_keys
from recall_service.sync.mirror import bound_mirrors
from recall_service.sync.outbox import destinations
from recall_service.sync.outgoing import UNASKED
from recall_service.times import now_ms
from tests.support.blocks import session

FROZEN = Path(__file__).with_name("format-1")
TURNS = [json.loads(line) for line in (FROZEN / "export.funes.jsonl").read_bytes().splitlines()]
# It dies before the nth time that Python renames or removes a file, or writes to state.db.
KILLED = """
import os, sys
from pathlib import Path
from recall_service.store.state import read_state
left = int(sys.argv[2])
def step(*_):
    global left
    if (left := left - 1) == 0:
        os.kill(os.getpid(), 9)
def watch(event, arguments):
    if event in ("os.rename", "shutil.rmtree") or (event == "os.remove" and os.path.isabs(arguments[0])):
        step()
import recall_service.store.migrations as migrations
for name, migration in migrations.MIGRATIONS.items():
    migrations.MIGRATIONS[name] = lambda *given, migration=migration: (migration(*given), step())
sys.addaudithook(watch)
read_state(Path(sys.argv[1]))
"""


def restore(settings):
    shutil.rmtree(settings.home, ignore_errors=True)
    shutil.copytree(FROZEN / "home", settings.home)
    (settings.home / "calls.json").write_text('{"claude": {"2026-12-01": 3}}')
    (settings.memory_dir / "outbox").mkdir()
    (settings.memory_dir / "outbox" / ("ab" * 16)).write_text("/mnt/elsewhere")


def assert_migrated(settings):
    memory = Memory(settings.memory_dir)
    assert list(export_turns(memory)) == TURNS
    assert memory.state.format == 2 and memory.state.choice
    assert read_counts(settings) == {"claude": {"2026-12-01": 3}}
    assert destinations(settings) == {"ab" * 16: "/mnt/elsewhere"}
    assert len(read_sources(settings)) == 6
    assert len(read_keys(bound_mirrors(settings)[0], BLOCKS)) == memory.count("start = 0")
    left = {path.name for path in settings.memory_dir.iterdir() if not path.name.startswith(("vectors_", ".memory"))}
    assert left == {"chunks.lance", "memory.json", "remote-tombstones", "state.db", "tombstones", "write.lock"}


@pytest.mark.parametrize("every", [7, pytest.param(1, marks=pytest.mark.slow)])
def test_a_killed_migration_is_finished_by_the_next_use(settings, every):
    for kills, point in enumerate(range(every, 100, every)):
        restore(settings)
        status = subprocess.run([sys.executable, "-c", KILLED, settings.memory_dir, str(point)]).returncode
        assert_migrated(settings)
        if status == 0:
            assert kills >= 14 // every
            return
        assert status == -9
    pytest.fail("It never ran to its end.")


def test_an_earlier_yes_does_not_cover_the_history_of_agents_that_were_added_since(settings):
    restore(settings)
    memory = Memory(settings.memory_dir)

    put_blocks(memory, session("a private chat", session_id="a", agent="openclaw", project="chats", ts_ms=1))
    put_blocks(memory, session("old work", session_id="b", agent="claude", project="old", ts_ms=1))
    put_blocks(memory, session("new work", session_id="c", agent="zed", project="new", ts_ms=now_ms()))

    plan = plan_push(settings)
    assert plan.stays == {UNASKED: {"chats": 1}}
    assert {"old", "new"} <= plan.sends.keys()


def test_a_released_binding_keeps_its_place_and_its_limits_beside_a_new_remote(settings, folder):
    restore(settings)
    [released] = read_bindings(settings)

    bind(settings, folder.name, patterns=["acme/*"])

    first, second = read_bindings(settings)
    assert (first.remote, first.projects, second.remote) == (released.remote, (), folder.name)
    assert "openclaw" in first.unasked_agents and first.history_until_ms


def test_first_uses_at_once_migrate_it_once(settings):
    restore(settings)

    with ThreadPoolExecutor(4) as pool:
        counts = set(pool.map(lambda _: Memory(settings.memory_dir).count("start = 0"), range(4)))

    assert counts == {sum(len(turn["blocks"]) for turn in TURNS)}
    assert_migrated(settings)


def test_a_table_that_was_damaged_before_the_upgrade_is_repaired_after_it(settings):
    restore(settings)
    for manifest in settings.memory_dir.glob("chunks.lance/_versions/*.manifest"):
        manifest.write_bytes(manifest.read_bytes()[:100])

    repair_memory(settings)

    assert list(export_turns(Memory(settings.memory_dir))) == TURNS


def test_a_note_on_a_remote_of_format_1_gets_its_own_columns():
    row = pq.read_table(next((FROZEN / "remote/blocks").iterdir())).slice(0, 1)
    note = row.to_pylist()[0] | {"agent": "note", "tool_name": "checkpoint", "tool_use_id": "ab cd"}
    pq.write_table(pa.Table.from_pylist([note], row.schema), sink := pa.BufferOutputStream())
    content = bytes(sink.getvalue())

    (block,) = decode_blocks(segment_path(BLOCKS, content), content)

    assert (block.note_kind, block.supersedes, block.tool_name, block.tool_use_id) == (
        "checkpoint",
        "ab cd",
        None,
        None,
    )


def test_a_database_of_a_later_release_is_refused(settings):
    with state_db(settings.memory_dir, writing=True) as database:
        database.execute("INSERT INTO migrations VALUES ('from_the_future')")
        database.execute("PRAGMA user_version = 99")

    with pytest.raises(MemoryUnusable, match="Upgrade"):
        read_sources(settings)
