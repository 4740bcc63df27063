"""The manifest names one model for the fleet."""

import msgspec
import pytest

from recall_service.errors import RemoteError
from recall_service.store.writer import rechunk
from tests.support.fleet import MODEL, WIDER


@pytest.fixture(autouse=True)
def quick_gate(monkeypatch):
    monkeypatch.setenv("FUNES_GATE_SCANNERS", "builtin")


@pytest.fixture
def pair(peer, dataset):
    desk, laptop = peer("desk").write("one").embed().bind(dataset), peer("laptop").bind(dataset)
    desk.push()
    laptop.write("two", session_id="s2").embed().push()
    desk.pull()
    return desk, laptop


def test_a_reembed_survives_pulls_and_moves_the_fleet_at_the_next_push(pair, dataset):
    desk, laptop = pair
    desk.embed(WIDER)
    laptop.write("meanwhile", session_id="s3").embed().push()

    desk.pull()
    assert (desk.memory.state.model, dataset.manifest()["model"]["name"]) == (WIDER, MODEL.name)
    desk.push()
    assert laptop.pull().model == WIDER.name

    assert dataset.segments("vectors/") == dataset.segments(dataset.manifest()["vectors"])
    assert (laptop.texts(), laptop.pending()) == (["meanwhile", "one", "two"], 1)
    laptop.embed().push()
    desk.pull()
    assert (desk.memory.state.model, desk.pending()) == (WIDER, 0)


def test_the_manifest_moves_only_after_its_vectors_are_up(pair, hub, dataset):
    desk, _ = pair
    hub.commits.clear()

    desk.embed(WIDER).push()

    added = [path for paths, _ in hub.commits for path in paths]
    assert added.index(*dataset.segments("vectors/")) < added.index("funes.json")


def test_a_follower_keeps_the_old_model_until_it_has_the_new_vectors(pair, hub):
    desk, laptop = pair
    desk.embed(WIDER).push()
    hub.fail("GET .*/vectors/", 500, times=100)

    with pytest.raises(RemoteError):
        laptop.pull()
    assert (laptop.memory.state.model, laptop.pending()) == (MODEL, 0)
    hub.faults.clear()
    laptop.pull()

    assert (laptop.memory.state.model, laptop.pending()) == (WIDER, 0)


def test_a_push_that_crosses_a_move_loses_no_block_and_does_not_undo_it(pair, hub, dataset):
    desk, laptop = pair
    desk.embed(WIDER)
    hub.fail("POST .*/commit", desk.push)

    laptop.write("crossing", session_id="s3").embed().push()

    assert dataset.texts() == ["crossing", "one", "two"]
    assert dataset.manifest()["model"]["name"] == laptop.memory.state.model.name == WIDER.name


def test_a_mover_follows_a_later_move_back(pair, dataset):
    desk, laptop = pair
    desk.embed(WIDER).push()
    laptop.pull()

    laptop.embed(MODEL).push()
    desk.push()

    assert dataset.manifest()["model"]["name"] == desk.memory.state.model.name == MODEL.name


@pytest.mark.parametrize("read_only", [False, True])
def test_a_newcomer_takes_the_manifests_model_whatever_it_used_before(pair, peer, dataset, read_only):
    newcomer = peer("new").write("three", session_id="s3").embed().embed(WIDER).bind(dataset, read_only=read_only)

    newcomer.pull() if read_only else newcomer.push()

    assert dataset.manifest()["model"]["name"] == newcomer.memory.state.model.name == MODEL.name


def test_a_read_only_host_returns_to_the_manifests_model(pair, peer, dataset):
    reader = peer("reader").bind(dataset, read_only=True)
    reader.pull()

    reader.embed(WIDER).pull()

    assert reader.memory.state.model == MODEL


def test_a_follower_cuts_its_text_as_the_new_model_wants(pair):
    desk, laptop = pair
    desk.write("A sentence of some length. " * 40, session_id="long").embed().push()
    laptop.pull()

    rechunk(desk.memory, 300)
    desk.embed(msgspec.structs.replace(MODEL, chunk_chars=300)).push()
    laptop.pull()

    assert laptop.memory.count() == desk.memory.count() > 5
    assert laptop.pending() == 0
