"""The JSON API and the guard in front of it."""

import errno
import secrets
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from recall_service.errors import BadInput
from recall_service.server.app import MAX_BODY_BYTES, listen
from recall_service.settings import load_settings
from recall_service.store.calls import read_counts
from recall_service.store.compaction import finish_erasing
from recall_service.store.writer import delete_blocks, put_blocks
from tests.secrets.test_masking import BADGE_RULE
from tests.support.blocks import block, session

LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def client_of(url):
    return httpx2.Client(base_url=url, trust_env=False, timeout=120)


@pytest.fixture
def client(settings, memory, serve):
    put_blocks(memory, session("Why drop the queue?", "Postgres does it."))
    with client_of(serve(settings)) as client:
        yield client


@pytest.mark.slow
def test_the_command_answers_like_the_cli_logs_no_query_and_stops_at_ctrl_c(host, memory, serve_command):
    put_blocks(memory, session("Why drop the queue?", "Postgres does it."))
    process, url = serve_command

    with client_of(url) as client:
        assert client.get("/healthz").json() == {"status": "ok"}
        recalled = client.get("/api/recall?q=queue&k=1&type=text&half_life=0").json()
        got = client.get("/api/get?session_id=s&from=1").json()
        assert "remember" in client.post("/mcp", json=LIST_TOOLS).text
    taken = host.attempt("serve", "--port", url.rpartition(":")[2])
    process.send_signal(signal.SIGINT)

    assert url.startswith("http://127.0.0.1:")
    assert recalled["hits"][0]["text"] == "Why drop the queue?"
    assert recalled == host.json("recall", "queue", "-k", 1, "--type", "text", "--half-life", 0)
    assert got == host.json("get", "s", "--from", 1)
    assert (taken.returncode, "Choose another with --port" in taken.stderr) == (1, True)
    assert "queue" not in "".join(process.communicate(timeout=60))
    assert process.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["api", "mcp"])
def test_a_rule_added_while_the_command_runs_masks_the_very_next_reply(host, memory, serve_command, transport):
    put_blocks(memory, session("My badge is ACME-123456."))
    call = LIST_TOOLS | {"method": "tools/call", "params": {"name": "get", "arguments": {"session_id": "s1"}}}

    with client_of(serve_command[1]) as client:

        def read():
            return (client.get("/api/get?session_id=s1") if transport == "api" else client.post("/mcp", json=call)).text

        assert "ACME-123456" in read()
        (host.settings.home / "acme.yml").write_text(BADGE_RULE)
        host.settings.config_file.write_text('[redaction]\nrules = ["acme.yml"]\n')
        while "being masked" in (reply := read()):
            pass

    assert "My badge is [REDACTED]" in reply


def test_other_sites_and_rebound_names_are_refused_on_every_route(client):
    own = str(client.base_url).rstrip("/")
    refused = [
        ({"Host": "rebound.example"}, 421),
        ({"Host": "localhost.example"}, 421),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ]

    for headers, status in [*refused, ({"Origin": own}, 200), ({"Host": "localhost:1"}, 200)]:
        assert client.get("/api/sessions", headers=headers).status_code == status
        assert client.post("/mcp", json=LIST_TOOLS, headers=headers).status_code == status


def test_with_a_token_nothing_of_the_memory_is_served_without_it(monkeypatch, memory, serve):
    put_blocks(memory, session("Why drop the queue?"))
    monkeypatch.setenv("FUNES_SERVE_TOKEN", token := secrets.token_urlsafe())

    with client_of(serve(load_settings())) as client:
        for wrong in ({}, {"Authorization": "Bearer é".encode()}, {"Authorization": f"Bearer {token[:-1]}"}):
            assert client.get("/api/sessions", headers=wrong).status_code == 401
            assert client.get("/%61pi/sessions", headers=wrong).status_code == 401
            assert client.post("/mcp", json=LIST_TOOLS, headers=wrong).status_code == 401
        right = {"Authorization": f"Bearer {token}", "Host": "desk.example:8765"}
        assert "queue" in client.get("/api/sessions", headers=right).text
        assert client.post("/mcp", json=LIST_TOOLS, headers=right).status_code == 200
        assert [client.get(path).status_code for path in ("/", "/healthz")] == [200, 200]


@pytest.mark.parametrize(("address", "token"), [("0.0.0.0", None), ("::", ""), ("0.0.0.0", "short")])
def test_any_address_but_loopback_needs_a_real_token(address, token):
    with pytest.raises(BadInput, match="FUNES_SERVE_TOKEN"):
        listen(address, 0, token)


def test_an_address_that_this_machine_lacks_is_not_blamed_on_the_port(monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EADDRNOTAVAIL, "refused")

    monkeypatch.setattr("socket.create_server", refuse)

    with pytest.raises(BadInput, match="Choose another with --address"):
        listen("127.0.0.2", 0, None)


def test_bad_or_oversized_requests_get_a_clear_refusal(client):
    refusals = {
        "/api/recall": (400, "empty"),
        "/api/recall?q=a&k=many": (400, "`k`"),
        "/api/recall?q=a&half_life=nan": (400, "half-life"),
        "/api/recall?q=a&memory=acme/other": (400, "no argument 'memory'"),
        "/api/recall?q=" + "a" * 5000: (400, "limited"),
        "/api/recall?q=" + "a" * 61_000: (414, "limited"),
        "/api/sessions?type=poem": (400, "tool_use"),
        "/api/journal?since=soon": (400, "not a day"),
        "/api/get?session_id=nope": (404, "No session"),
        "/api/nothing": (404, "recall"),
    }

    for path, (status, words) in refusals.items():
        response = client.get(path)
        assert (response.status_code, words in response.json()["error"]) == (status, True), path[:50]
    assert client.post("/mcp", json={"filler": "x" * MAX_BODY_BYTES}).status_code == 413
    assert client.get("/%2e%2e/guard.py").status_code == 404


@pytest.mark.parametrize("text", ["' OR '1'='1", "shop' --", '") OR (1=1', "\\' OR true --", "%", "\0"])
def test_quotes_and_sql_in_any_filter_stay_text(client, text):
    found = {"recall": "hits", "sessions": "sessions", "scan": "matches", "journal": "entries"}
    asked = {"recall": {"q": "queue"}, "scan": {"text": "queue"}, "journal": {"since": "2026-01-01"}, "sessions": {}}

    for name, key in found.items():
        assert client.get(f"/api/{name}", params=asked[name] | {"project": "shop"}).json()[key]
        for field in ("agent", "project", "host"):
            assert client.get(f"/api/{name}", params=asked[name] | {field: text}).json()[key] == []
    assert client.get("/api/get", params={"session_id": text}).status_code == 404


def test_recalls_are_counted_under_known_names_only(client, settings):
    for name in ("codex", "codex", "anything at all"):
        client.get("/api/recall?q=queue", headers={"X-Funes-Agent": name})

    assert {name: sum(days.values()) for name, days in read_counts(settings).items()} == {"codex": 2, "unknown": 1}


@pytest.mark.slow
def test_sixteen_clients_get_answers_while_rows_are_written_and_erased(client, memory):
    paths = ["recall?q=queue", "sessions", "scan?text=queue", "get?session_id=s1", "sketch?session_id=s1"]

    def read(number):
        response = client.get(f"/api/{paths[number % len(paths)]}")
        return response.status_code, "Why drop the " in response.text

    with ThreadPoolExecutor(16) as clients:
        replies = clients.map(read, range(160))
        for number in range(3):
            put_blocks(memory, [block("passing", number, "brief"), block("staying", number, "long")])
            delete_blocks(memory, "session_id = 'brief'")
            finish_erasing(memory)

    assert set(replies) == {(200, True)}


def test_a_damaged_table_is_reported_with_the_next_step_and_the_server_lives_on(client, memory):
    for path in memory.folder.glob("chunks.lance/data/*"):
        path.write_bytes(bytes(path.stat().st_size))

    response = client.get("/api/sessions")

    assert (response.status_code, "funes doctor" in response.json()["error"]) == (503, True)
    assert client.get("/healthz").is_success
