import json
import os
import subprocess
import sys
import time

import psutil
import pytest

from funes_assets.ingest import preparing
from funes_assets.ingest.run import ingest
from funes_assets.workers import Workers
from recall_service.errors import FunesError
from recall_service.settings import load_settings
from recall_service.store.derived import update
from recall_service.store.memory import Memory
from tests.support.plant import planted

SLEEPING = """
import time
from funes_assets.workers import Workers
for _ in Workers(2).map(time.sleep, [0, 600, 600, 600]):
    print(flush=True)
"""


def derived(memory):
    with update.derived_tables(memory) as tables:
        return sorted(map(tuple, tables.execute("SELECT session_id, title, last_seq, project FROM sessions")))


def test_workers_store_what_one_process_stores(host, settings, memory, monkeypatch):
    token = next(case["secret"] for case in planted(3) if case["kind"] == "github_classic")
    password = f"Vq{os.urandom(8).hex()}Zk"
    host.write_session(f"try {password} there", "it worked")
    sessions = [host.write_session(f"question {number} {token}", "answer " * 400) for number in range(5)]
    host.write_session(f"DB_PASSWORD={password}", "long " * 2000)
    opening = host.transcript(sessions[0]).read_text()
    host.transcript("fork").write_text(opening.replace(sessions[0], "fork") + "broken\n")
    alone = load_settings(host.env | {"FUNES_HOME": str(host.home / "alone")})
    expected = ingest(alone)
    monkeypatch.setattr(preparing, "SHARE_BYTES", 1)
    monkeypatch.setattr(update, "GROUP_SESSIONS", 2)

    with Workers(2) as workers:
        report = ingest(settings, workers=workers)
        assert workers.are_running
        assert update.update_derived(memory, spread=workers.map).sessions_derived == 7

    assert (report.sources_read, report.turns, report.skipped) == (8, expected.turns, expected.skipped)
    stored, reference = (
        [(one.block_id, one.session_id, one.text) for one in held.blocks()]
        for held in (memory, Memory(alone.memory_dir))
    )
    assert stored == reference and len(stored) == 14
    assert token not in str(stored) and password not in str(stored)
    assert derived(memory) == derived(Memory(alone.memory_dir))
    assert ingest(settings).sources_read == 0


def test_an_exclusion_covers_a_folder_whose_repository_only_an_earlier_share_names(host, monkeypatch):
    class FarAhead(Workers):
        def would_take(self, tasks):
            return True

        def map(self, work, tasks):
            return iter([work(task) for task in tasks])

    contexts = [{"cwd": "/gone/api", "repository": "acme/shop"}, {"cwd": "/gone/api"}, {"cwd": "/gone/blog"}]
    for number, context in enumerate(contexts):
        events = [("session.start", {"context": context}), ("user.message", {"content": f"prompt {number}"})]
        (path := host.home / f".copilot/session-state/s{number}/events.jsonl").parent.mkdir(parents=True)
        lines = ({"type": kind, "data": data, "timestamp": "2026-10-19T09:00:00Z"} for kind, data in events)
        path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
        os.utime(path, (time.time() - number,) * 2)
    monkeypatch.setattr(preparing, "SHARE_BYTES", 1)

    for name, workers in (("alone", None), ("shared", FarAhead())):
        settings = load_settings(host.env | {"FUNES_HOME": str(host.home / name), "FUNES_INDEX_EXCLUDE": "acme/*"})
        ingest(settings, workers=workers)
        assert [one.text for one in Memory(settings.memory_dir).blocks()] == ["prompt 2"], name


def test_a_worker_runs_no_file_of_the_folder_that_the_command_was_started_in(tmp_path, monkeypatch):
    (tmp_path / "signal.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)

    with Workers(2) as workers:
        assert list(workers.map(int, "1234")) == [1, 2, 3, 4]
    assert "PYTHONSAFEPATH" not in os.environ


def test_the_work_is_done_here_when_no_worker_can_start(tmp_path, monkeypatch):
    (gone := tmp_path / "worktree").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()

    with Workers(2) as workers:
        assert list(workers.map(int, "1234")) == [1, 2, 3, 4]
        assert not workers.would_take(99)


def test_a_share_that_turns_out_too_large_is_read_in_batches(host, settings, memory, monkeypatch):
    class InThisProcess(Workers):
        def would_take(self, tasks):
            return True

        def map(self, work, tasks):
            handed_over.extend(map(work, tasks))
            return handed_over

    handed_over = []
    host.write_session("one", "two")
    monkeypatch.setattr(preparing, "_can_be_shared", lambda due: True)
    monkeypatch.setattr(preparing, "MAX_SHARE_BYTES", 4)

    assert ingest(settings, workers=InThisProcess()).blocks_added == 2
    assert handed_over == [None]


def test_a_workers_error_never_quotes_its_input_and_a_killed_worker_is_named():
    with Workers(2) as workers:
        with pytest.raises(FunesError, match="ValueError") as raised:
            list(workers.map(int, ["1", "cihtnaz", "3", "4"]))
        assert "cihtnaz" not in str(raised.value)
        with pytest.raises(FunesError, match="was killed"):
            list(workers.map(os._exit, [1, 1]))


def test_no_worker_outlives_a_parent_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", SLEEPING], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        run.stdout.readline()
        children = psutil.Process(run.pid).children()
        run.kill()

    def living():
        return [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]

    deadline = time.monotonic() + 30
    while living() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(children) >= 2 and not living()
