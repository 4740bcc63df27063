import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.histories import at, indexed, said, texts, titles, write
from tests.support.plant import planted

PARENT, CHILD, PAGE = (f"01a15363-9e80-7000-8000-00000000000{number}" for number in (1, 2, 3))


def line(kind, **payload):
    return {"timestamp": at(1), "type": kind, "payload": payload}


def meta(thread, **fields):
    return line("session_meta", id=thread, cwd="/srv/shop", **fields)


def message(role, *parts):
    return line("response_item", type="message", role=role, content=[{"type": "input_text", "text": p} for p in parts])


def context(turn_id, cwd="/srv/shop"):
    return line("turn_context", turn_id=turn_id, cwd=cwd)


@pytest.fixture
def rollout(home):
    return lambda name, *records: write(
        home / f".codex/sessions/2026/10/19/rollout-2026-10-19T09-00-00-{name}.jsonl", *records
    )


def test_injected_parts_are_dropped_one_by_one(rollout):
    tags = (
        "skill",
        "turn_aborted",
        "subagent_notification",
        "recommended_plugins",
        "goal_context",
        "user_instructions",
    )
    injected = [
        *(f"<{tag}>x</{tag}>" for tag in tags),
        '<codex_internal_context source="goal">x</codex_internal_context>',
    ]
    shell = "<user_shell_command>\n<command>\nls\n</command>\n<result>\na.py\n</result>\n</user_shell_command>"
    rollout(PARENT, meta(PARENT), message("user", *injected, "Real", shell))

    assert said() == ["Real", "ls", "a.py"]


def test_every_kind_of_item_gives_its_text_and_no_payload(rollout):
    items = [
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "raw thought"}]},
        {"type": "web_search_call", "action": {"type": "search", "query": "lance", "queries": ["lance"]}},
        {"type": "local_shell_call", "call_id": "c", "action": {"command": ["ls", "-l"]}},
        {"type": "function_call", "name": "shell", "call_id": "d", "arguments": '{"cmd": "cut sho'},
        {"type": "image_generation_call", "result": "AAAA"},
        {"type": "compaction", "encrypted_content": "AAAA"},
    ]
    rollout(PARENT, meta(PARENT), *(line("response_item", **item) for item in items))

    assert said() == ["raw thought", "type: search\nquery: lance", "command: ls -l", '{"cmd": "cut sho']


def test_a_turn_has_the_latest_folder_and_the_headers_remote(rollout, settings):
    header = meta(PARENT, git={"repository_url": "git@github.com:acme/shop.git"})
    rollout(PARENT, header, message("user", "a"), context("k", "/srv/shop/api"), message("user", "b"))

    assert [(b.cwd, b.project) for b in indexed(settings)] == [
        ("/srv/shop", "acme/shop"),
        ("/srv/shop/api", "acme/shop"),
    ]


def test_a_subagent_starts_at_its_ordinal_even_with_no_parent_to_compare(rollout):
    records = [
        meta(CHILD, parent_thread_id=PARENT, subagent_history_start_ordinal=2),
        message("user", "copy"),
        message("user", "own"),
    ]
    rollout(CHILD, *(record | {"ordinal": ordinal} for ordinal, record in enumerate(records)))

    assert said() == ["own"]


def test_a_fork_keeps_the_copy_only_when_its_parent_is_gone(rollout):
    history = [meta(PARENT), context("k1"), message("user", "again"), message("assistant", "done")]
    parent = rollout(PARENT, *history)
    rollout(
        CHILD,
        meta(CHILD, forked_from_id=PARENT),
        *history,
        message("user", "early"),
        context("k2"),
        message("user", "again"),
    )
    assert said() == ["again", "done", "early", "again"]

    parent.unlink()

    assert said() == ["again", "done", "early", "again"]


@pytest.mark.parametrize(("own", "after_s"), [("another way", 1), ("again", 60)])
def test_a_fork_that_is_first_read_after_its_parent_was_deleted_stores_only_its_own_turns(
    rollout, settings, own, after_s
):
    token = next(case["secret"] for case in planted(6) if case["kind"] == "github_classic")
    call = line("response_item", type="function_call", name="shell", call_id="c", arguments='{"cmd": "ls"}')
    history = [context("k1"), message("user", f"use {token} now"), call, message("assistant", "done")]
    parents = [rollout(PARENT, meta(PARENT), *history)]
    history += [context("k2"), message("user", "go on"), message("assistant", "more")]
    parents += [rollout(PAGE, meta(PAGE, forked_from_id=PARENT), *history, context("k3"), message("user", "again"))]
    before = texts(settings)
    for path in parents:
        path.unlink()

    later = [record | {"timestamp": at(after_s)} for record in (message("user", own), message("assistant", "done"))]
    rollout(CHILD, meta(CHILD, forked_from_id=PAGE), *history, context("k4"), *later)

    assert sorted(texts(settings)) == sorted([*before, own, "done"])


def test_an_early_fork_is_known_by_the_header_that_it_copied(rollout, settings):
    history = [meta(PARENT), message("user", "asked"), message("assistant", "ok")]
    rollout(PARENT, *history)
    rollout(CHILD, meta(CHILD), *history, message("user", "forked"), message("assistant", "ok"))

    found = [(block.session_id, block.text) for block in indexed(settings)]

    assert found == [(PARENT, "asked"), (PARENT, "ok"), (CHILD, "forked"), (CHILD, "ok")]


@pytest.mark.parametrize("id_in_header", [PARENT, PAGE])
def test_the_pages_of_an_undone_thread_are_one_session_whose_line_numbers_do_not_clash(rollout, settings, id_in_header):
    rollout(PARENT, meta(PARENT), message("user", "kept"), message("user", "undone"))
    base = {"thread_id": PARENT, "end_ordinal_exclusive": 2}
    rollout(f"{PARENT}_{PAGE}", meta(id_in_header, history_base=base), message("user", "instead"))

    assert texts(settings) == ["kept", "undone", "instead"]
    assert {block.session_id for block in indexed(settings)} == {PARENT}


def test_an_early_rollout_takes_its_folder_from_the_injected_context(case, settings):
    case("codex-missing-timestamps")

    assert {(block.cwd, block.ts_ms) for block in indexed(settings)} == {("/srv/shop", 1755684900000)}


def test_an_mcp_call_is_named_with_its_server_and_its_result_has_no_timing(rollout, settings):
    call = {
        "type": "function_call",
        "namespace": "mcp__tickets",
        "name": "get",
        "call_id": "c",
        "arguments": '{"id":7}',
    }
    result = {"type": "function_call_output", "call_id": "c", "output": "Wall time: 0.05 seconds\nOutput:\nOpen"}
    rollout(PARENT, meta(PARENT), line("response_item", **call), line("response_item", **result))

    assert [(b.tool_name, b.text) for b in indexed(settings)] == [
        ("mcp__tickets__get", "id: 7"),
        ("mcp__tickets__get", "Open"),
    ]


def timed(second, words):
    return message("user", words) | {"timestamp": at(second)}


def test_a_restored_rollout_keeps_both_histories_and_a_deleted_line_doubles_nothing(rollout, settings):
    rollout(PARENT, meta(PARENT), timed(1, "opening"), timed(2, "monday"))
    texts(settings)
    rollout(PARENT, meta(PARENT), timed(1, "opening"), timed(3, "friday"), timed(4, "saturday"))
    texts(settings)
    rollout(PARENT, meta(PARENT), timed(3, "friday, cleaned"), timed(4, "saturday"))

    assert sorted(texts(settings)) == ["friday, cleaned", "monday", "opening", "saturday"]


def test_each_kind_of_output_says_whether_its_call_failed(rollout, settings):
    outputs = {
        "Exit code: 0\nWall time: 0 seconds\nOutput:\nExit code: 1": False,
        "Chunk ID: a\nProcess exited with code 2\nOutput:\nno": True,
        "Chunk ID: a\nProcess running with session ID 7\nOutput:\n": None,
        json.dumps({"output": "no", "metadata": {"exit_code": 1}}, separators=(",", ":")): True,
        "apply_patch verification failed: no such line": True,
        "No such ticket": True,
    }
    ended = line("event_msg", type="mcp_tool_call_end", call_id="5", result={"Ok": {"isError": True}})
    results = [
        line("response_item", type="function_call_output", call_id=str(n), output=o) for n, o in enumerate(outputs)
    ]
    rollout(PARENT, meta(PARENT), ended, *results)

    assert [block.failed for block in indexed(settings)] == list(outputs.values())


def test_a_subagent_is_told_from_a_fork_by_its_header(rollout, settings):
    spawned = line("response_item", type="function_call_output", call_id="c", output=f'{{"agent_id":"{CHILD}"}}')
    rollout(PARENT, meta(PARENT, git={"branch": "tax"}), spawned)
    source = {"subagent": {"thread_spawn": {"parent_thread_id": PARENT}}}
    rollout(CHILD, meta(CHILD, source=source), message("user", "look"))
    rollout(PAGE, meta(PAGE, forked_from_id=PARENT), message("user", "instead"))

    assert [(b.branch, b.subagent, b.parent_turn_id) for b in indexed(settings)] == [
        ("tax", False, None),
        (None, True, "c"),
        (None, False, None),
    ]


def test_a_threads_name_is_found_wherever_a_build_keeps_it(rollout, home):
    rollout(PARENT, meta(PARENT), line("event_msg", type="thread_name_updated", thread_name="In the rollout"))
    assert titles() == {PARENT: "In the rollout"}

    write(home / ".codex/session_index.jsonl", {"id": PARENT, "thread_name": "In the index"})
    assert titles() == {PARENT: "In the index"}

    with closing(sqlite3.connect(home / ".codex/state_5.sqlite", isolation_level=None)) as database:
        database.execute(f"CREATE TABLE threads AS SELECT '{PARENT}' id, 'In the database' name")
    assert titles() == {PARENT: "In the database"}


def test_an_import_whose_original_is_gone_is_kept_with_its_calls_as_calls(case, home, settings):
    case("codex-imported-claude")
    next(home.glob(".claude/projects/*/*.jsonl")).unlink()

    kinds = [block.block_type for block in indexed(settings)]

    assert kinds == ["text", "tool_use", "tool_result", "text", "text", "text"]


def test_a_part_that_is_marked_as_injected_is_left_out_whatever_its_tag(rollout):
    prompt = message("user", "<new_thing>x</new_thing>", "<mine>y</mine>")
    kinds = {"content_item_kinds": ["generic.new_thing", "user.text"]}
    prompt["payload"]["internal_chat_message_metadata_passthrough"] = kinds
    rollout(PARENT, meta(PARENT), prompt)

    assert said() == ["<mine>y</mine>"]


@pytest.mark.parametrize(
    ("name", "original"),
    [("codex-imported-claude", ".claude/projects/*/*.jsonl"), ("codex-sibling-forks", ".codex/**/*T09-00-00-*.jsonl")],
)
def test_a_copy_stays_out_when_it_is_read_again_after_its_original_is_gone(case, home, settings, name, original):
    case(name)
    before = texts(settings)

    next(home.glob(original)).unlink()
    for path in home.glob(".codex/**/rollout-*.jsonl"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))

    assert texts(settings) == before
