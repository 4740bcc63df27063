"""What a shell asks of the command: its version, completions, and to stop quietly when a pipe closes."""

import subprocess
from importlib.metadata import version

import pytest

from recall_service.store.writer import put_blocks
from tests.support.blocks import session
from tests.support.host import FUNES

COMPLETE = """
eval "$(_FUNES_COMPLETE=bash_source funes)"
COMP_WORDS=(funes "$@") COMP_CWORD=$#
_funes_completion funes
echo "${COMPREPLY[*]}"
"""


def test_the_version_is_the_installed_one(host):
    assert host.run("--version") == f"funes, version {version('funes-pipeline')}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("rec", "recall"), ("note sa", "save"), ("recall --nei", "--neighbors"), ("scan x --type th", "thinking")],
)
def test_bash_completes_commands_options_and_values(host, find_program, typed, offered):
    (host.home / "bash").symlink_to(find_program("bash"))  # Click asks it for its version.
    env = host.env | {"PATH": f"{host.env['PATH']}:{host.home}:{FUNES.parent}"}
    command = ["bash", "-c", COMPLETE, "bash", *typed.split()]

    done = subprocess.run(command, env=env, capture_output=True, text=True)

    assert (done.stdout.split(), done.stderr) == ([offered], "")
    assert not host.settings.home.exists()


@pytest.mark.parametrize(("shell", "opening"), [("zsh", "#compdef funes"), ("fish", "function _funes_completion")])
def test_other_shells_get_their_script(host, shell, opening):
    host.variables["_FUNES_COMPLETE"] = f"{shell}_source"

    assert host.run().startswith(opening)


def test_an_export_into_a_closed_pipe_prints_no_error(host, memory):
    put_blocks(memory, session(*(f"{number} " * 2000 for number in range(100))))

    with host.start("export", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as export:
        export.stdout.readline()
        export.stdout.close()

        assert export.stderr.read() == b""
