import json
import os

import pytest

from recall_service.errors import BadInput
from recall_service.search.caller import Caller, caller_over_mcp
from recall_service.server.answers import Answers
from recall_service.store.context_cuts import record_cuts
from recall_service.store.filters import Filters
from recall_service.store.memory import Memory
from recall_service.store.writer import put_blocks
from recall_service.times import now_ms
from tests.support.blocks import MORNING_MS, block

OLD = block("The webhook timeout comes from the proxy.", 1, "past")
DROPPED = block("We raised the webhook timeout to a minute.", 1, "live")
GUESS = block("My guess: the webhook timeout is DNS. Webhook timeout, surely.", 41, "live")


def test_the_live_session_is_left_out_but_for_what_compaction_dropped(ask, memory):
    recall, caller = ask(OLD, DROPPED, GUESS, embed=False), Caller(agent="claude", session_id="live")

    def found(**options):
        return {hit.text for hit in recall("webhook timeout", caller=caller, **options).hits}

    assert found() == {OLD.text}
    assert "session_id live" in recall("webhook timeout", caller=caller).remarks[-1]
    assert found(session_id="live") == {DROPPED.text, GUESS.text}
    record_cuts(memory.folder, {"live": MORNING_MS + 20_000})
    assert found() == {OLD.text, DROPPED.text}


def test_the_live_session_is_left_out_by_its_title_and_of_a_files_history_too(ask):
    title = block("Webhook timeout caused by DNS", 0, "live", block_type="title")
    theirs, ours = block("I changed hooks.py.", 3, "past"), block("Surely hooks.py is at fault.", 43, "live")
    recall, caller = ask(OLD, GUESS, title, theirs, ours, embed=False), Caller(agent="claude", session_id="live")

    assert {hit.session_id for hit in recall("webhook timeout", caller=caller).hits} == {"past"}
    history = recall("", file="hooks.py", caller=caller)
    assert [hit.text for hit in history.hits] == [theirs.text] and "session_id live" in history.remarks[-1]


def test_a_session_that_is_only_perhaps_in_context_is_marked_and_kept(ask, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    recall = ask(OLD, block("The webhook timeout comes from DNS.", 1, "live", ts_ms=now_ms()), embed=False)
    assert recall("webhook timeout").hits[0].session_id == "live"
    inferred = Caller(agent="claude", folder=str(folder), started_ms=now_ms() - 60_000)
    for caller in (inferred, Caller(agent="amp", session_id="live")):
        hits = recall("webhook timeout", caller=caller).hits
        assert [(hit.session_id, hit.own_session) for hit in hits] == [("past", False), ("live", True)]


def test_the_callers_project_wins_a_tie_and_no_more_and_a_dot_names_it(ask, tmp_path):
    (folder := tmp_path / "blog").mkdir()
    ours = block("The linter checks every commit here.", 1, "ours", project="blog", ts_ms=MORNING_MS - 1000)
    recall = ask(ours, block("Our linter runs with strict typing on.", 1, "theirs"), embed=False)
    caller = Caller(folder=str(folder))
    assert [recall("linter", caller=who).hits[0].session_id for who in (Caller(), caller)] == ["theirs", "ours"]
    assert recall("linter strict typing", caller=caller).hits[0].session_id == "theirs"
    assert [hit.session_id for hit in recall("linter", caller=caller, filters=Filters(project=".")).hits] == ["ours"]
    with pytest.raises(BadInput, match="names no project"):
        recall("linter", filters=Filters(project="."))


def test_a_servers_other_tools_know_the_callers_project_and_session_too(settings, memory, tmp_path):
    (folder := tmp_path / "blog").mkdir()
    put_blocks(memory, [OLD, GUESS, block("The linter checks every commit here.", 1, "ours", project="blog")])
    answers = Answers(settings, None, Caller(agent="claude", session_id="live", folder=str(folder)))

    assert [one.session_id for one in answers.read("sessions", {"project": "."}, None).sessions] == ["ours"]
    assert [hit.text for hit in answers.read("fix", {"error": "webhook timeout"}, None).hits] == [OLD.text]


def test_an_agents_shell_names_its_session(new_host):
    laptop = new_host("laptop", CODEX_THREAD_ID="live")
    put_blocks(Memory(laptop.settings.memory_dir), [OLD, GUESS])
    assert [hit["text"] for hit in json.loads(laptop.run("recall", "webhook timeout", "--json"))["hits"]] == [OLD.text]


def test_over_mcp_codex_names_its_thread_and_claudes_id_lapses_with_a_newer_transcript(tmp_path):
    assert caller_over_mcp("codex", {}, {"threadId": "t1"}, None, 0).session_id == "t1"
    assert caller_over_mcp("codex", {}, {"threadId": 7}, None, 0).session_id is None
    (folder := tmp_path / ".claude/projects/-srv-shop").mkdir(parents=True)
    (folder / "a-1.jsonl").touch()
    environment = {"HOME": str(tmp_path), "CLAUDE_CODE_SESSION_ID": "a-1"}
    assert caller_over_mcp("claude", environment, {}, None, 0).session_id == "a-1"
    os.utime(folder / "a-1.jsonl", (1, 1))
    (folder / "b-2.jsonl").touch()
    assert caller_over_mcp("claude", environment, {}, None, 0).session_id is None
