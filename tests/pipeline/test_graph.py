import json
from datetime import timedelta

import dagster as dg
import lance
import pytest

from funes_assets.publish import push
from pipelines.definitions import build_definitions, build_graph
from pipelines.instance import open_instance
from pipelines.nightly import run_nightly
from pipelines.runs import AT_A_TERMINAL, Outcome, run_job, run_push
from recall_service.errors import BadInput, FunesError, Offline
from recall_service.store.indexes import SLACK_ROWS
from recall_service.store.memory import Memory
from recall_service.store.rows import chunk_table
from recall_service.store.writer import put_blocks
from recall_service.sync.bind import bind
from tests.support.blocks import block
from tests.support.runs import dagster_storage, index, latest_check, latest_metadata, materialize, run_log, runs, texts
from tests.support.scanner_fixtures import trufflehog_only


@pytest.fixture
def remote(host, tmp_path):
    bind(host.settings, str(tmp_path / "remote"))
    return tmp_path / "remote"


def test_the_graph_is_as_designed_and_described(settings):
    definitions = build_definitions(settings)
    dg.Definitions.validate_loadable(definitions)

    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    assert {name: sorted(dep.asset_key.to_user_string() for dep in spec.deps) for name, spec in specs.items()} == {
        "pulled_segments": [],
        "amp_threads": [],
        "chunks": [],
        "derived_tables": ["chunks"],
        "vectors": ["chunks"],
        "search_indexes": ["chunks", "vectors"],
        "gated_segments": ["chunks", "vectors"],
        "published_memory": ["gated_segments"],
    }
    assert all(spec.description for spec in specs.values())
    assert {name for name, spec in specs.items() if spec.partitions_def} == {"chunks", "vectors"}
    assert "block_id" in [column.name for column in specs["chunks"].metadata["dagster/column_schema"].columns]


def test_the_nightly_schedule_is_on_in_local_time(host, monkeypatch):
    monkeypatch.setenv("TZ", "Pacific/Auckland")
    monkeypatch.setattr("tzlocal.unix._cache_tz_name", None)
    host.variables["FUNES_NIGHTLY_CRON"] = "15 2 * * *"

    schedule = build_definitions(host.settings).resolve_schedule_def("every_night")

    assert (schedule.cron_schedule, schedule.execution_timezone) == ("15 2 * * *", "Pacific/Auckland")
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING and schedule.job_name == "nightly"
    with open_instance(host.settings) as instance:
        assert len(schedule.evaluate_tick(dg.build_schedule_context(instance)).run_requests) == 1


def test_a_wrong_cron_line_is_refused_by_name_and_does_not_stop_indexing(host):
    host.variables["FUNES_NIGHTLY_CRON"] = "at night"
    host.write_session("one")

    with pytest.raises(BadInput, match=r"nightly\.cron"):
        build_definitions(host.settings)
    assert index(host.settings).chunks == 1


def test_each_check_passes_on_a_sound_memory_and_fails_on_its_fault(host):
    assert run_nightly(host.settings).failed_checks == {}
    session = host.write_session("one", "two")
    assert run_nightly(host.settings).failed_checks == {}
    with host.transcript(session).open("a") as transcript:
        transcript.write("{broken\n")
    host.transcript("renamed").write_text(
        json.dumps({"type": "utterance_v9", "sessionId": "renamed"}).join(["", "\n"]) * 30
    )
    index(host.settings)
    # Behind the store's back, so neither deduplicated nor indexed.
    unindexed = [block(f"row {number}", number) for number in range(SLACK_ROWS + 1)]
    lance.dataset(Memory(host.settings.memory_dir).table_path("chunks")).insert(
        chunk_table([*unindexed, unindexed[0]], 1500)
    )

    graph = build_graph(host.settings)
    checks = dg.AssetSelection.checks_for_assets("chunks", "vectors", "search_indexes")
    everything = [*graph.assets, *graph.asset_checks]
    run = dg.materialize(everything, selection=checks, resources=graph.resources, run_config=AT_A_TERMINAL)

    assert Outcome(run).failed_checks == {
        "ids_are_unique": 1,
        "nothing_skipped": 1,
        "no_format_drift": 1,
        "vectors_cover_chunks": SLACK_ROWS + 2,
        "indexes_cover_rows": 5,
    }


@pytest.mark.parametrize("bound", ["unbound", "read-only"])
def test_a_host_that_publishes_nothing_has_a_good_night_and_claims_no_scan(host, new_host, tmp_path, scanner, bound):
    if bound == "read-only":
        bind(new_host("owner").settings, str(tmp_path / "remote"))
        bind(host.settings, str(tmp_path / "remote"), read_only=True)
    scanner.break_with("missing")
    host.write_session("one")

    summary = run_nightly(host.settings)

    assert (summary.errors, summary.push, summary.index.chunks) == ({}, None, 1)
    assert runs(host.settings) == [("nightly", "SUCCESS")] and not list(tmp_path.rglob("*.parquet"))
    assert not any(
        latest_metadata(host.settings, name) for name in ("amp_threads", "gated_segments", "published_memory")
    )
    assert not latest_check(host.settings, "gated_segments", "scanners_ran")
    assert bool(latest_check(host.settings, "pulled_segments", "remote_was_read")) == (bound == "read-only")


@pytest.mark.slow
def test_a_failed_pull_never_stops_local_indexing(host, remote):
    remote.rename(remote.with_name("unplugged"))
    host.write_session("one")

    done = host.attempt("nightly")

    assert done.returncode == 1 and "Error in pulled_segments" in done.stderr and "Traceback" not in done.stderr
    assert latest_metadata(host.settings, "vectors")["chunks"] == 1
    assert not latest_check(host.settings, "pulled_segments", "remote_was_read").passed
    assert runs(host.settings) == [("nightly", "FAILURE")] and not latest_metadata(host.settings, "pulled_segments")


def test_a_finding_is_located_and_the_clean_blocks_still_go(host, remote):
    secret, sentence = trufflehog_only()
    session = host.write_session(sentence, "a clean answer")
    index(host.settings)

    [report] = run_push(host.settings).done.values()

    assert (report.blocks, report.withheld) == (1, 1)
    check = latest_check(host.settings, "gated_segments", "nothing_withheld")
    assert not check.passed and all(word in check.metadata["details"].value for word in (session, *report.detectors))
    assert latest_check(host.settings, "gated_segments", "scanners_ran").passed
    assert secret.encode() not in dagster_storage(host.settings)


def test_a_damaged_block_fails_its_check(host, remote):
    host.write_session("one", "two")
    index(host.settings, embed=False)
    Memory(host.settings.memory_dir).chunks().update({"text": "'rot'"}, "text = 'one'")

    assert run_push(host.settings).done[str(remote)].blocks == 1

    assert "doctor --repair" in latest_check(host.settings, "gated_segments", "nothing_damaged").description


def test_a_broken_scanner_blocks_the_tail_and_the_last_asset_alone(host, remote, scanner):
    host.write_session("one")
    index(host.settings)
    scanner.break_with("crash")

    with pytest.raises(FunesError, match="TruffleHog"):
        run_push(host.settings)
    assert not latest_check(host.settings, "gated_segments", "scanners_ran").passed
    assert len(scanner.runs) == 1, "published_memory ran, or the scan was retried"

    assert not materialize(host.settings, "published_memory").success
    assert len(scanner.runs) == 2 and not list(remote.rglob("*.parquet"))


def test_a_missing_scanner_is_named_in_the_log_with_the_remedy(host, remote, scanner):
    host.write_session("one")
    scanner.break_with("missing")

    night = run_nightly(host.settings)

    log = run_log(host.settings, night.index.run_id)
    assert list(night.errors) == ["gated_segments"] and night.errors["gated_segments"] in log
    assert "TruffleHog" in log and "nstall" in log and "not bound" not in log
    assert not latest_metadata(host.settings, "gated_segments")


@pytest.mark.slow
def test_an_upload_that_meets_an_outage_is_retried_by_night_but_not_at_the_terminal(host, remote, monkeypatch):
    outages, real = [Offline("No answer."), Offline("No answer.")], push.publish

    def flaky(*args, **options):
        if outages:
            raise outages.pop()
        return real(*args, **options)

    monkeypatch.setattr(push, "publish", flaky)
    monkeypatch.setattr("funes_assets.resources.FIRST_RETRY_AFTER_S", 0)
    host.write_session("one")

    with pytest.raises(FunesError, match="No answer"):
        run_push(host.settings)
    assert len(outages) == 1
    summary = run_nightly(host.settings)
    assert (summary.errors, summary.push["blocks"]) == ({}, 1)


def test_ctrl_c_in_one_step_starts_no_other_and_no_retry(host, remote, monkeypatch):
    def interrupted(*_, **__):
        raise dg.DagsterExecutionInterruptedError

    monkeypatch.setattr("funes_assets.publish.push.preview_gate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_push(host.settings)
    monkeypatch.setattr("funes_assets.assets.pull_all", interrupted)
    host.write_session("one")
    with pytest.raises(KeyboardInterrupt):
        run_nightly(host.settings)

    assert texts(host.settings) == [] and latest_metadata(host.settings, "published_memory") is None


def test_upkeep_compacts_and_prunes_only_old_runs(host, remote, monkeypatch):
    memory = Memory(host.settings.memory_dir)
    for number in range(20):
        put_blocks(memory, [block(f"turn {number}", number)])
    run_push(host.settings)

    outcome = run_job(host.settings, "upkeep")

    assert not outcome.errors and [job for job, _ in runs(host.settings)] == ["push", "upkeep"]
    assert (len(memory.chunks().get_fragments()), len(memory.chunks().versions()), memory.count()) == (1, 1, 20)
    monkeypatch.setattr("pipelines.upkeep.RUNS_KEPT_FOR", timedelta(0))
    run_job(host.settings, "upkeep")
    assert runs(host.settings) == [("upkeep", "SUCCESS")]
    assert not list(host.settings.home.glob(f"dagster/history/runs/{outcome.run_id}*"))
