"""pi, and OMP, which shares its format."""

import pytest

from funes_assets.sources import registry
from tests.support.histories import at, indexed, said, texts, write

TITLE = {"type": "title", "v": 1, "title": "Build"}


def header(session, **fields):
    return {"type": "session", "version": 3, "id": session, "timestamp": at(0), "cwd": "/srv/shop", **fields}


def entry(entry_id, second, content=None, role="user", **message):
    envelope = {"type": "message", "id": entry_id, "parentId": None, "timestamp": at(second)}
    return envelope | {"message": {"role": role, "content": content, **message}}


@pytest.fixture
def sessions(home):
    return home / ".pi/agent/sessions/--srv-shop--"


def test_a_fork_shares_turns_with_its_parent_but_an_id_reused_at_another_time_does_not(sessions, settings):
    parent = write(sessions / "1Z_a.jsonl", header("a"), entry("e1", 1, "asked"))
    write(
        sessions / "2Z_b.jsonl",
        header("b", parentSession=str(parent)),
        entry("e1", 1, "asked"),
        entry("e2", 2, "forked"),
    )
    write(sessions / "3Z_c.jsonl", header("c"), entry("e1", 9, "unrelated"))

    found = [(block.session_id, block.parent_session_id, block.text) for block in indexed(settings)]

    assert found == [("a", None, "asked"), ("b", "a", "forked"), ("c", None, "unrelated")]


def test_a_version_1_file_that_pi_rewrites_with_ids_is_not_stored_twice(sessions, settings):
    path = write(sessions / "1Z_a.jsonl", header("a", version=1), entry(None, 1, "one"), entry(None, 1, "two"))
    assert texts(settings) == ["one", "two"]

    write(path, header("a"), entry("r1", 1, "one"), entry("r2", 1, "two"), entry("r3", 3, "three"))

    assert texts(settings) == ["one", "two", "three"]


def test_commands_that_the_person_ran_are_kept_unless_they_hid_them(sessions):
    write(
        sessions / "1Z_a.jsonl",
        header("a"),
        entry("e1", 1, role="bashExecution", command="make", output="built"),
        entry("e2", 2, role="bashExecution", command="cat .env", output="hidden", excludeFromContext=True),
        entry("e3", 3, role="pythonExecution", code="1 + 1", output="2"),
        *(entry(role, 4, "injected", role=role) for role in ("custom", "fileMention", "hookMessage", "developer")),
    )

    assert said() == ["make", "built", "1 + 1", "2"]


def test_omp_subagents_are_linked_and_the_advisor_is_left_out(home, settings):
    folder = home / ".omp/agent/sessions/-shop"
    write(folder / "1Z_a.jsonl", TITLE, header("a"), entry("e1", 1, "main"))
    write(folder / "1Z_a/Scout.jsonl", TITLE, header("b"), entry("e1", 2, "scout"))
    write(folder / "1Z_a/Scout/Deep.jsonl", header("c"), entry("e1", 3, "deep"))
    write(folder / "1Z_a/__advisor.jsonl", header("d"), entry("e1", 4, "advice"))

    found = [(block.agent, block.parent_session_id, block.text) for block in indexed(settings)]

    assert found == [("omp", None, "main"), ("omp", "a", "scout"), ("omp", "b", "deep")]


def test_a_session_that_omp_moves_retitles_and_prunes_keeps_its_output(home, settings):
    folder = home / ".omp/agent/sessions"
    old = write(folder / "-shop/1Z_a.jsonl", header("a"), entry("e1", 1, "long output", role="toolResult"))
    texts(settings)

    old.unlink()
    pruned = entry("e1", 1, "[Output truncated]", role="toolResult", prunedAt=1)
    write(folder / "-store/1Z_a.jsonl", TITLE, header("a"), pruned, entry("e2", 2, "next"))

    assert texts(settings) == ["long output", "next"]


@pytest.mark.parametrize(("opening", "agent"), [([], "pi"), ([TITLE], "omp")])
def test_the_folder_that_both_agents_share_is_read_once(home, settings, monkeypatch, opening, agent):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(home / "shared"))
    write(home / "shared/sessions/--srv--/1Z_a.jsonl", *opening, header("a"), entry("e1", 1, "once"))

    assert len(list(registry.discover())) == 1
    assert [(block.agent, block.text) for block in indexed(settings)] == [(agent, "once")]
