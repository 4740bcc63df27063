"""Several remotes behind one memory: models, failures, numbers and reading."""

import shutil
from pathlib import Path

import pytest

from funes_assets.curate.forget import forget
from funes_assets.curate.notes import save_note
from funes_assets.curate.scrub import scrub
from funes_assets.embedding.fill import embed_pending
from funes_assets.embedding.pulled import embed_pulled
from funes_assets.worker import pushes
from funes_assets.worker.unattended import attempt
from pipelines.nightly import run_nightly
from pipelines.runs import run_push
from recall_service.browse.notes import superseding
from recall_service.reports.status import memory_status
from recall_service.reports.status_text import render_status
from recall_service.search.recall import Recaller
from recall_service.search.render import render_recall
from recall_service.search.request import RecallRequest
from recall_service.server.page.layout import read_layout
from recall_service.store.derived.folder import drop_derived
from recall_service.store.derived.update import update_derived
from recall_service.store.tombstones import Selector
from recall_service.store.writer import rechunk
from recall_service.sync.mirror import own_mirror
from recall_service.sync.open import open_memory
from recall_service.sync.pull import pull_all
from recall_service.sync.unbind import unbind
from tests.routes.test_routing import DIARY, SHOP
from tests.support.blocks import MORNING_MS
from tests.support.fleet import MODEL, WIDER
from tests.support.runs import latest_metadata, runs
from tests.support.scanner_fixtures import trufflehog_only

quickly = pytest.mark.usefixtures("no_indexes_or_scanners")


@quickly
def test_a_model_change_moves_only_the_first_remote_and_those_that_are_named(ann, own, team):
    ann.write("work", **SHOP).write("private", session_id="s2", **DIARY).embed().push_all()

    ann.embed(WIDER).push_all()
    assert [remote.manifest()["model"]["name"] for remote in (own, team)] == [WIDER.name, MODEL.name]
    assert (len(team.rows("vectors/")), ann.memory.state.model) == (1, WIDER)

    own_mirror(ann.settings, team.name).ask_for_move(WIDER)
    ann.push_all()
    assert (team.manifest()["model"]["name"], len(team.rows("vectors/"))) == (WIDER.name, 1)


@quickly
def test_a_remote_that_becomes_the_first_is_followed_and_not_moved(ann, bob, own, team):
    bob.write("his", session_id="s2", **SHOP).embed().push()
    ann.write("private", **DIARY).embed(WIDER).push_all().embed(MODEL).embed(WIDER).push_all()

    unbind(ann.settings, own.name), ann.push_all()

    assert (team.manifest()["model"]["name"], ann.memory.state.model) == (MODEL.name, MODEL)


@quickly
def test_a_host_with_other_chunks_keeps_the_vectors_of_what_it_does_not_erase(ann, bob, team):
    bob.write("word " * 200, "regretted", **SHOP).write("doomed", session_id="s2", **SHOP).embed().push()
    ann.write("private", session_id="s3", **DIARY)
    rechunk(ann.memory, 200), ann.embed(WIDER)
    forget(bob.settings, Selector(session_id="s2"))

    ann.push(team)

    assert len(team.rows("vectors/")) == 2


def test_a_reader_recalls_from_all_and_embeds_what_came_under_another_model(peer, own, team, tiny_model, monkeypatch):
    monkeypatch.setenv("FUNES_GATE_SCANNERS", "builtin")
    monkeypatch.setenv("FUNES_EMBEDDING_MODEL", tiny_model())
    writer = peer("laptop").write("the queue at home", **DIARY).bind(own)
    embed_pending(writer.settings), writer.push()
    peer("bob").write("the queue at work", session_id="s2", **SHOP).embed(WIDER).bind(team).push()
    reader = peer("reader").write("the queue here", session_id="s3")
    reader.bind(own, read_only=True).bind(team, read_only=True, patterns=["acme/*"])

    pull_all(reader.settings).require()
    assert (embed_pulled(reader.settings).embedded, reader.memory.state.model) == (1, writer.memory.state.model)

    reply = Recaller(reader.settings).recall(RecallRequest(query="queue"))
    assert {hit.text[10:]: hit.remote for hit in reply.hits} == {
        "at home": own.name,
        "at work": team.name,
        "here": None,
    }
    assert f"via {team.name}" in render_recall(reply)


def test_memory_on_a_bound_remote_shows_what_is_there_and_keeps_nothing_erased(ann, bob, team):
    def there():
        return sorted(hit.text for hit in server.recall(RecallRequest(query="work private zanzibar")).hits)

    ann.write("work", **SHOP).write("private", session_id="s2", **DIARY)
    (server := Recaller(ann.settings, team.name)).warm_up()
    assert there() == []
    bob.write("zanzibar", session_id="s3", **SHOP).push(), ann.push_all()
    assert there() == ["work", "zanzibar"]

    forget(bob.settings, Selector(session_id="s3")), ann.pull(team)

    assert (ann.holds("zanzibar"), there()) == (False, ["work"])


def test_a_forget_that_rewrites_no_remote_still_empties_the_copy_that_memory_reads(peer, bob, team):
    bob.write("zanzibar", **SHOP).push()
    (reader := peer("reader", FUNES_AUTHOR="bob").bind(team, read_only=True)).pull()
    update_derived(reader.memory)
    assert open_memory(reader.settings, team.name).count() == 1

    forget(reader.settings, Selector(session_id="s1"))

    assert not reader.holds("zanzibar")


def test_a_copy_that_is_removed_while_it_downloads_ends_up_whole(ann, bob, team, monkeypatch):
    bob.write("first", **SHOP).push(), bob.write("second", session_id="s2", **SHOP).push(), ann.pull(team)
    removals = [drop_derived]

    def compact_after_a_removal(*_, **__):
        while removals:
            removals.pop()(ann.memory.derived_folder)

    monkeypatch.setattr("recall_service.sync.download.compact", compact_after_a_removal)

    assert (open_memory(ann.settings, team.name).count(), removals) == (2, [])


def test_a_server_shows_nothing_of_a_copy_that_was_made_anew(ann, team):
    def shown():
        memory = open_memory(ann.settings, team.name)
        return len(read_layout(memory, "s1").rows), len(superseding(memory))

    ann.write("old", "new", **SHOP)
    note = save_note(ann.settings, "no longer", project="acme/shop", supersedes="s1:0").note_id
    ann.push_all()
    assert shown() == (2, 1)

    forget(ann.settings, Selector(session_id=note)), forget(ann.settings, Selector(until_ms=MORNING_MS))

    assert shown() == (1, 0)


@pytest.mark.slow
@quickly
def test_one_failing_remote_stops_no_other_and_each_has_its_own_numbers(ann, own, team, tiny_model, monkeypatch):
    monkeypatch.setenv("FUNES_EMBEDDING_MODEL", tiny_model())
    ann.write("private", **DIARY).write("one", "two", session_id="s2", **SHOP)
    run_push(ann.settings)
    numbers = latest_metadata(ann.settings, "published_memory")
    assert (numbers["blocks"], numbers[f"{own.name}: blocks"], numbers[f"{team.name}: blocks"]) == (3, 1, 2)
    shutil.move(own.name, unplugged := f"{own.name}-unplugged")

    night = run_nightly(ann.write("three", session_id="s3", **SHOP).settings)
    attempt(ann.write("four", session_id="s4", **SHOP).settings, "push", _as_a_hook)

    assert (len(team.texts()), night.remotes[team.name]["push"]["blocks"], list(night.remotes)) == (4, 1, [team.name])
    assert (set(night.errors), runs(ann.settings)[-1]) == (
        {"pulled_segments", "published_memory"},
        ("nightly", "FAILURE"),
    )
    status = memory_status(ann.settings)
    assert [(one.blocks, bool(one.error)) for one in status.remotes] == [(1, True), (4, False)]
    assert {one.task for one in status.failures} == {"pull", "push"} and "failing" in render_status(status)
    shutil.move(unplugged, own.name), ann.push(own)
    assert memory_status(ann.settings).failures == []


def test_a_scrub_reaches_each_remote_that_it_can(ann, own, team, monkeypatch):
    secret, sentence = trufflehog_only()
    ann.write(sentence, **DIARY).write(sentence, session_id="s2", **SHOP).push_all()
    assert team.holds(secret)
    Path(own.name).rename(f"{own.name}-unplugged")
    monkeypatch.delenv("FUNES_GATE_SCANNERS")

    report = scrub(ann.settings)

    assert (report.remotes, own.name in report.remote_error, team.holds(secret)) == ([team.name], True, False)


def _as_a_hook(settings):
    (settings.home / "hook").mkdir(exist_ok=True)
    pushes.ask_for_push(settings)
