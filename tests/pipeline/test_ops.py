"""Each shipped unit, checked by its own validator, and each `funes` line in them by the command's parser."""

import os
import plistlib
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import click
import pytest

from pipelines.cli.root import funes
from tests.support.host import FUNES

OPS = Path(__file__).parents[2] / "ops"


@pytest.fixture
def validator(find_program):
    return lambda name, source: find_program(name) or pytest.skip(f"{name} is not installed ({source}).")


def test_systemd_accepts_the_units(validator, home, tmp_path):
    command = [validator("systemd-analyze", "Debian: systemd"), "--user", "--man=no", "verify"]
    (home / ".local/bin").mkdir(parents=True)
    (home / ".local/bin/funes").symlink_to(FUNES)
    units = sorted(shutil.copytree(OPS / "systemd", tmp_path / "units").iterdir())

    done = subprocess.run([*command, *units], env=os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)}, capture_output=True)

    # A misspelt key is only a warning, with an exit status of 0.
    assert (len(units), done.returncode) == (3, 0) and b"funes-" not in done.stderr + done.stdout, done.stderr


def test_the_launch_agent_parses_and_its_command_runs(home):
    (path,) = (OPS / "launchd").iterdir()
    agent = plistlib.loads(path.read_bytes())
    for folder in (".local/bin", "Library/Logs"):
        (home / folder).mkdir(parents=True)
    (home / ".local/bin/funes").write_text('#!/bin/sh\necho "$@"')
    (home / ".local/bin/funes").chmod(0o755)

    subprocess.run(agent["ProgramArguments"], check=True)

    assert agent["Label"] == path.stem and agent["StartCalendarInterval"].keys() == {"Hour", "Minute"}
    assert (home / "Library/Logs/funes-nightly.log").read_text() == "nightly --upkeep\n"


def test_actionlint_accepts_the_workflow(validator):
    done = subprocess.run([validator("actionlint", "conda-forge"), OPS / "github/nightly.yml"], capture_output=True)

    assert done.returncode == 0, done.stdout


def test_the_units_use_commands_and_flags_that_exist():
    text = "\n".join(path.read_text() for kind in ("systemd", "launchd", "github") for path in (OPS / kind).iterdir())
    lines = re.findall(r"(?:^ +|bin/|exec )funes ([^>\n]+)", text, re.MULTILINE)

    assert len(lines) == 5
    for name, *words in map(shlex.split, lines):
        funes.get_command(click.Context(funes), name).make_context(name, words)
