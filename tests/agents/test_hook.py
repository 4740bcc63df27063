"""`funes hook` and its worker."""

import json
import os
import shutil
import subprocess
import sys
import threading

import pytest

from funes_assets.ingest.run import ingest
from funes_assets.worker import main as worker
from funes_assets.worker import unattended
from funes_assets.worker.markers import marker_files
from pipelines.cli.hook import _leave_marker
from pipelines.cli.hook import fire as run_hook
from recall_service.agents.install.plan import set_up
from recall_service.reports.status import memory_status
from recall_service.store.compaction import MAX_SMALL_FRAGMENTS
from recall_service.store.database import state_db
from recall_service.sync.bind import bind
from tests.support.agent_fixtures import wait_for_worker
from tests.support.host import FUNES


@pytest.fixture(autouse=True)
def quick_model(monkeypatch, tiny_model):
    monkeypatch.setenv("FUNES_EMBEDDING_MODEL", tiny_model())


@pytest.fixture
def fire(settings, monkeypatch):
    """A hook and its worker, in this process."""
    monkeypatch.setattr(worker, "SECOND_LOOK_S", 0)

    def run(event="turn", agent="claude"):
        _leave_marker(str(settings.home), [agent, event, ""])
        worker.work(settings)

    return run


def texts(memory):
    return sorted(block.text for block in memory.blocks())


def test_the_installed_hook_indexes_and_embeds_a_turn_in_silence(host, settings, memory):
    set_up(settings, "claude", FUNES, ["hooks"])
    command = json.loads((host.home / ".claude/settings.json").read_text())["hooks"]["Stop"][0]["hooks"][0]["command"]
    host.write_session("Why is it slow?", "The index is missing.")
    bare = {name: value for name, value in host.env.items() if not name.startswith("FUNES_")}

    done = subprocess.run(command, shell=True, env=bare, input=b"x" * 1_000_000, capture_output=True)
    wait_for_worker(settings.home)

    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert {(block.text, block.host) for block in memory.blocks()} == {
        ("Why is it slow?", "desk"),
        ("The index is missing.", "desk"),
    }
    assert memory_status(settings).vectors_pending == 0


def test_many_hooks_at_once_lose_and_double_nothing(host, settings, memory):
    turns, hooks = [f"turn {number:02}" for number in range(50)], []
    for turn in turns:
        host.write_session(turn, session="busy")
        hooks.append(host.start("hook", "--agent", "claude", stdin=subprocess.PIPE))

    assert {hook.wait() for hook in hooks} == {0}  # Their stdin is still open.
    wait_for_worker(settings.home)

    assert texts(memory) == turns
    for hook in hooks:
        hook.stdin.close()


@pytest.mark.parametrize("args", [["--home", "/dev/null/x"], ["--home", "/dev/null/x", "--event", "brief", "--what"]])
def test_a_hook_that_cannot_work_still_exits_zero_in_silence(host, args):
    done = host.attempt("hook", *args, stdin="not json")

    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_asking_the_hook_for_help_starts_nothing(host):
    assert "Usage: funes hook" in host.run("hook", "-h")
    assert not host.settings.home.exists()


def test_the_hook_takes_options_joined_by_an_equals_sign(host, monkeypatch):
    monkeypatch.setattr("pipelines.cli.hook._wake_worker", lambda _: None)

    run_hook(["--agent=codex", f"--home={host.home}/a=b", "--event", "end"])

    [marker] = (host.home / "a=b/hook").glob("*.marker")
    assert marker.read_text().startswith("codex\0end\0")


def test_the_hook_imports_next_to_nothing():
    code = "import sys; old = set(sys.modules); import pipelines.cli.hook; print(*set(sys.modules) - old)"

    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    lists = {"recall_service", "recall_service.agent_homes", "recall_service.home"}
    assert set(imported) - {"fcntl", "__future__"} == {"pipelines", "pipelines.cli", "pipelines.cli.hook", *lists}


def test_the_worker_never_imports_dagster(host, settings, tmp_path):
    host.write_session("hello")
    bind(settings, str(tmp_path / "remote"))
    _leave_marker(str(settings.home), ["claude", "end", ""])
    code = "import sys; from funes_assets.worker import main as w; w.work(w.load_settings()); print(*sys.modules)"

    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert "funes_assets.publish.push" in imported and "dagster" not in imported


def test_only_a_sessions_start_and_end_push(host, settings, fire, tmp_path):
    remote = tmp_path / "remote"
    bind(settings, str(remote))
    counts = []
    for event in ("turn", "end", "turn", "start"):
        host.write_session(f"something new at {event}")
        fire(event)
        counts.append(len(list(remote.rglob("*.parquet"))))

    assert 0 == counts[0] < counts[1] == counts[2] < counts[3]


def test_the_journal_holds_what_was_done_and_nothing_of_idle_runs(host, settings, fire, tmp_path):
    bind(settings, str(tmp_path / "remote"))
    host.write_session("Why is it slow?", "The index is missing.")

    fire("end")
    fire("end")

    with state_db(settings.memory_dir) as database:
        events = [json.loads(body) for (body,) in database.execute("SELECT body FROM events ORDER BY id")]
    assert [(event["asset"], event["agent"], event["by"]) for event in events] == [
        ("chunks", "claude", "hook"),
        ("vectors", "claude", "hook"),
        ("published_memory", None, "hook"),
    ]
    assert events[0]["counts"]["blocks_added"] == events[2]["counts"]["blocks"] > 0


def test_each_step_reads_the_settings_afresh_and_none_runs_on_broken_ones(host, settings, memory, fire):
    host.write_session("the merger", cwd="/srv/bank")
    host.write_session("the basket", cwd="/srv/shop")
    settings.create_home()
    settings.config_file.write_text('[index]\nexclude = ["bank"')
    fire()
    assert texts(memory) == []

    settings.config_file.write_text('[index]\nexclude = ["bank"]')
    fire()

    assert texts(memory) == ["the basket"]


def test_the_exclusions_given_to_each_add_all_hold(host, settings, memory, fire, monkeypatch):
    for agent, project in (("claude", "bank"), ("codex", "clinic")):
        monkeypatch.setenv("FUNES_INDEX_EXCLUDE", project)
        set_up(settings, agent, FUNES, ["hooks"])
    monkeypatch.setenv("FUNES_INDEX_EXCLUDE", "")
    for project in ("bank", "clinic", "shop"):
        host.write_session(f"in the {project}", cwd=f"/srv/{project}")

    fire()

    assert texts(memory) == ["in the shop"]


def test_a_failed_push_shows_in_status_until_one_works(host, settings, memory, fire, scanner, tmp_path):
    bind(settings, str(tmp_path / "remote"))
    host.write_session("kept at home")
    scanner.break_with("crash")

    fire("end")

    assert texts(memory) == ["kept at home"]
    assert "TruffleHog" in host.run("status")
    scanner.mend()
    fire("start")
    assert memory_status(settings).failures == []


def test_an_unexpected_failure_is_recorded_without_its_text(settings, fire, monkeypatch):
    def broken(*args, **options):
        raise ValueError("zanzibar, from a transcript")

    monkeypatch.setattr(unattended, "ingest", broken)

    fire()

    [failure] = memory_status(settings).failures
    assert "ValueError" in failure.error and "zanzibar" not in failure.error


def test_a_message_written_after_the_hook_fired_is_caught(host, memory, fire, monkeypatch):
    session, late = host.write_session("early"), ["late"]

    def ingest_then_write(*args, **options):
        report = ingest(*args, **options)
        host.write_session(*late, session=session)
        late.clear()
        return report

    monkeypatch.setattr(unattended, "ingest", ingest_then_write)

    fire()

    assert texts(memory) == ["early", "late"]


def test_a_turn_does_not_wait_behind_slow_work(host, settings, memory, fire, monkeypatch):
    seen_meanwhile = []

    def slow_work(*args):
        if not seen_meanwhile:
            host.write_session("second")
            _leave_marker(str(settings.home), ["claude", "turn", ""])
            for _ in range(3000):
                if marker_files(settings.home):
                    threading.Event().wait(0.01)
            seen_meanwhile.extend(texts(memory))

    monkeypatch.setattr(worker, "_finish", slow_work)
    host.write_session("first")

    fire()

    assert seen_meanwhile == ["first", "second"]


def test_a_marker_carries_the_place_of_its_agents_history(host, settings, memory, monkeypatch):
    host.write_session("in the work profile")
    shutil.move(host.home / ".claude", host.home / "work")
    with monkeypatch.context() as agents_environment:
        agents_environment.setenv("CLAUDE_CONFIG_DIR", str(host.home / "work"))
        _leave_marker(str(settings.home), ["claude", "turn", ""])

    worker.work(settings)

    assert texts(memory) == ["in the work profile"] and "CLAUDE_CONFIG_DIR" not in os.environ


def test_a_step_is_bounded_and_later_turns_do_the_rest(host, settings, fire, monkeypatch):
    monkeypatch.setattr(worker, "EMBED_STEP_CHUNKS", 3)
    host.write_session(*(f"passage {number} of an old and rather long backlog" for number in range(5)))
    pending = []
    for _ in range(2):
        fire()
        pending.append(memory_status(settings).vectors_pending)

    assert pending == [2, 0]


def test_many_turns_leave_few_fragments(host, memory, fire):
    for number in range(MAX_SMALL_FRAGMENTS + 4):
        host.write_session(f"turn {number}", session="long")
        fire()

    assert len(memory.chunks().get_fragments()) <= MAX_SMALL_FRAGMENTS + 1
