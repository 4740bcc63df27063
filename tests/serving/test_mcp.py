"""The MCP server, through the SDK's own client."""

import json
import subprocess
import sys
from importlib.metadata import version

import anyio
import msgspec
import pytest
from mcp import Client, MCPError, StdioServerParameters

from recall_service.store.writer import put_blocks
from recall_service.sync.binding import Binding, binding_file
from recall_service.text import without_quotes
from tests.support.blocks import session
from tests.support.host import FUNES
from tests.support.resident import HELLO, calls_by_agent, eventually

READS = ["recall", "get", "sessions", "sketch", "scan", "status", "handoff", "blame", "fix", "journal"]


def stdio(host, *args):
    return StdioServerParameters(command=str(FUNES), args=["mcp", *map(str, args)], env=host.env, cwd=host.home)


def talk(target, conversation, **options):
    async def run():
        async with Client(target, **options) as client:
            return await conversation(client)

    return anyio.run(run)


async def call(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result.content[0].text
    return result.content[0].text


async def tool_names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


@pytest.mark.parametrize(
    ("transport", "mode"), [("stdio", "legacy"), ("stdio", "auto"), ("http", "legacy"), ("http", "auto")]
)
def test_an_agent_reads_with_every_tool_and_sees_new_rows_without_a_restart(transport, mode, host, memory, serve):
    async def conversation(client):
        assert (await tool_names(client))[: len(READS)] == READS
        assert client.server_info.version == version("funes-pipeline")
        assert (client.server_capabilities.prompts, client.server_capabilities.resources) == (None, None)
        assert "funes index" in await call(client, "sessions")
        put_blocks(memory, session("Why drop the queue?", "Postgres does it.", "ok", session_id="first-1"))
        replies = [
            await call(client, "recall", query="queue", type="text", project="shop"),
            await call(client, "sessions"),
            await call(client, "sketch", session_id="fir"),
            await call(client, "scan", text="the queue"),
            await call(client, "get", session_id="fir", to=0),
            await call(client, "handoff", project="shop"),
            await call(client, "journal", since="2026-10-18", until="2026-10-20"),
        ]
        assert all("Why drop the queue?" in reply and not without_quotes(reply) for reply in replies)
        assert "queue" not in await call(client, "get", session_id="fir", **{"from": 1})
        put_blocks(memory, session("Rename the zeppelin", session_id="second"))
        assert "zeppelin" in await call(client, "recall", query="zeppelin", brief=True)
        assert "2 sessions in 4 chunks" in await call(client, "status")

    target = stdio(host, "--agent", "pi") if transport == "stdio" else serve(host.settings) + "/mcp"
    talk(target, conversation, mode=mode)

    caller = "pi" if transport == "stdio" else "unknown"
    assert eventually(lambda: calls_by_agent(host.settings) == {caller: 2})


def test_a_bad_call_tells_the_agent_what_to_do_and_costs_only_itself(settings, memory, serve):
    put_blocks(memory, session("null and [1]", project="[1]"))

    async def conversation(client):
        assert "funes sessions" in await call(client, "get", fails=True, session_id="nope")
        assert "It takes project" in await call(client, "sessions", fails=True, projet="shop")
        assert "No session edited" in await call(client, "blame", fails=True, path="cart.py")
        assert "No failure like this" in await call(client, "fix", error="KeyError: 'price'")
        assert "not a date" in await call(client, "sessions", fails=True, since="soon")
        assert "limited to" in await call(client, "recall", fails=True, query="x" * 100_000)
        assert "between 1 and" in await call(client, "recall", fails=True, query="x", k=10**9)
        with pytest.raises(MCPError, match=r"no tool 'recal'\. The tools are recall"):
            await client.call_tool("recal", {})
        assert "Found in 1 block" in await call(client, "scan", text="null", project="[1]")
        assert "Found in 1 block" in await call(client, "scan", text="null", project=None, limit=None)
        assert "null and" in await call(client, "recall", query="null", role=None, type="")

    talk(serve(settings) + "/mcp", conversation)


@pytest.mark.parametrize(("tool", "arguments"), [("handoff", {"session_id": "s1"}), ("fix", {"error": "KeyError: 1"})])
def test_a_tool_starts_a_due_pull_and_warns_of_an_old_one_as_its_command_does(
    settings, memory, serve, tmp_path, monkeypatch, tool, arguments
):
    put_blocks(memory, session("Why drop the queue?"))
    binding_file(settings).write_bytes(msgspec.json.encode(Binding(remote=str(tmp_path), read_only=True)))
    pulls = []
    monkeypatch.setattr("recall_service.server.answers.refresh_in_background", lambda *_: pulls.append(tool))
    monkeypatch.setattr("recall_service.search.recall.refresh_in_background", lambda *_: None)

    reply = talk(serve(settings) + "/mcp", lambda client: call(client, tool, **arguments))

    assert (reply.count("Nothing has been pulled"), pulls, without_quotes(reply)) == (1, [tool], "")


def test_descriptions_fit_what_clients_keep_and_only_remember_writes(host):
    async def conversation(client):
        return client.instructions, (await client.list_tools()).tools

    instructions, tools = talk(stdio(host), conversation)

    assert len(instructions) <= 512
    assert len(json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools])) < 7000
    assert all("Call it" in tool.description for tool in tools)
    assert all(tool.meta["anthropic/alwaysLoad"] for tool in tools)
    assert [tool.name for tool in tools if not tool.annotations.read_only_hint] == ["remember"]


def test_what_an_agent_remembers_is_recalled_beside_the_passage_it_supersedes(host, memory):
    put_blocks(memory, session("Which queue?", "We use Celery for jobs.", session_id="first"))

    async def conversation(client):
        await call(client, "remember", text="Jobs moved to a Postgres table.", project="shop", supersedes="first:1")
        assert "Jobs moved" in await call(client, "recall", query="Postgres table", role="note")
        assert "Jobs moved" in await call(client, "recall", query="Celery", role="assistant")
        await call(client, "remember", fails=True, text=" ")
        await call(client, "remember", text="Half of the jobs are moved.", project="shop", checkpoint=True)
        assert "Half of the jobs" in await call(client, "handoff", session_id="first")

    talk(stdio(host), conversation)


def test_a_read_only_host_and_another_memory_offer_no_remember(host, tmp_path):
    assert talk(stdio(host, "--memory", tmp_path / "other"), tool_names) == READS
    host.settings.create_home()
    binding_file(host.settings).write_bytes(msgspec.json.encode(Binding(remote=str(tmp_path), read_only=True)))
    assert talk(stdio(host), tool_names) == READS


def test_the_handshake_needs_no_table_or_model_library(host):
    code = """
import sys
from pipelines.cli.resident.answering import answer_alone

line = b'{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}'
opening = %r
print(b"remember" in answer_alone({"line": line, "opening": opening, "agent": None, "memory": None})["output"])
print(*sorted({"lance", "pyarrow", "numpy", "onnxruntime", "kingfisher_sdk", "dagster"} & sys.modules.keys()))
"""
    code %= json.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": HELLO}).encode()
    done = subprocess.run([sys.executable, "-c", code], env=host.env, capture_output=True, text=True, check=True)

    assert done.stdout.strip() == "True"


def test_the_server_exits_quietly_with_its_client_even_while_it_is_loading(host, memory):
    put_blocks(memory, session("hello"))
    messages = [
        {"id": 1, "method": "initialize", "params": HELLO},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "recall", "arguments": {"query": "hello"}}},
        {"id": 3, "method": "ping"},
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with host.start("mcp", text=True, **pipes) as server:
        print(
            *(json.dumps({"jsonrpc": "2.0"} | message) for message in messages), sep="\n", file=server.stdin, flush=True
        )
        answered = [json.loads(server.stdout.readline())["id"] for _ in range(2)]
        _, errors = server.communicate(timeout=60)

    assert answered == [1, 3]
    assert (server.returncode, errors) == (0, "")
