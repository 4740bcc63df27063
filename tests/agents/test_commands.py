"""`add`, `remove`, `doctor` and `usage`, as a person meets them."""

import html
import json
import os
import pty
import re
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import click
import pytest

from funes_assets.health.doctor import STALE_MARKER_S, run_doctor
from funes_assets.ingest.run import ingest
from funes_assets.publish.push import publish
from funes_assets.worker.first_pass import run_first_pass
from funes_assets.worker.markers import marker_files
from pipelines.cli.hook import _leave_marker
from pipelines.cli.root import funes
from recall_service.agents.install.plan import set_up
from recall_service.remote.hub_errors import LOGIN
from recall_service.reports.usage import NEVER_RECALLS, NOT_BOUND, render_usage, usage_report
from recall_service.store.calls import count_call, read_counts
from recall_service.store.ledger import record_outcome
from recall_service.sync.bind import bind
from recall_service.sync.binding import read_bindings
from recall_service.sync.pull import pull
from tests.support.host import FUNES

USUAL = ("server", "skill", "hooks")


@pytest.fixture(autouse=True)
def quick_model(monkeypatch, tiny_model):
    monkeypatch.setenv("FUNES_EMBEDDING_MODEL", tiny_model())


@pytest.fixture
def remote(tmp_path):
    return str(tmp_path / "remote")


def troubles(settings):
    return {check.name: check for check in run_doctor(settings, FUNES) if check.state != "ok"}


@pytest.mark.parametrize("damaged", ["state.db", "chunks.lance/_versions/*.manifest"])
def test_doctor_names_a_damaged_memory_once_and_goes_on(host, remote, damaged):
    host.write_session("Why is it slow?", "The index is missing.")
    ingest(host.settings), bind(host.settings, remote)
    for file in host.settings.memory_dir.glob(damaged):
        file.write_bytes(b"damaged" * 100)

    checks = run_doctor(host.settings, FUNES)

    assert [(one.name, one.fix) for one in checks if one.state == "fault"] == [("memory", "funes doctor --repair")]
    assert "scanner" in {one.name for one in checks}


def test_one_command_sets_up_binds_and_indexes_and_doctor_agrees(host, remote):
    host.write_session("Why is it slow?", "The index is missing.")

    added = host.json("add", "claude", remote, "--yes")

    assert (added["remote"], added["sessions"], added["vectors_pending"]) == (remote, 1, 0)
    assert added["shared_projects"] == ["shop"] and not list(Path(remote).rglob("*.parquet"))
    assert "trusted" in added["approvals"][0]
    assert {check["state"] for check in host.json("doctor")["checks"]} == {"ok"}
    assert "Deleted" in host.run("remove", "claude")
    assert {path.name for path in (host.home / ".claude").iterdir()} == {"projects"}


def test_two_names_are_two_agents_and_a_misspelt_one_is_no_remote(host):
    (host.home / "codex").mkdir()
    refused = host.attempt("add", "claude", "codx")
    assert (refused.returncode, list(host.home.iterdir())) == (2, [host.home / "codex"])

    added = host.json("add", "claude", "codex")

    assert ([report["agent"] for report in added["agents"]], added["remote"]) == (["claude", "codex"], None)
    assert (host.home / ".codex/config.toml").exists() and (host.home / ".claude.json").exists()


@pytest.mark.slow
def test_all_sets_up_each_agent_that_is_found_and_a_bad_config_costs_only_its_own(host):
    for folder in (".qwen", ".cursor", ".gemini"):
        (host.home / folder).mkdir()
    (host.home / ".gemini/settings.json").write_text("{")

    done = host.attempt("add", "--all", "--json")

    assert [report["agent"] for report in json.loads(done.stdout)["agents"]] == ["qwen", "cursor"]
    assert done.returncode == 1 and "settings.json cannot be parsed" in done.stderr


def test_in_a_script_no_history_leaves_without_a_yes(host, remote):
    host.write_session("A client's secret plan", cwd="/srv/client")

    added = host.json("add", "claude", remote)
    publish(host.settings)

    assert (added["shared_projects"], added["unasked_projects"]) == ([], ["client"])
    assert not list(Path(remote).rglob("*.parquet"))


@pytest.mark.slow
def test_another_homes_set_up_is_replaced_or_removed_only_after_a_yes(host, new_host, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("FUNES_AUTHOR", "the other home's")
        set_up(new_host("work").settings, "claude", FUNES, USUAL)
    state = host.home / ".claude.json"
    before = state.read_text()

    for command in ("add", "remove"):
        done = host.attempt(command, "claude")
        assert done.returncode == 1 and "another home" in done.stderr and state.read_text() == before
    host.run("add", "claude", "--yes")

    variables = json.loads(state.read_text())["mcpServers"]["funes"]["env"]
    assert variables["FUNES_HOME"] == str(host.settings.home) and "FUNES_AUTHOR" not in variables


def test_a_dry_run_changes_nothing(host, remote):
    printed = host.run("add", "codex", remote, "--dry-run")

    assert "Would create" in printed and "/hooks" in printed
    assert list(host.home.iterdir()) == [] and not Path(remote).exists()


def test_a_broken_config_is_refused_before_binding(host, remote):
    (host.home / ".claude.json").write_text("{")

    done = host.attempt("add", "claude", remote)

    assert done.returncode == 1 and ".claude.json cannot be parsed" in done.stderr
    assert not read_bindings(host.settings)


def test_at_a_terminal_history_is_listed_first_and_a_refusal_changes_nothing(host, remote):
    host.write_session("A client's secret plan", cwd="/srv/client")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")

    with host.start("add", "claude", remote, stdin=terminal, stderr=subprocess.PIPE) as process:
        asked = process.stderr.read().decode()

    assert process.returncode and re.search(r"\bclient\b", asked)
    assert not read_bindings(host.settings) and not (host.home / ".claude.json").exists()


def test_a_read_only_host_indexes_nothing_and_stays_read_only(host, new_host, remote):
    host.write_session("We dropped the job queue.")
    ingest(host.settings)
    bind(host.settings, remote)
    publish(host.settings)
    reader = new_host("reader")
    reader.write_session("Private to the reader")

    first = reader.json("add", "gemini", remote, "--read-only")
    second = reader.json("add", "claude", remote)

    assert first["roles"] == second["roles"] == ["server", "reminders", "skill"]
    events = set(re.findall(r"--event (\w+)", (reader.home / ".gemini/settings.json").read_text()))
    assert events == {"open", "prompt", "result", "compact"}
    assert second["sessions"] == 1 and read_bindings(reader.settings)[0].read_only


@pytest.mark.slow
def test_reminders_are_on_at_first_and_extras_stay_as_last_chosen(host):
    flags = ([], ["--no-reminders", "--instructions"], [], ["--brief"])

    roles = [set(host.json("add", "pi", *chosen)["roles"]) - set(USUAL) for chosen in flags]

    assert roles == [{"reminders"}, {"instructions"}, {"instructions"}, {"reminders", "instructions"}]


def test_a_first_pass_that_is_stuck_is_cut_off(host, settings, memory):
    host.write_session("waiting for the lock")

    with memory.lock():
        run_first_pass(["claude"], ["index"], limit_s=2)

    assert memory.count() == 0


def test_doctor_names_each_fault_with_its_cure(host, settings, home, remote, scanner):
    bind(settings, remote)
    set_up(settings, "claude", FUNES, USUAL)
    set_up(settings, "codex", FUNES, USUAL)
    (home / ".gemini").mkdir()
    (home / ".claude/skills/funes/SKILL.md").unlink()
    (home / ".claude/settings.json").write_text("{}")
    config = home / ".codex/config.toml"
    config.write_text(config.read_text().replace("[mcp_servers.funes]", "[mcp_servers.funes]\nenabled = false"))
    os.utime(host.transcript(host.write_session("never read")), (0, 0))
    record_outcome(settings, "push", "The disk was full.")
    _leave_marker(str(settings.home), ["claude", "turn", ""])
    os.utime(marker_files(settings.home)[0], (0, time.time() - 2 * STALE_MARKER_S))
    scanner.break_with("crash")

    found = troubles(settings)

    assert "TruffleHog" in found.pop("scanner").detail
    assert {name: (check.state, check.fix) for name, check in found.items()} == {
        "claude server": ("fault", "funes add claude"),
        "claude skill": ("fault", "funes add claude"),
        "claude hooks": ("fault", "funes add claude"),
        "codex server": ("fault", "funes remove codex && funes add codex"),
        "codex hooks": ("warning", "Start codex and enter /hooks"),
        "gemini": ("warning", "funes add gemini"),
        "backlog": ("warning", "funes index"),
        "worker": ("fault", "funes hook"),
        "last push": ("fault", "funes push"),
    }


def test_doctor_fails_when_an_agent_has_changed_its_format(host, settings):
    transcript = host.transcript(host.write_session("hello"))
    ingest(settings)
    assert "claude format" not in troubles(settings)
    records = ({"type": "utterance", "sessionId": "new", "uuid": str(n), "words": "hello"} for n in range(30))
    transcript.with_name("new.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    ingest(settings)

    done = host.attempt("doctor")

    assert done.returncode == 1 and re.search(r"fault +claude format .*new\.jsonl", done.stdout)


def test_doctor_tells_a_working_token_from_a_refused_or_read_only_one(hub, host, monkeypatch):
    hub.read_role = "fineGrained"
    bind(host.settings, "acme/memory")
    assert "token" not in troubles(host.settings)

    for token, reason in ((hub.read_token, "can write"), (f"hf_{os.urandom(17).hex()}", "refused")):
        monkeypatch.setenv("HF_TOKEN", token)
        check = troubles(host.settings)["token"]
        assert reason in check.detail and (check.state, check.fix) == ("fault", LOGIN)


def test_doctor_says_when_the_model_cannot_be_had(host, tmp_path):
    (tmp_path / "no-model").mkdir()
    host.variables["FUNES_EMBEDDING_MODEL"] = str(tmp_path / "no-model")

    assert troubles(host.settings)["embedder"].state == "fault"


def test_usage_covers_the_fleet_and_flags_an_agent_that_never_recalls(host, settings, new_host, remote, monkeypatch):
    laptop = new_host("laptop")
    laptop.write_session("on the laptop")
    host.write_session("on the desk")
    ingest(settings)
    assert usage_report(settings).flags == [NOT_BOUND] and NOT_BOUND in host.run("usage")
    monkeypatch.setenv("HOME", str(laptop.home))
    ingest(laptop.settings)
    for _ in range(3):
        count_call(laptop.settings, "claude")
    bind(laptop.settings, remote)
    publish(laptop.settings)
    bind(settings, remote, read_only=True)
    pull(settings)
    count_call(settings, "pi")

    usage = usage_report(settings)

    assert [(row.host, row.agent, row.sessions, row.calls, row.flags) for row in usage.agents] == [
        ("desk", "claude", 1, 0, [NEVER_RECALLS]),
        ("desk", "pi", 0, 1, []),
        ("laptop", "claude", 1, 3, []),
    ]
    assert usage.flags == [] and re.search(f"desk claude .*{NEVER_RECALLS}", render_usage(usage))


def test_calls_from_many_threads_are_all_counted(settings):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: count_call(settings, "codex"), range(40)))

    assert sum(read_counts(settings)["codex"].values()) == 40


def test_the_bootstrap_page_pins_this_release_and_its_commands_parse():
    page = (Path(__file__).parents[2] / "ops/bootstrap/index.html").read_text()
    lines = html.unescape("\n".join(re.findall(r"<pre><code>(.*?)</code>", page, re.DOTALL))).splitlines()
    commands = [shlex.split(line.replace("AGENT", "pi"))[1:] for line in lines if re.match(r"funes \w", line)]

    assert set(re.findall(r"\d+\.\d+\.\d+", page)) == {version("funes-pipeline")}
    assert {"add", "bind", "doctor"} <= {name for name, *_ in commands}
    for name, *args in commands:
        funes.get_command(click.Context(funes), name).make_context(name, args)
