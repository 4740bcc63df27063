"""No history leaves without a yes, and a slip of the hand makes no remote."""

import signal
import subprocess

import pytest

from funes_assets.curate.aliases import join_projects
from pipelines.cli.bind import bind_with_confirmation
from recall_service.errors import BadInput
from recall_service.sync.bind import bind, plan_binding
from recall_service.sync.consent import agree, plan_push
from recall_service.sync.outgoing import UNASKED
from recall_service.times import now_ms

LONG_AGO_MS = 1_600_000_000_000


@pytest.fixture(autouse=True)
def quick_gate(monkeypatch):
    monkeypatch.setenv("FUNES_GATE_SCANNERS", "builtin")


def test_history_that_is_indexed_after_binding_waits_for_a_yes_and_new_work_does_not(peer, folder):
    desk = peer("desk", FUNES_PUBLISH_EXCLUDE="bank")
    bind_with_confirmation(desk.settings, folder.name)
    desk.write("history", ts_ms=LONG_AGO_MS).write("new", session_id="s2", ts_ms=now_ms(), project="blog")
    desk.write("private", session_id="s3", project="bank")

    [plan] = desk.host.json("push", "--dry-run")["remotes"]
    assert plan == {
        "sessions": plan["sessions"],
        "remote": folder.name,
        "sends": {"blog": 1},
        "stays": {UNASKED: {"shop": 1}, "excluded": {"bank": 1}},
    }
    assert folder.files() == {}
    desk.push()
    assert folder.texts() == ["new"]
    asked = desk.host.attempt("push", stdin="y\n")

    assert ("1 block   shop" in asked.stderr, folder.texts()) == (True, ["history", "new"])
    desk.write("never listed", session_id="s4", project="diary", ts_ms=LONG_AGO_MS)
    assert plan_push(desk.settings).stays[UNASKED] == plan_binding(desk.settings, folder.name).uploads == {"diary": 1}


def test_ctrl_c_at_the_question_about_history_sends_nothing(peer, folder):
    desk = peer("desk")
    bind_with_confirmation(desk.settings, folder.name)
    desk.write("history", ts_ms=LONG_AGO_MS).write("new", session_id="s2", ts_ms=now_ms())

    with desk.host.start("push", **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)) as push:
        asked = b""
        while b"Publish this history?" not in asked:
            asked += (piece := push.stderr.read1())
            assert piece, asked
        push.send_signal(signal.SIGINT)
        push.communicate(timeout=60)

    assert (push.returncode, folder.files()) == (130, {})


def test_a_yes_on_the_command_line_covers_what_is_indexed_later(peer, folder):
    desk = peer("desk")
    bind_with_confirmation(desk.settings, folder.name, yes=True)

    desk.write("history", ts_ms=LONG_AGO_MS).push()
    bind_with_confirmation(desk.settings, folder.name)
    desk.write("more", session_id="s2", ts_ms=LONG_AGO_MS).push()

    assert folder.texts() == ["history", "more"]


def test_an_alias_does_not_carry_history_out_on_another_projects_yes(peer, folder):
    desk = peer("desk").write("agreed", ts_ms=LONG_AGO_MS)
    bind(desk.settings, folder.name, agreed=["shop"])
    desk.write("never listed", session_id="s2", project="diary", ts_ms=LONG_AGO_MS).push()

    join_projects(desk.settings, "diary", "shop")

    desk.push()

    assert plan_push(desk.settings).stays == {UNASKED: {"shop": 2}}
    assert (folder.texts(), folder.holds("diary")) == (["agreed"], False)
    agree(desk.settings, UNASKED, ["shop"])
    desk.push()
    assert folder.texts() == ["agreed", "diary", "never listed"]


def test_aliases_name_no_project_that_stays_at_home_and_still_rename_one_that_is_there(peer, folder):
    desk = peer("desk").write("declined", project="diary", ts_ms=LONG_AGO_MS)
    desk.write("declined too", session_id="s2", ts_ms=LONG_AGO_MS)
    bind(desk.settings, folder.name, agreed=[])
    desk.write("new work", session_id="s3", ts_ms=now_ms()).push()

    for old, new in (("diary", "journal"), ("journal", "memoirs"), ("shop", "store")):
        join_projects(desk.settings, old, new)
    desk.push()

    assert folder.texts() == ["new work", "shop"]
    assert [name for name in ("diary", "journal", "memoirs") if folder.holds(name)] == []


@pytest.mark.parametrize(("name", "words"), [("codex", "not a remote"), ("src", "not a remote"), ("./shop/a/b", "git")])
def test_a_new_folder_needs_a_path_outside_any_work_tree(settings, home, monkeypatch, name, words):
    monkeypatch.chdir(home)
    (home / "shop/.git").mkdir(parents=True)
    (home / "src").mkdir()

    with pytest.raises(BadInput, match=words):
        bind(settings, name)

    assert sorted(path.name for path in home.rglob("*")) == [".git", "shop", "src"]
