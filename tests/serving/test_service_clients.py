"""The resident service's clients: each gets the answer that it would have reached alone."""

import json
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest

from pipelines.cli.resident import client
from recall_service import sockets
from recall_service.caller import after_reply, caller_environ
from recall_service.server.backend import Backend
from recall_service.server.service import Service
from recall_service.store.calls import read_counts
from recall_service.store.reminder_counts import count_reminder, read_tallies
from recall_service.store.writer import put_blocks
from tests.secrets.test_masking import BADGE_RULE
from tests.support.blocks import session
from tests.support.resident import calls_by_agent, delete_home, eventually, services, started

SHOWING_IMPORTS = """
import atexit, sys
before = set(sys.modules)
atexit.register(lambda: print(*set(sys.modules) - before, file=sys.stderr))
from pipelines.cli.main import main
main()
"""


def served(host, *args, cwd=None, stdin=b"", **variables):
    """A command's status and output, and whether it stayed thin."""
    command = [sys.executable, "-c", SHOWING_IMPORTS, *args]
    done = subprocess.run(command, env=host.env | variables, cwd=cwd or host.home, input=stdin, capture_output=True)
    *errors, imported = done.stderr.decode().splitlines()
    is_thin = {"click", "json", "re", "typing", "pathlib"}.isdisjoint(imported.split())
    return done.returncode, done.stdout.decode(), errors, is_thin


def test_commands_print_the_same_through_the_service_and_each_under_its_own_surroundings(host, memory, tmp_path):
    put_blocks(memory, session("Why drop the queue? é", "Postgres does it.", session_id="first", project="shop"))
    put_blocks(memory, session("Rename the zeppelin", session_id="second", project="hangar"))
    asked = [("recall", "queue", "--json"), ("get", "nope")]
    alone = [served(host, *args) for args in asked]
    assert services(host.settings.home) == []
    started(host.settings.home)

    assert [served(host, *args) for args in asked] == [(*outcome[:3], True) for outcome in alone]
    assert [(outcome[0], outcome[3]) for outcome in alone] == [(0, False), (1, False)]

    journal = ("journal", "--since", "2026-10-01", "--until", "2026-10-30", "--json")
    zones = {"AAA-9": "+09:00", "BBB+7": "-07:00"}
    with ThreadPoolExecutor(6) as clients:
        replies = clients.map(lambda zone: served(host, *journal, TZ=zone), [*zones] * 3)
        for offset, (_, printed, _, is_thin) in zip([*zones.values()] * 3, replies, strict=True):
            assert (offset in printed, is_thin) == (True, True)
    for project, text in (("shop", "queue"), ("hangar", "zeppelin")):
        (tmp_path / project).mkdir()
        assert text in served(host, "handoff", cwd=tmp_path / project)[1]
    assert served(host, "recall", "queue", GEMINI_CLI="1")[3]
    assert eventually(lambda: read_counts(host.settings).keys() == {"shell", "gemini"})  # Counted after the reply.
    assert "A setting is wrong" in served(host, "sessions", FUNES_INDEX_CHUNK_CHARS="7")[2][0]
    assert "zeppelin" in served(host, "recall", "-", stdin=b"zeppelin\n")[1]
    assert served(host, "sessions", "--limt", "1")[0] == 2


@pytest.mark.slow
def test_agents_share_one_service_keep_their_own_names_and_outlive_it(host, memory, open_agent):
    put_blocks(memory, session("Why drop the queue?", session_id="first"))
    agents = [open_agent("--agent", name, FUNES_AUTHOR=f"{name}'s owner") for name in ("pi", "codex", "amp")]
    assert all("drop the queue" in agent.call("recall", query="queue") for agent in agents)
    count_reminder(host.settings, "pi", ["first"])
    for agent, opened in ((agents[1], 0), (agents[0], 1)):
        agent.call("get", session_id="first")
        assert eventually(lambda opened=opened: read_tallies(host.settings, "")["pi"].opened == opened)
    [first] = services(host.settings.home)
    assert f"Running as process {first.pid}" in agents[0].call("status")

    agents[1].call("remember", text="Jobs moved to Postgres.", project="shop")
    assert memory.heads(["author"], "role = 'note'")["author"].to_pylist() == ["codex's owner"]
    assert not any("kingfisher" in loaded.path for loaded in first.memory_maps())
    first.kill()

    assert all("Jobs moved" in agent.call("recall", query="Postgres") for agent in agents)
    assert [service.pid == first.pid for service in services(host.settings.home)] == [False]
    assert all(agent.is_thin for agent in agents)
    assert eventually(lambda: calls_by_agent(host.settings) == {"pi": 2, "codex": 2, "amp": 2})

    delete_home(host.settings.home)
    assert "funes index" in agents[0].call("sessions")
    assert not host.settings.home.exists()


def test_a_new_rule_a_wrong_setting_and_an_erasure_show_in_the_very_next_reply(host, memory, open_agent):
    put_blocks(memory, session("My badge is ACME-123456.", session_id="first"))
    agent, config = open_agent(), host.settings.config_file
    assert "ACME-123456" in agent.call("get", session_id="first")

    (host.settings.home / "acme.yml").write_text(BADGE_RULE)
    config.write_text('[redaction]\nrules = ["acme.yml"]\n')
    while "error" in (reply := agent.ask("tools/call", {"name": "get", "arguments": {"session_id": "first"}})):
        assert "being masked" in reply["error"]["message"]
    assert "My badge is [REDACTED]" in str(reply)

    host.run("forget", "first", "--yes")
    assert "badge" not in agent.call("scan", text="My b")
    assert agent.is_thin

    config.write_text("[redaction]\nrule = 1\n")
    assert "A setting is wrong" in agent.ask("tools/call", {"name": "status"})["error"]["message"]


def test_a_cancelled_call_and_a_line_of_rubbish_get_no_reply(host, memory, open_agent):
    put_blocks(memory, session("hello"))
    agent = open_agent()
    agent.read()
    number = agent.send("tools/call", {"name": "remember", "arguments": {"text": " "}})
    agent.send("notifications/cancelled", {"requestId": number})
    agent.process.stdin.write(b'\xff not JSON\n[]\n{"jsonrpc": "2.0", "id": "x", "method": 5}\n')
    agent.process.stdin.flush()

    assert agent.read() == {"jsonrpc": "2.0", "id": "x", "error": {"code": -32600, "message": "Invalid request"}}
    assert agent.ask("ping", {})["result"] == {}
    assert eventually(lambda: psutil.Process(agent.process.pid).num_threads() <= 2, 60)  # One waits on the service.
    assert agent.process.communicate()[0] == b""


@pytest.fixture
def serve_with(settings):
    """A service on a thread of this process, with the given handler."""
    home, running = str(settings.create_home()), []

    def start(handler):
        lock, listener = client.open_lock(home, sockets.LOCK), socket.socket(socket.AF_UNIX)
        sockets.at_address(home, listener.bind)
        listener.listen()
        running.append(Service({"FUNES_HOME": home}, lock, listener, handler))
        threading.Thread(target=running[0].run).start()
        return home

    yield start
    running[0].leaving.set()


def test_only_a_reply_that_reached_its_hook_in_time_counts_as_delivered(serve_with):
    delivered, late = [], threading.Event()

    def handler(name, request):
        after_reply(lambda: delivered.append((name, caller_environ()["FUNES_HOST"])))
        if name == "slow":
            late.wait()
        return json.loads(request.payload)

    home = serve_with(handler)
    assert client.ask(home, "slow", "1") is None
    late.set()
    assert client.ask(home, "failing", "not JSON", time.monotonic() + 30) is None
    assert client.ask(home, "quick", "[1]", time.monotonic() + 30) == [1]

    assert eventually(lambda: delivered) == [("quick", "desk")]


def test_a_long_read_is_not_taken_for_a_stuck_service(serve_with):
    home = serve_with(lambda *_: time.sleep(client.SILENCE_S + 0.5) or "done")

    assert client.request(home, "long", None) == "done"


def test_a_new_turn_is_loaded_once_and_before_anyone_asks(settings, memory, monkeypatch):
    loads, waits = [], iter([None, "first", "second", None, None, None])
    monkeypatch.setattr(Backend, "load", lambda _: loads.append(memory.count()))

    def wait(_):
        if text := next(waits, ""):
            put_blocks(memory, session(text, session_id=text))
        return text == ""

    Backend(settings).keep_warm(SimpleNamespace(wait=wait))

    assert loads == [2]
