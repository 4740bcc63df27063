import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from funes_assets.gate.staging import clear_staging
from funes_assets.ingest.amp.export import export_threads
from funes_assets.ingest.amp.staging import clear_exports
from funes_assets.worker import main as worker
from pipelines.cli.hook import _leave_marker
from pipelines.nightly import run_nightly
from recall_service.store.database import state_db
from recall_service.store.ledger import read_outcomes
from recall_service.store.memory import Memory
from recall_service.sync.bind import bind
from tests.support.runs import dagster_storage, latest_check, texts

YESTERDAY = datetime.now(UTC) - timedelta(days=1)


def test_amp_is_never_called_unless_asked_for(amp, host):
    amp.write("T-1", "question", "answer")
    host.variables["FUNES_AMP_EXPORT"] = "false"

    export_threads(host.settings)
    export_threads(host.settings, thread_ids=["T-1"])

    assert not (amp.folder / "calls").exists()


@pytest.mark.parametrize(("archived", "expected"), [("true", 7), ("false", 6)])
def test_every_page_is_exported_as_local_blocks(amp, host, archived, expected):
    for number in range(7):
        amp.write(f"T-{number}", f"question {number}", f"answer {number}", archived=number == 4)
    amp.set(page=3)
    host.variables["FUNES_AMP_INCLUDE_ARCHIVED"] = archived

    report = export_threads(host.settings)

    blocks = list(Memory(host.settings.memory_dir).blocks())
    assert (report.listed, report.exported, len(blocks)) == (expected, expected, 2 * expected)
    assert {(block.agent, block.origin, block.host, block.project) for block in blocks} == {
        ("amp", "local", "desk", "shop")
    }


def test_only_changed_threads_are_exported_again_and_an_edit_adds_turns(amp, host):
    amp.write("T-1", "keep", "kept", "use floats", "floats it is")
    amp.write("T-2", "other", "thread")
    export_threads(host.settings)
    amp.take_calls()
    amp.write("T-1", "keep", "kept", "use cents", "cents it is", at=YESTERDAY)

    export_threads(host.settings)

    assert amp.take_calls() == ["T-1"]
    assert texts(host.settings) == sorted(
        ["keep", "kept", "use floats", "floats it is", "use cents", "cents it is", "other", "thread"]
    )


def test_a_recent_or_unanswered_thread_is_exported_again_though_the_list_shows_no_change(amp, host):
    amp.write("T-recent", "question", "half an answer", at=datetime.now(UTC))
    amp.write("T-busy", "a long task", at=YESTERDAY)
    amp.write("T-done", "question", "answer", at=YESTERDAY)
    amp.write("T-abandoned", "never answered")
    export_threads(host.settings)
    amp.take_calls()

    export_threads(host.settings)

    assert amp.take_calls() == ["T-recent", "T-busy"]


def test_a_thread_that_the_list_leaves_out_is_exported_once_and_counted_for_amp(amp, host):
    amp.write("T-cloud", "ran on the server", "done", listed=False)

    report = export_threads(host.settings)
    export_threads(host.settings)

    assert (texts(host.settings), amp.take_calls()) == (["done", "ran on the server"], ["T-cloud"])
    assert report.by_agent["amp"]["blocks_added"] == 2


def test_a_hook_journals_its_export_for_amp(amp, host, monkeypatch):
    amp.write("T-1", "question", "answer")
    monkeypatch.setattr(worker, "SECOND_LOOK_S", 0)
    _leave_marker(str(host.settings.home), ["amp", "turn", "T-1"])

    worker.work(host.settings)

    with state_db(host.settings.memory_dir) as database:
        events = [json.loads(body) for (body,) in database.execute("SELECT body FROM events")]
    chunks = [(event["agent"], event["counts"]["blocks_added"]) for event in events if event["asset"] == "chunks"]
    assert chunks == [("amp", 2)]


def test_what_the_agent_adds_long_after_the_last_question_is_exported(amp, host):
    amp.write("T-1", "migrate it all", "starting")
    export_threads(host.settings)
    amp.write("T-1", "migrate it all", "finished", active=YESTERDAY)

    export_threads(host.settings)

    assert "finished" in texts(host.settings)


def test_dropping_out_of_the_search_costs_no_export_and_loses_no_unfinished_thread(amp, host):
    amp.write("T-done", "question", "answer")
    amp.write("T-cloud", "a long task", listed=False, at=YESTERDAY)
    export_threads(host.settings)
    amp.write("T-cloud", "a long task", "finished", listed=False, at=YESTERDAY)
    amp.set(search=0)
    amp.take_calls()

    export_threads(host.settings)
    export_threads(host.settings)

    assert amp.take_calls() == ["T-cloud"] and "finished" in texts(host.settings)


def test_a_failed_search_is_reported_and_the_listed_threads_still_come(amp, host):
    amp.write("T-1", "question", "answer")
    amp.set(search=None)

    assert "the search" in export_threads(host.settings).problem
    assert texts(host.settings) == ["answer", "question"]


def test_a_slow_export_holds_up_no_scan_and_no_clearing_and_loses_nothing_by_it(amp, host):
    amp.write("T-1", "zanthic", "one")
    amp.write("T-2", "second", "two", fault="slow")
    calls = amp.folder / "calls"

    with ThreadPoolExecutor(2) as pool:
        exporting = pool.submit(export_threads, host.settings)
        while not exporting.done() and not (calls.exists() and "T-2" in calls.read_text()):
            time.sleep(0.01)
        try:
            pool.submit(clear_staging, host.settings).result(20)
            pool.submit(clear_exports, host.settings).result(20)
            assert not list(host.settings.home.glob("amp-staging/*"))
        finally:
            (amp.folder / "go").touch()
        exporting.result()
    export_threads(host.settings)

    assert texts(host.settings) == ["one", "second", "two", "zanthic"]


def test_a_bad_thread_costs_only_itself_and_is_tried_again(amp, host):
    amp.write("T-crash", "zanthic", "one", fault="crash")
    amp.write("T-cut", "zanthic", "two", fault="cut")
    amp.write("../T-escape", "not", "an id")
    amp.write("T-good", "question", "answer")

    report = export_threads(host.settings)

    assert texts(host.settings) == ["answer", "question"] and len(report.failed) == 3
    assert "T-crash" in read_outcomes(host.settings)["amp"].error and "zanthic" not in repr(report)
    assert amp.take_calls() == ["T-crash", "T-cut", "T-good"]
    amp.write("T-cut", "zanthic", "two")
    assert export_threads(host.settings).exported == 1


def test_it_backs_off_when_throttled_and_keeps_what_came_if_that_lasts(amp, host):
    amp.write("T-1", "first", "one", throttled=2)
    amp.write("T-2", "second", "two", throttled=99)
    amp.write("T-3", "third", "three")

    report = export_threads(host.settings)

    assert amp.take_calls() == ["T-1"] * 3 + ["T-2"] * 3
    assert texts(host.settings) == ["first", "one"] and "slow down" in report.problem


def test_no_raw_export_outlives_its_batch(amp, host):
    amp.write("T-1", "the plan <private>zanthic</private>", "noted")
    amp.write("T-2", "zanthic" * 50, "cut short", fault="cut")

    export_threads(host.settings, thread_ids=["T-1", "T-2", "T-gone"])

    assert amp.take_calls("list") == [] and "noted" in texts(host.settings)
    assert not [path for path in host.home.rglob("*") if path.is_file() and b"zanthic" in path.read_bytes()]


@pytest.mark.parametrize(("fault", "advice"), [("signed_out", "amp login"), ("missing", "not on the PATH")])
def test_a_failed_export_never_stops_local_indexing(amp, host, fault, advice):
    amp.set(signed_out=True) if fault == "signed_out" else (amp.folder / "amp").unlink()
    host.write_session("local work")

    summary = run_nightly(host.settings)

    assert texts(host.settings) == ["local work"] and advice in summary.errors["amp_threads"]
    assert not latest_check(host.settings, "amp_threads", "all_exported").passed


@pytest.mark.slow
def test_a_fresh_machine_each_night_exports_and_publishes_only_what_changed(amp, new_host, tmp_path):
    def night(number):
        box = new_host(f"night-{number}", FUNES_HOST="box").settings
        bind(box, str(tmp_path / "remote"))
        summary = run_nightly(box)
        assert not summary.errors and b"zanthic" not in dagster_storage(box)
        return amp.take_calls(), summary.push["blocks"], len(texts(box))

    amp.write("T-1", "zanthic", "one")
    amp.write("T-2", "second", "two")
    assert night(1) == (["T-1", "T-2"], 4, 4)
    amp.write("T-2", "second", "two", "and then", "three", at=YESTERDAY)
    assert night(2) == (["T-2"], 2, 6)
    assert night(3) == ([], 0, 6)
