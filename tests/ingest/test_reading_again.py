"""Reading a source once more loses nothing, and brings back nothing that was forgotten, redacted or excluded."""

import json
import shutil

import pytest
from msgspec.structs import replace as changed

from funes_assets.curate.aliases import join_projects
from funes_assets.ingest.run import ingest
from recall_service.browse.export import export_turns
from recall_service.store.compaction import compact
from recall_service.store.filters import TURNS
from recall_service.store.memory import Memory
from recall_service.store.schema import DROPPED, PULLED, block_id
from recall_service.store.tombstones import Selector, Tombstone, save_tombstone
from recall_service.store.writer import put_blocks, rewrite_blocks
from recall_service.sync.exclusions import sessions_kept_home
from tests.ingest.test_projects import checkout
from tests.support.fleet import Peer
from tests.support.scripted_agent import Agent


@pytest.fixture
def agent(home, monkeypatch):
    return Agent(home / "mine", monkeypatch)


def texts(memory, where=TURNS):
    return [block.text for block in memory.blocks(where)]


def forget_as_format_1(settings, selector, *turn_ids):
    settings.create_home()
    ids = frozenset(block_id("mine", turn_id, 0) for turn_id in turn_ids)
    save_tombstone(settings.memory_dir, Tombstone(selector=selector, at_ms=1_800_000_000_000, block_ids=ids))


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("strict", [False, True])
def test_an_export_that_is_indexed_twice_takes_nothing_away(host, settings, memory, tmp_path, strict, own):
    path = host.transcript(host.write_session("first", "second"))
    path.write_text(path.read_text().replace('"content": [', '"content": [{"type": "image"}, {"type": "text"}, ', 1))
    ingest(settings)
    before, export = texts(memory), tmp_path / "all.funes.jsonl"
    lines = "".join(json.dumps(turn) + "\n" for turn in export_turns(memory, strict=strict))

    for content in (lines, lines + "\n"):
        export.write_text(content)
        ingest(settings, paths=[export], own=own)

    assert texts(memory) == before


@pytest.mark.parametrize(
    "copy", [{"session": "fork", "parent_session_id": "s1", "revision": 1}, {"session": "fork", "revision": 1}, {}]
)
def test_a_shorter_copy_of_a_turn_takes_nothing_from_it(agent, settings, memory, copy):
    agent.save({"id": "1", "texts": ["one", "two"], "revision": 1})
    ingest(settings)

    for more in ([], [{"id": "2", "texts": ["three"]}]):
        agent.save({"id": "1", "texts": ["one"], **copy}, *more, name="b")
        ingest(settings)

    assert sorted(texts(memory)) == ["one", "three", "two"]


def test_a_transcript_that_is_read_whole_at_each_turn_is_looked_up_by_its_session(agent, settings, monkeypatch):
    lines = [{"id": "1", "texts": ["one"]}, {"id": "2"}]
    agent.save(*lines)
    ingest(settings)
    agent.save(*lines, {"id": "3", "texts": ["three"]})
    asked, select = [], Memory.select
    monkeypatch.setattr(Memory, "select", lambda *given: asked.append(given[2]) or select(*given))

    ingest(settings)

    assert asked and all("session_id IN" in where or "block_id IN" in where for where in asked)


@pytest.mark.parametrize("named", [False, True])
def test_a_forks_copy_neither_hides_nor_undoes_an_edit_of_its_parent(agent, settings, memory, named):
    agent.save({"id": "1", "texts": ["the code is plum"]}, name="b")
    ingest(settings)
    agent.save({"id": "1", "texts": ["the code is plum"], "session": "fork", "parent_session_id": named and "s1"})
    agent.save({"id": "1", "texts": ["the code is gone for good"]}, name="b")

    for _ in range(2):
        ingest(settings)
        assert texts(memory) == ["the code is gone for good"]
        agent.improve()


def test_a_stale_copy_does_not_bring_back_what_another_host_emptied(agent, settings, memory):
    agent.save({"id": "1", "texts": ["kept", "regretted"]})
    ingest(settings)
    *_, last = memory.blocks()
    put_blocks(memory, [changed(last, text="", block_type=DROPPED, edition=1, origin=PULLED, source_digest=None)])
    agent.improve()

    ingest(settings)

    assert texts(memory) == ["kept"]


def test_what_one_reader_left_out_returns_with_a_better_one(agent, settings, memory):
    for said in (["one", "two"], ["one"], ["one", "two"]):
        agent.improve()
        agent.save({"id": "1", "texts": said})
        ingest(settings)
        assert texts(memory) == said


@pytest.mark.parametrize("scrubbed", [0, 1])
def test_what_earlier_rules_redacted_stays_redacted(agent, settings, memory, scrubbed):
    agent.save({"id": "1", "texts": ["use door=wombat and then knock <note>injected</note>"]})
    ingest(settings)
    rewrite_blocks(
        memory, None, lambda old: changed(old, text=old.text.replace("wombat", "[REDACTED]"), scrubbed=scrubbed)
    )
    agent.save({"id": "1", "texts": ["use door=wombat and then knock"]})

    ingest(settings)

    assert texts(memory) == ["use door=[REDACTED] and then knock"]


def test_a_new_title_replaces_the_old_one_on_disk_too(agent, host, settings, memory):
    for title in ("New session", "Fix the retry queue"):
        agent.save({"id": "1", "texts": ["one"], "title": title})
        ingest(settings)

    assert texts(memory, "block_type = 'title'") == ["Fix the retry queue"]
    compact(memory)
    assert not Peer(host).holds("New session")


def test_a_session_that_format_1_forgot_in_part_gets_no_title(agent, settings, memory):
    forget_as_format_1(settings, Selector(since_ms=20_000, until_ms=21_000), "2")
    agent.save(
        {"id": "1", "texts": ["one"], "at": 10.5}, {"id": "2", "texts": ["lawsuit"], "at": 20.5, "title": "Lawsuit"}
    )

    ingest(settings)

    assert texts(memory, None) == ["one"]


def test_a_forgotten_session_that_goes_on_does_not_get_its_title_back(host, settings, memory):
    session = host.write_session("the lawsuit")
    path = host.transcript(session)
    ids = frozenset([block_id("claude", json.loads(path.read_text())["uuid"], 0)])
    settings.create_home()
    save_tombstone(memory.folder, Tombstone(selector=Selector(session_id=session), at_ms=1, block_ids=ids))
    ingest(settings)
    host.write_session("later", session=session)
    with path.open("a") as transcript:
        print(json.dumps({"type": "ai-title", "aiTitle": "Lawsuit", "sessionId": session}), file=transcript)

    ingest(settings)

    assert texts(memory, None) == ["later"]


def test_a_project_that_format_1_forgot_stays_forgotten_under_a_better_name(agent, settings, memory):
    forget_as_format_1(settings, Selector(project="hotfix"), "1")
    there = {"cwd": "/srv/bank.worktrees/hotfix"}
    elsewhere = {"id": "3", "texts": ["elsewhere"]}
    agent.save({"id": "1", "texts": ["seen"], **there}, {"id": "2", "texts": ["newly found"], **there}, elsewhere)

    ingest(settings)

    assert texts(memory) == ["elsewhere"]


def test_a_session_that_format_1_forgot_takes_subagents_that_are_found_later(agent, settings, memory):
    forget_as_format_1(settings, Selector(session_id="s1"), "1")
    child = {"id": "3", "texts": ["newly found"], "session": "child", "parent_session_id": "s1", "subagent": True}
    agent.save({"id": "1", "texts": ["opening"]}, child)
    agent.save({"id": "2", "texts": ["unrelated"], "session": "other"}, name="b")

    ingest(settings)

    assert texts(memory) == ["unrelated"]


@pytest.mark.parametrize("repository", [None, "client/bank"], ids=["format 1", "format 2"])
@pytest.mark.parametrize("today", ["reused", "a detour that is gone"])
def test_an_exclusion_holds_whatever_became_of_the_folder(agent, host, memory, tmp_path, today, repository):
    work, shop = checkout(tmp_path / "work", origin="me/blog"), checkout(tmp_path / "shop", origin="acme/shop")
    opening = [] if today == "reused" else [{"id": "1", "texts": ["here"], "cwd": str(shop)}]
    if opening:
        shutil.rmtree(work)
    agent.save(*opening, {"id": "2", "texts": ["there"], "cwd": str(work)})
    ingest(host.settings)
    rewrite_blocks(memory, "text = 'there'", lambda old: changed(old, project="client/bank", repository=repository))
    agent.improve()
    host.variables["FUNES_PUBLISH_EXCLUDE"] = "client/*"

    ingest(host.settings)

    assert list(sessions_kept_home(host.settings, memory)) == ["s1"]
    assert {block.project for block in memory.blocks()} == {"acme/shop" if opening else "client/bank"}


def test_a_fork_of_an_excluded_opening_stays_at_home_though_it_names_no_parent(agent, host, memory):
    opening = {"id": "1", "texts": ["the bank's plans"], "cwd": "/srv/bank"}
    agent.save(opening)
    agent.save(opening | {"session": "fork"}, {"id": "2", "texts": ["more of them"], "session": "fork"}, name="b")
    ingest(host.settings)
    host.variables["FUNES_PUBLISH_EXCLUDE"] = "/srv/bank"

    assert sessions_kept_home(host.settings, memory).keys() == {"s1", "fork"}


def test_an_alias_does_not_publish_the_name_of_an_excluded_folder(host, folder):
    desk = Peer(host).bind(folder)
    for cwd in ("/srv/clients/bank", "/srv/clients/vault", "/srv/shop"):
        host.write_session("words", cwd=cwd)
    ingest(host.settings)
    host.variables["FUNES_PUBLISH_EXCLUDE"] = "/srv/clients"
    join_projects(host.settings, "bank", "vault")

    desk.push()

    assert folder.texts() == ["words"] and not folder.holds("bank")


@pytest.mark.parametrize("setting", ["FUNES_INDEX_EXCLUDE", "FUNES_PUBLISH_EXCLUDE"])
@pytest.mark.parametrize("subagent", [True, False])
def test_a_session_stays_at_home_when_its_subagent_reports_from_an_excluded_place(
    agent, host, memory, setting, subagent
):
    host.variables[setting] = "/srv/bank"
    child = {"id": "2", "texts": ["plans"], "session": "child", "parent_session_id": "s1", "subagent": subagent}
    agent.save({"id": "1", "texts": ["look at the bank"]}, child | {"cwd": "/srv/bank"})

    ingest(host.settings)

    assert ("s1" in sessions_kept_home(host.settings, memory)) == subagent
