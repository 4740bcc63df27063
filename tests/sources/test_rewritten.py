"""Agents that change what they have written: Amp, opencode, Gemini CLI, Cline and Goose."""

import json

from funes_assets.ingest.run import ingest
from tests.support.histories import START_MS, append, at, indexed, lines, texts, write


def amp_thread(home, version, *messages):
    environment = {"initial": {"trees": [{"uri": "file:///srv/caf%C3%A9%20shop"}]}}
    thread = {"v": version, "id": "T-1", "created": START_MS, "env": environment, "messages": messages}
    write(home / ".local/share/amp/threads/T-1.json", thread)


def amp_message(number, role, content, **fields):
    content = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {"role": role, "messageId": number, "content": content, **fields}


def test_an_amp_edit_that_reuses_ids_adds_turns_and_replaces_none(home, settings):
    for version, (prompt, reply) in enumerate([("tax", "taxed"), ("tip", "tipped")]):
        sent = {"sentAt": START_MS + version}
        amp_thread(home, version, amp_message(0, "user", prompt, meta=sent), amp_message(1, "assistant", reply))
        ingest(settings)

    assert sorted(texts(settings)) == ["tax", "taxed", "tip", "tipped"]
    assert {block.cwd for block in indexed(settings)} == {"/srv/café shop"}


def test_unfinished_amp_messages_wait_until_they_are_finished(home, settings):
    def results(**run):
        first = {"type": "tool_result", "toolUseID": "a", "run": run}
        listing = {"status": "done", "result": [{"type": "image", "data": "AAAA"}, "b.py"]}
        return amp_message(0, "user", [first, {"type": "tool_result", "toolUseID": "b", "run": listing}])

    amp_thread(
        home,
        1,
        results(status="in-progress", result="half"),
        amp_message(1, "assistant", "Al", state={"type": "streaming"}),
    )
    assert texts(settings) == ["b.py"]

    amp_thread(home, 2, results(status="error", error={"message": "failed"}), amp_message(1, "assistant", "All done"))

    assert texts(settings) == ["failed", "b.py", "All done"]


def test_an_opencode_part_that_changes_in_place_replaces_its_block(case, settings):
    [database] = case("opencode-ordinary")["databases"].values()
    before = texts(settings)

    database.execute(
        "UPDATE part SET data = replace(data, 'jumbrorkiq', 'edited'), time_updated = 1792500000000"
        " WHERE data LIKE '%jumbrorkiq%'"
    )

    assert texts(settings) == [text.replace("jumbrorkiq", "edited") for text in before] != before


def test_an_opencode_migration_that_renames_messages_adds_nothing(case, settings):
    [database] = case("opencode-v2-mixed")["databases"].values()
    database.execute("ALTER TABLE session_v2 RENAME TO not_yet")
    assert len(texts(settings)) == 4

    database.executescript("ALTER TABLE not_yet RENAME TO session_v2; UPDATE session_message SET id = id || 'v2'")

    assert len(texts(settings)) == len(set(texts(settings))) == 10


def test_an_opencode_fork_does_not_repeat_the_messages_it_copied(case, settings):
    [database] = case("opencode-ordinary")["databases"].values()
    before = texts(settings)

    database.executescript(
        "INSERT INTO session (id, project_id, slug, directory, version, time_created, time_updated)"
        " VALUES ('fork', 'global', 's', '/srv/shop', '1', 1792500000000, 1792500000000);"
        "INSERT INTO message SELECT id || 'f', 'fork', time_created, time_updated, data FROM message;"
        "INSERT INTO part SELECT id || 'f', message_id || 'f', 'fork', time_created, time_updated, data FROM part"
    )

    assert ingest(settings).sources_read == 1
    assert texts(settings) == before


def gemini_message(name, kind, content, **fields):
    return {"id": name, "timestamp": at(1), "type": kind, "content": content, **fields}


def test_a_gemini_chat_is_stored_once_through_resuming_growing_masking_and_rewinding(home, settings):
    header = {"sessionId": "s1", "projectHash": "ab", "startTime": at(0)}
    prompt = gemini_message(
        "m1", "user", [{"text": "See @a.py"}, {"text": "its content"}], displayContent=[{"text": "See @a.py"}]
    )
    old = write(
        home / ".gemini/tmp/shop/chats/session-1.json",
        header | {"messages": [prompt, gemini_message("m2", "gemini", "Rea")]},
    )
    assert texts(settings) == ["See @a.py", "Rea"]

    def result(output):
        return [{"functionResponse": {"id": "c1", "name": "read", "response": {"output": output}}}]

    call = {"id": "c1", "name": "read", "args": {"path": "a.py"}}
    reply = gemini_message(
        "m2",
        "gemini",
        "Reading",
        toolCalls=[call | {"result": result("<untrusted_context>\nx = 1\n</untrusted_context>")}],
    )
    log = write(old.with_suffix(".jsonl"), header, prompt, reply)
    texts(settings)
    snapshot = [
        gemini_message("n1", "user", prompt["content"]),
        gemini_message("n2", "gemini", [{"text": "hm", "thought": True}, {"text": "Reading"}, {"functionCall": call}]),
        gemini_message("n3", "user", result("masked")),
        reply | {"toolCalls": [call | {"result": result("masked")}]},
        gemini_message("n4", "user", "only in the snapshot"),
    ]
    append(log, lines({"$set": {"messages": snapshot}}, snapshot[1] | {"tokens": 9}, {"$rewindTo": "m1"}))

    assert texts(settings) == ["See @a.py", "Reading", "path: a.py", "x = 1", "only in the snapshot"]


def test_a_gemini_subagent_has_its_parent_and_its_projects_folder(home, settings):
    write(home / ".gemini/projects.json", {"projects": {"/srv/shop": "shop"}})
    write(home / ".gemini/tmp/shop/chats/s1/s2.jsonl", {"sessionId": "s2"}, gemini_message("m1", "user", "Look"))

    assert [(b.session_id, b.parent_session_id, b.cwd) for b in indexed(settings)] == [("s2", "s1", "/srv/shop")]


def test_a_cline_task_cut_back_to_a_checkpoint_keeps_both_endings(case, settings, home):
    case("cline-ordinary")
    before = texts(settings)
    [path] = home.rglob("api_conversation_history.json")

    path.write_text(json.dumps([json.loads(path.read_text())[0], {"role": "assistant", "content": "Another way"}]))

    assert sorted(texts(settings)) == sorted([*before, "Another way"])


def test_a_goose_conversation_that_is_saved_again_adds_nothing(case, settings):
    [database] = case("goose-ordinary")["databases"].values()
    before = texts(settings)

    database.execute("UPDATE messages SET id = id + 100")

    assert ingest(settings).sources_read == 1
    assert texts(settings) == before


def test_a_cursor_bubble_that_grows_replaces_its_block_and_the_chats_order_holds(case, settings):
    [database] = case("cursor-editor")["databases"].values()
    before = texts(settings)

    database.execute(
        "INSERT INTO cursorDiskKV SELECT key, replace(value, 'locale.', 'locale, sadly.')"
        " FROM cursorDiskKV WHERE key LIKE '%:b4'"
    )

    assert texts(settings) == [text.replace("locale.", "locale, sadly.") for text in before] != before
    assert [b.block_type for b in indexed(settings) if b.cwd] == ["text", "thinking", "tool_use", "tool_result", "text"]


def test_an_aider_session_that_goes_on_extends_its_last_passage(case, settings, home):
    case("aider-ordinary")
    before = texts(settings)

    append(home / ".aider.chat.history.md", b"> Commit 1a2b  \n\n#### /undo  \n")

    assert texts(settings) == [*before[:-1], f"{before[-1]}\nCommit 1a2b", "/undo"]
