"""Authors are shown wherever their work is, and every interface filters by them."""

import json

import httpx2
import pytest
from click.testing import CliRunner

from funes_assets.curate.notes import save_note
from pipelines.cli.root import find_command
from recall_service.agents.reminders.openings import at_start
from recall_service.settings import load_settings
from recall_service.store.writer import put_blocks
from recall_service.work.here import locate
from tests.support.blocks import session

EVERYONES = {"ann", "bob", "old"}
FILTERS = [
    ({}, EVERYONES),
    ({"author": "bob"}, {"bob"}),
    ({"mine": True}, {"ann", "old"}),
    ({"author": "' OR 1"}, set()),
]


@pytest.fixture(autouse=True)
def team(memory, monkeypatch):
    """Each session is named after its author, but for one that has none. The asker is ann."""
    for name in EVERYONES:
        author = None if name == "old" else name
        put_blocks(memory, session(f"Drain the queue, {name}", "Done.", session_id=name, author=author))
    monkeypatch.setenv("FUNES_AUTHOR", "ann")


def funes(name, *arguments):
    result = CliRunner().invoke(find_command(name), arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(("filters", "expected"), FILTERS)
def test_the_commands_and_the_api_filter_alike(settings, serve, filters, expected):
    options = ["--mine" if name == "mine" else f"--{name}={value}" for name, value in filters.items()]
    reads = [
        ("recall", ["queue"], {"q": "queue"}, "hits"),
        ("sessions", [], {}, "sessions"),
        ("scan", ["queue"], {"text": "queue"}, "matches"),
        (
            "journal",
            ["--since=2026-01-01", "--until=2026-12-31"],
            {"since": "2026-01-01", "until": "2026-12-31"},
            "entries",
        ),
    ]
    with httpx2.Client(base_url=serve(settings), trust_env=False) as client:
        for name, words, query, key in reads:
            printed = json.loads(funes(name, *words, *options, "--json"))
            served = client.get(f"/api/{name}", params=query | filters).json()
            assert {row["session_id"] for row in printed[key]} == {row["session_id"] for row in served[key]} == expected
        call = {"name": "sessions", "arguments": filters}
        told = client.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).text
    assert {name for name in EVERYONES if f"queue, {name}" in told} == expected
    assert {json.loads(line)["session_id"] for line in funes("export", *options).splitlines()} == expected


def test_with_no_name_ones_own_is_what_nobody_signed(monkeypatch):
    monkeypatch.delenv("FUNES_AUTHOR")

    assert [row["session_id"] for row in json.loads(funes("sessions", "--mine", "--json"))["sessions"]] == ["old"]


def test_sessions_hits_notes_and_reminders_name_their_author(memory, tmp_path, monkeypatch):
    (folder := tmp_path / "shop").mkdir()
    monkeypatch.setenv("FUNES_AUTHOR", "bob")
    note_id = save_note(load_settings(), "Deploys need the VPN.", project="shop", pin="project").note_id
    monkeypatch.setenv("FUNES_AUTHOR", "ann")

    for command in (["sessions"], ["recall", "queue"], ["handoff", "bob"], ["note", "list"], ["note", "read", note_id]):
        assert " by bob" in funes(*command)
    assert note_id in funes("note", "search", "vpn", "--author", "bob")
    assert note_id not in funes("note", "list", "--mine")
    assert f"Pinned {note_id} by bob" in at_start(memory, locate(memory, folder), "new", set()).text
