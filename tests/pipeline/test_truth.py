"""What Dagster shows of each agent, of the model, and of work that was done outside its runs."""

import json
import time

import dagster as dg
import pytest

from funes_assets.embedding.change import reembed, rollback
from funes_assets.embedding.fill import embed_pending
from funes_assets.ingest.run import ingest
from funes_assets.publish.push import publish
from funes_assets.records import AGENTS_NAME
from pipelines.demo import SAMPLES
from pipelines.instance import open_instance
from pipelines.jobs import configured
from pipelines.liveness import alive
from pipelines.nightly import run_nightly
from recall_service.store.events import record_event, take_events
from recall_service.store.memory import Memory
from recall_service.store.writer import delete_blocks, put_blocks
from recall_service.sync.bind import bind
from tests.support.blocks import block
from tests.support.runs import (
    index,
    latest_metadata,
    launch,
    materialize,
    partitions,
    run_log,
    runs,
    stale,
    texts,
    tick,
)


def add_pi_session(host):
    (sample,) = (SAMPLES / "pi").iterdir()
    (folder := host.home / ".pi/agent/sessions/--srv-shop--").mkdir(parents=True)
    (folder / sample.name).write_bytes(sample.read_bytes())


def model_of(host):
    return Memory(host.settings.memory_dir).state.model.fingerprint


def known_agents(host):
    with open_instance(host.settings) as instance:
        return instance.get_dynamic_partitions(AGENTS_NAME)


@pytest.fixture
def fleet_member(host, tmp_path):
    """A bound host that has indexed and published two agents."""
    bind(host.settings, str(tmp_path / "remote"))
    host.write_session("one", "two")
    add_pi_session(host)
    assert not run_nightly(host.settings).errors and stale(host.settings) == set()
    return host


@pytest.mark.slow
def test_each_agent_shows_its_own_numbers_and_only_when_it_was_worked_on(host):
    assert not tick(host.settings)
    host.write_session("one", "two")
    add_pi_session(host)
    with open_instance(host.settings) as instance, alive(instance, "another-run"):
        assert not tick(host.settings)

    launch(host.settings, tick(host.settings))
    host.write_session("three")
    launch(host.settings, request := tick(host.settings))
    index(host.settings)

    assert request.run_config["ops"]["chunks"]["config"] == {"readers": ["claude"]}
    of_pi = Memory(host.settings.memory_dir).count("agent = 'pi'")
    assert partitions(host.settings, "chunks", "chunks_added") == {"claude": [2, 1], "pi": [of_pi]}
    assert latest_metadata(host.settings, "derived_tables")["sessions"] == 3
    embedded = partitions(host.settings, "vectors", "chunks")
    assert embedded["claude"] == [2, 1] and len(embedded["pi"]) == 1
    assert known_agents(host) == ["claude", "pi"] and stale(host.settings) == set() and not tick(host.settings)


def test_a_format_is_no_agent_and_what_it_brings_is_embedded(host, new_host):
    other = new_host("other")
    put_blocks(Memory(other.settings.memory_dir), [block("from elsewhere", agent="homemade")])
    (path := host.home / "old.funes.jsonl").write_text(other.run("export"))
    index(host.settings, agents=["funes-jsonl"], paths=[path], embed=False)

    summary = index(host.settings, agents=["funes-jsonl"], paths=[path])

    assert (summary.embedded, summary.vectors_pending, known_agents(host)) == (1, 0, ["homemade"])


@pytest.mark.slow
def test_a_backfill_reads_only_its_partitions_and_the_indexes_follow(host, monkeypatch):
    monkeypatch.setattr("funes_assets.resources.OBSERVE_EVERY_S", 0)
    host.write_session("one")
    add_pi_session(host)
    index(host.settings, embed=False)
    host.write_session("two")
    assert materialize(host.settings, "chunks", agents=["pi"]).success and "two" not in texts(host.settings)

    run = materialize(host.settings, "chunks", "vectors", agents=["claude", "pi"])

    assert partitions(host.settings, "chunks", "dagster/partition_row_count")["claude"] == [1, 2]
    assert partitions(host.settings, "vectors", "chunks")["claude"] == [2]
    progress = run.asset_observations_for_node("vectors")[-2].metadata
    assert (progress["percent"].value, progress["seconds_left"].value) == (100, 0)
    launch(host.settings, tick(host.settings))
    assert latest_metadata(host.settings, "search_indexes")["vectors"] >= progress["done"].value > 2
    assert stale(host.settings) == set() and not tick(host.settings)


@pytest.mark.slow
def test_a_fleets_model_changes_only_when_asked_and_agent_by_agent_leaves_no_false_mark(fleet_member, tiny_model):
    host, change = fleet_member, configured(vectors={"change_model": True})
    old = model_of(host)
    host.variables["FUNES_EMBEDDING_MODEL"] = tiny_model(seed=1)
    host.write_session("three")

    assert index(host.settings).model_is_stale and materialize(host.settings, "vectors").success
    assert model_of(host) == old and stale(host.settings) >= {"vectors/claude", "vectors/pi", "search_indexes"}
    materialize(host.settings, "vectors", agents=["claude"], config=change)
    assert model_of(host) == old and stale(host.settings) & {"vectors/claude", "vectors/pi"} == {"vectors/pi"}
    materialize(host.settings, "vectors", agents=["pi"], config=change)

    assert (new := model_of(host)) != old and stale(host.settings) == {"search_indexes", "gated_segments"}
    assert {names[-1] for names in partitions(host.settings, "vectors", "fingerprint").values()} == {new}


@pytest.mark.slow
def test_on_an_unbound_host_index_moves_to_a_new_model_and_the_sensor_does_not(host, tiny_model):
    host.write_session("one")
    index(host.settings)
    host.variables["FUNES_EMBEDDING_MODEL"] = tiny_model(seed=1)
    host.write_session("two")
    old = model_of(host)

    launch(host.settings, tick(host.settings))
    assert model_of(host) == old
    summary = index(host.settings)

    assert (summary.embedded, summary.model_is_stale, stale(host.settings)) == (2, False, set())


@pytest.mark.slow
def test_after_a_rollback_vectors_name_the_model_in_force_and_what_was_built_on_them_is_stale(fleet_member, tiny_model):
    settings, old = fleet_member.settings, model_of(fleet_member)
    reembed(settings, tiny_model(seed=1))
    run_nightly(settings)
    assert latest_metadata(settings, "vectors")["fingerprint"] != old and stale(settings) == set()

    rollback(settings)
    tick(settings)

    assert latest_metadata(settings, "vectors").items() >= {"fingerprint": old, "by": "rollback"}.items()
    assert {names[-1] for names in partitions(settings, "vectors", "fingerprint").values()} == {old}
    assert stale(settings) == {"search_indexes", "gated_segments"}


@pytest.mark.slow
def test_a_model_that_cannot_load_fails_its_step_and_no_other(host, tmp_path):
    host.write_session("one")
    index(host.settings)
    host.variables["FUNES_EMBEDDING_MODEL"] = str(tmp_path / "missing")
    host.write_session("two")

    night = run_nightly(host.settings)

    assert list(night.errors) == ["vectors"] and str(tmp_path / "missing") in run_log(host.settings, night.index.run_id)
    assert runs(host.settings)[-1] == ("nightly", "FAILURE")
    assert latest_metadata(host.settings, "search_indexes") == {"chunks": 2, "vectors": 2}


@pytest.mark.slow
def test_a_night_with_amp_signed_out_fails_and_an_exported_thread_is_counted(amp, host):
    amp.write("T-1", "question", "answer")
    amp.set(signed_out=True)
    host.write_session("one")

    night = run_nightly(host.settings)

    assert list(night.errors) == ["amp_threads"] and night.errors["amp_threads"] in run_log(
        host.settings, night.index.run_id
    )
    assert runs(host.settings) == [("nightly", "FAILURE")] and texts(host.settings) == ["one"]
    amp.set(signed_out=False)
    assert not run_nightly(host.settings).errors
    assert partitions(host.settings, "chunks", "blocks_added") == {"claude": [1], "amp": [2]}


def test_a_broken_transcript_that_the_sensor_meets_is_named(host):
    path = host.transcript(host.write_session("one"))
    path.write_text(path.read_text() + "{broken\n")

    outcome = launch(host.settings, tick(host.settings))

    assert f"{path}: broken JSON" in run_log(host.settings, outcome.run_id)


def test_the_sensor_tries_a_failed_run_again_at_once_and_then_within_minutes(host, monkeypatch):
    host.write_session("one")
    with monkeypatch.context() as patch:
        patch.setattr("funes_assets.assets.ingest", lambda *_, **__: json.loads(""))
        assert launch(host.settings, first := tick(host.settings)).errors
        assert launch(host.settings, second := tick(host.settings)).errors
    assert not tick(host.settings)

    monkeypatch.setattr("pipelines.automation.time", type("Later", (), {"time": lambda: time.time() + 61}))
    launch(host.settings, third := tick(host.settings))

    assert len({first.run_key, second.run_key, third.run_key}) == 3 and texts(host.settings) == ["one"]


@pytest.mark.slow
def test_journalled_work_is_reported_once_and_added_up(fleet_member):
    settings = fleet_member.settings
    for text in ("three", "four"):
        fleet_member.write_session(text)
        record_event(settings, "chunks", "hook", ingest(settings).by_agent["claude"], "claude")
        record_event(settings, "vectors", "hook", {"chunks": embed_pending(settings).chunks}, "claude")
        record_event(settings, "published_memory", "hook", publish(settings).counts() | {"withheld": 1})

    launch(settings, tick(settings))

    assert partitions(settings, "chunks", "chunks_added")["claude"] == [2, 2]
    assert partitions(settings, "vectors", "by") == {"claude": [None, "hook"], "pi": [None]}
    assert latest_metadata(settings, "published_memory").items() >= {"blocks": 2, "withheld": 1, "times": 2}.items()
    assert stale(settings) == set() and not take_events(settings) and not tick(settings)


def test_an_agent_that_is_erased_loses_its_partition(host):
    host.write_session("one", "two")
    add_pi_session(host)
    index(host.settings)
    delete_blocks(Memory(host.settings.memory_dir), "agent = 'pi' OR seq = 1")
    record_event(host.settings, "chunks", "forget", {"blocks": 9})

    tick(host.settings)

    assert known_agents(host) == ["claude"] and stale(host.settings) == {"derived_tables", "search_indexes"}
    assert partitions(host.settings, "chunks", "dagster/partition_row_count")["claude"] == [2, 1]


def test_a_push_of_days_ago_does_not_make_the_remote_fresh(host, monkeypatch):
    monkeypatch.setattr("recall_service.store.events.now_ms", lambda: int((time.time() - 5 * 86400) * 1000))
    record_event(host.settings, "published_memory", "hook", {"blocks": 2})

    tick(host.settings)

    with open_instance(host.settings) as instance:
        assert len(instance.fetch_observations(dg.AssetKey("published_memory"), limit=9).records) == 1
    assert not latest_metadata(host.settings, "published_memory")
