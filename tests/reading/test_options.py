"""What the commands have in common: `--project .`, local days and counts."""

import json
import time

import click
import pytest
from click.testing import CliRunner

from funes_assets.curate.notes import save_note
from pipelines.cli.note import note
from pipelines.cli.resident.saving import note_saver
from pipelines.cli.root import MODULES, find_command
from pipelines.cli.secrets import secrets
from pipelines.cli.share import describe_pull, listed
from recall_service.browse.notes import list_notes
from recall_service.sync.pull_report import PullReport
from recall_service.times import local_day
from tests.support.blocks import MORNING_MS
from tests.support.plant import planted


def run(command, *words, stdin=None):
    return CliRunner().invoke(command, words, input=stdin, catch_exceptions=False).stdout


@pytest.fixture
def in_shop(home, monkeypatch):
    (home / "shop").mkdir()
    monkeypatch.chdir(home / "shop")


def test_a_dot_is_this_folders_project_in_every_command(in_shop):
    commands = [find_command(name) for name in MODULES]
    commands += [inner for group in commands if isinstance(group, click.Group) for inner in group.commands.values()]
    taking = [command for command in commands if any("--project" in option.opts for option in command.params)]

    parsed = {one.name: one.make_context(one.name, ["--project", "."], resilient_parsing=True) for one in taking}

    assert {name: context.params["project"] for name, context in parsed.items()} == dict.fromkeys(parsed, "shop")
    assert {"ask", "fix", "forget", "handoff", "save", "sessions"} <= set(parsed)


@pytest.mark.usefixtures("no_indexes_or_scanners")
def test_a_note_for_a_dot_is_filed_under_this_folders_project(in_shop, settings, memory):
    run(note, "save", "--project", ".", stdin="From the shell")
    note_saver(settings, None)(settings, text="From an agent", project=".")

    assert [one.project for one in list_notes(memory)] == ["shop", "shop"]
    assert len(json.loads(run(note, "list", "--project", ".", "--json"))["notes"]) == 2


@pytest.mark.usefixtures("no_indexes_or_scanners")
def test_notes_and_secrets_are_listed_by_local_day(settings):
    token = next(case["secret"] for case in planted(31) if case["kind"] == "github_classic")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("funes_assets.curate.notes.now_ms", lambda: MORNING_MS)
        save_note(settings, f"The token is {token}")
        patch.setenv("TZ", "WEST12")
        time.tzset()
        day, printed = local_day(MORNING_MS), [run(note, "list"), run(secrets)]
    time.tzset()

    assert day == "2026-10-18" and all(day in text for text in printed)


def test_one_of_something_is_not_a_plural():
    pulled = describe_pull(PullReport(remote="team", blocks=1, vectors=1, forgotten=1))

    assert pulled == "Pulled 1 block. 1 chunk got vectors. Erased 1 forgotten block."
    assert listed({"shop": 1200, "diary": 1}) == "     1,200 blocks  shop\n         1 block   diary"
