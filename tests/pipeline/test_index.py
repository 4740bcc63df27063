import json
import os
import pty
import re
import signal
import subprocess
import termios
from contextlib import suppress

import pytest

from funes_assets.health.counts import pending_by_agent
from pipelines.instance import open_instance
from pipelines.summary import render_index, summarise
from recall_service.errors import FunesError
from recall_service.store.memory import Memory
from recall_service.store.writer import put_blocks
from tests.support.blocks import block
from tests.support.runs import dagster_storage, index, latest_metadata, runs, texts


def test_indexing_is_a_recorded_run_with_counts_and_no_text(host, monkeypatch):
    monkeypatch.setenv("FUNES_SERVE_TOKEN", "vorpalquix")
    session = host.write_session("why is the zanthic cache cold", "it expires at noon")
    with host.transcript(session).open("a") as transcript:
        transcript.write('{"type": "user", "zanthic\n')

    printed = host.run("index")

    assert f"{host.transcript(session)}: broken JSON (1)" in printed
    assert runs(host.settings) == [("index", "SUCCESS")]
    assert latest_metadata(host.settings, "chunks").items() >= {"dagster/partition_row_count": 2}.items()
    assert latest_metadata(host.settings, "vectors").items() >= {"chunks": 2, "pending": 0}.items()
    stored = dagster_storage(host.settings)
    assert b"search_indexes" in stored and b"zanthic" not in stored and b"vorpalquix" not in stored
    assert (host.settings.home / "dagster").stat().st_mode & 0o777 == 0o700
    with open_instance(host.settings) as instance:
        assert not instance.telemetry_enabled
        assert type(instance.compute_log_manager).__name__ == "NoOpComputeLogManager"


def test_a_run_with_nothing_new_loads_no_model_or_data_frames(host):
    host.write_session("one", "two")
    index(host.settings)
    host.variables["PYTHONPROFILEIMPORTTIME"] = "1"

    done = host.attempt("index")

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "Nothing new" in done.stdout and "dagster" in imported
    assert not imported & {"pandas.core", "polars", "lancedb", "onnxruntime"}
    assert runs(host.settings) == [("index", "SUCCESS")] * 2


def test_sessions_are_counted_as_status_counts_them(settings, memory):
    put_blocks(memory, [block("ask"), block("look", session_id="child", parent_session_id="s1", subagent=True)])

    summary = summarise(settings)

    assert (summary.sessions, summary.subagents) == (1, 1)
    assert "The memory holds 1 session and 1 subagent session in 2 chunks." in render_index(summary)


def test_vectors_left_by_another_writer_are_filled_though_no_source_changed(host):
    host.write_session("one", "two")
    assert index(host.settings, embed=False).vectors_pending == 2
    assert index(host.settings).embedded == 2

    put_blocks(Memory(host.settings.memory_dir), [block("written by a hook")])

    summary = index(host.settings)
    assert (summary.embedded, summary.vectors_pending, summary.chunks) == (1, 0, 3)


def test_with_no_history_it_says_where_it_looked_and_creates_nothing(host):
    done = host.attempt("index", "--json")

    assert done.returncode == 0 and json.loads(done.stdout)["chunks"] == 0
    assert str(host.home / ".claude/projects") in done.stderr and "funes demo" in done.stderr
    assert not host.settings.home.exists()


@pytest.mark.slow
def test_an_import_is_said_to_stay_at_home_until_it_is_adopted(host, new_host):
    other = new_host("old")
    path = other.transcript(other.write_session("from the old laptop"))

    assert "--own" in host.attempt("index", "--no-embed", path).stderr
    assert [block.origin for block in Memory(host.settings.memory_dir).blocks()] == ["imported"]
    assert host.attempt("index", "--no-embed", "--own", path).stderr == ""
    assert [block.origin for block in Memory(host.settings.memory_dir).blocks()] == ["local"]


def test_check_reports_losses_and_writes_nothing(host):
    path = host.transcript(host.write_session("one", "two"))
    assert host.json("index", "--check")["turns"] == 2
    path.write_text(path.read_text() + "{broken\n")

    done = host.attempt("index", "--check")

    assert done.returncode == 1 and f"{path}: broken JSON" in done.stdout
    assert not host.settings.home.exists()


@pytest.mark.parametrize("words", [["--agent", "nobody"], ["no-such-file.jsonl"], ["--own"]])
def test_a_wrong_argument_gets_one_message(host, words):
    done = host.attempt("index", *words)

    assert done.returncode and "Error: " in done.stderr and "Traceback" not in done.stderr


def test_without_the_model_words_are_indexed_and_the_reason_is_given(host):
    host.variables |= {"FUNES_EMBEDDING_MODEL": "nobody/no-model", "HF_HUB_OFFLINE": "1"}
    host.write_session("one", "two")

    done = host.attempt("index")

    assert done.returncode == 0 and "Vectors are missing" in done.stderr and "nobody/no-model" in done.stderr
    assert texts(host.settings) == ["one", "two"]


@pytest.mark.slow
def test_first_runs_at_once_all_work(host):
    for number in range(20):
        host.write_session(f"question {number}", f"answer {number}")

    started = [host.start("index", stdout=subprocess.DEVNULL) for _ in range(3)]

    assert [process.wait() for process in started] == [0, 0, 0]
    assert runs(host.settings) == [("index", "SUCCESS")] * 3
    assert len(texts(host.settings)) == 40 and index(host.settings).embedded == 0


def test_a_librarys_error_reaches_neither_the_user_nor_dagster_with_its_text(host, monkeypatch):
    def choke(memory, offer, **options):
        raise ValueError(f"cannot encode {offer.rows['text'][0]}")

    host.write_session("the cihtnaz plan")
    monkeypatch.setattr("recall_service.store.writer.put_offer", choke)

    with pytest.raises(FunesError, match="ValueError in test_index") as raised:
        index(host.settings)

    assert runs(host.settings) == [("index", "FAILURE")]
    assert "cihtnaz" not in str(raised.value) and b"cihtnaz" not in dagster_storage(host.settings)


def start_long_embedding(host):
    """`funes index` on a terminal, once its bar shows that some texts are embedded."""
    host.write_session(*(f"passage {number} " + "of some length " * 40 for number in range(6000)))
    terminal, its_end = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    process = host.start("index", stderr=its_end, stdout=subprocess.DEVNULL)
    os.close(its_end)
    shown = b""
    while not re.search(rb"Embedding: +\d+%.*\| [1-9]\d*/6000 \[\d\d:\d\d<\d\d:\d\d", shown):
        shown += os.read(terminal, 4096)
    return process, os.fdopen(terminal, "rb", buffering=0)


@pytest.mark.slow
def test_ctrl_c_keeps_what_is_done(host):
    process, terminal = start_long_embedding(host)

    process.send_signal(signal.SIGINT)

    shown = b""
    with terminal, suppress(OSError):
        while more := terminal.read(4096):
            shown += more
    assert process.wait() == 130 and b"What was finished is kept" in shown and b"Traceback" not in shown
    assert runs(host.settings)[0][1] in ("FAILURE", "CANCELED")
    assert 0 < pending_by_agent(host.settings)["claude"] < 6000


@pytest.mark.slow
def test_a_run_cut_off_by_a_power_failure_blocks_nothing_and_is_closed(host):
    process, terminal = start_long_embedding(host)
    with terminal:
        index(host.settings, embed=False)
        assert runs(host.settings) == [("index", "STARTED"), ("index_words", "SUCCESS")]
        process.kill()
        process.wait()

    assert index(host.settings, embed=False).chunks == 6000

    assert runs(host.settings) == [("index", "FAILURE"), *[("index_words", "SUCCESS")] * 2]
