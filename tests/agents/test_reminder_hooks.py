"""The installed reminder hooks: through the resident service, in time, and over an earlier release's set-up."""

import json
import os
import shlex
import signal
import subprocess
import time

import psutil
import pytest

from funes_assets.ingest.run import ingest
from pipelines.cli import hook
from pipelines.cli.resident import client
from recall_service.agents.doctor import check_agents
from recall_service.agents.install import records
from recall_service.agents.install.plan import set_up
from recall_service.agents.launch import Launch
from recall_service.text import OPEN
from tests.support.host import FUNES


def fire(host, command, **fields):
    payload = json.dumps({"session_id": "live", "cwd": "/srv/shop"} | fields)
    return host.run(*shlex.split(command)[1:], stdin=payload)


def installed(home, event):
    return json.loads((home / ".claude/settings.json").read_text())["hooks"][event][-1]["hooks"][0]["command"]


def test_a_cold_home_starts_the_service_and_a_later_prompt_brings_what_was_missed(host, settings):
    host.write_session("Mend the checkout page")
    ingest(settings)
    set_up(settings, "claude", FUNES, ["reminders"])

    assert fire(host, installed(host.home, "SessionStart"), source="startup") == ""
    client.request(str(settings.home), "ping", None, silence_s=60)

    # On a busy machine a reply may be late, and is then given with the prompt after.
    replies = (fire(host, installed(host.home, "UserPromptSubmit"), prompt="hello") for _ in range(60))
    assert "Mend the checkout page" in next(filter(None, replies))


def test_the_last_releases_brief_hook_waits_for_a_cold_service(host, settings, monkeypatch, capfd):
    host.write_session("Mend the checkout page", cwd=str(host.home))
    ingest(settings)
    monkeypatch.chdir(host.home)
    monkeypatch.setattr(hook, "BRIEF_WAIT_S", 60)

    hook.fire(shlex.split(Launch("pi", FUNES, settings.home, {}).hook("brief"))[2:])

    brief = capfd.readouterr().out
    assert "Mend the checkout page" in brief and brief.startswith(OPEN)


@pytest.mark.parametrize("payload", ["", "[1]", '{"prompt": "\\ud800", "session_id": "\\ud800"}'])
def test_a_stuck_service_costs_a_hook_its_reminder_and_nothing_more(host, settings, payload):
    settings.create_home()
    client.start(str(settings.home))
    stuck = service_pid(settings)
    os.kill(stuck, signal.SIGSTOP)
    try:
        command = [FUNES, "hook", "--agent", "claude", "--event", "open"]
        done = subprocess.run(command, env=host.env, input=payload.encode(), capture_output=True, timeout=4)
    finally:
        os.kill(stuck, signal.SIGKILL)

    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_input_that_never_ends_does_not_hold_a_hook(host):
    command = [FUNES, "hook", "--agent", "claude", "--event", "prompt"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, env=host.env | {"FUNES_SERVICE_OFF": "1"}) as run:
        with pytest.raises(BrokenPipeError):
            for _ in range(1000):
                run.stdin.write(b" ")
                time.sleep(0.01)
        assert run.wait() == 0


def service_pid(settings):
    return next(child.pid for child in psutil.Process().children() if str(settings.home) in child.cmdline())


def test_an_earlier_set_up_is_named_by_doctor_and_replaced_only_by_add(settings, home):
    brief = {"type": "command", "command": Launch("claude", FUNES, settings.home, {}).hook("brief")}
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(json.dumps({"hooks": {"SessionStart": [{"hooks": [brief]}]}}))
    records.write_record(records.installation_path(settings, "claude"), records.Installation(("brief",), {}))

    def states():
        return [(check.name, check.state) for check in check_agents(settings, FUNES, [])]

    assert states() == [("claude reminders", "warning")]
    set_up(settings, "claude", FUNES, ["reminders"])
    assert states() == [("claude reminders", "ok")]
    assert "--event brief" not in (home / ".claude/settings.json").read_text()
    set_up(settings, "claude", FUNES, ["skill"])
    assert states() == [("claude skill", "ok")]
