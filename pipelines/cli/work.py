"""`funes handoff`, `resume`, `blame` and `fix`."""

import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipelines.cli.browse import ceiling_option, limit_option, offset_option
from pipelines.cli.options import asking, memory_option, project_option, project_option_for
from pipelines.cli.output import json_option, remark, show
from recall_service.browse.replies import checked
from recall_service.caller import caller_folder
from recall_service.errors import NotFound
from recall_service.server.callers import shell_caller
from recall_service.settings import load_settings

if TYPE_CHECKING:
    from recall_service.store.memory import Memory

session_argument = click.argument("session_id", metavar="[SESSION]", required=False)


def _opened(name: str | None) -> "Memory":
    """As recall does, it starts a pull that is due, and says when other machines' work may be missing."""
    from recall_service.sync.freshness import refresh_in_background, staleness
    from recall_service.sync.open import open_memory

    settings = load_settings()
    memory = open_memory(settings, name)
    refresh_in_background(settings, name)
    if stale := staleness(settings, name):
        remark(stale)
    return memory


@click.command()
@session_argument
@project_option_for("Take the latest session of this project, and not of this folder's.")
@click.option("--branch", help="Take the latest session on this branch.")
@click.option("--max-chars", type=int, help="The reply's size ceiling. 3,000 unless given.")
@memory_option
@json_option
def handoff(memory: str | None, as_json: bool, **arguments: Any) -> None:
    """Show where a session stands, for whoever continues it.

    With no SESSION, it takes the latest on this project and branch, from any agent and machine.

    \b
    Examples:
      funes handoff
      funes handoff 55d470da
    """
    from recall_service.store.reminder_counts import count_opened
    from recall_service.work.handoff import HandoffRequest, render_handoff, write_handoff

    reply = write_handoff(_opened(memory), checked(HandoffRequest, arguments), caller_folder())
    count_opened(load_settings(), reply.session_id, shell_caller())
    show(reply, as_json, lambda _: render_handoff(reply, memory))


@click.command()
@session_argument
@click.option("--in", "agent", metavar="AGENT", help="Start this agent with the session's handoff.")
@click.option("--run", is_flag=True, help="Run the command, and do not print it.")
@json_option
def resume(session_id: str | None, agent: str | None, run: bool, as_json: bool) -> None:
    """Print the command that continues a session.

    It is the agent's own where the transcript is on this machine. Otherwise it starts an agent with the handoff.

    \b
    Examples:
      funes resume 55d470da --run
      funes resume 55d470da --in codex
    """
    from recall_service.work.resume import plan_resumption

    if run and as_json:
        raise click.UsageError("Pass --run or --json, not both.")
    plan = plan_resumption(_opened(None), session_id, agent, caller_folder())
    if not run:
        show(plan, as_json, lambda _: plan.command)
        return
    if not (program := shutil.which(plan.arguments[0])):
        raise NotFound(f"`{plan.arguments[0]}` is not on the PATH. Install it, or name another agent with --in.")
    program = str(Path(program).absolute())
    os.chdir(plan.folder or ".")
    os.execve(program, plan.arguments, os.environ | {"PWD": plan.folder or str(caller_folder())})


@click.command()
@click.argument("path", metavar="[PATH[:LINE]]", required=False)
@click.option("--commit", metavar="SHA", help="The sessions behind this commit.")
@click.option("--pr", type=int, metavar="N", help="The sessions that opened or changed this pull request.")
@project_option
@limit_option
@offset_option
@ceiling_option
@memory_option
@json_option
def blame(memory: str | None, as_json: bool, **arguments: Any) -> None:
    """Show which sessions changed a file or a line, and why.

    \b
    Examples:
      funes blame src/cart.py:42
      funes blame --commit 9fceb02
    """
    from recall_service.work import blame as blaming

    reply = blaming.blame(_opened(memory), checked(blaming.BlameRequest, arguments), caller_folder())
    show(reply, as_json, lambda _: blaming.render_blame(reply, memory))


@click.command()
@click.argument("words", metavar="ERROR", nargs=-1, required=True)
@click.option("-k", type=int, help="How many remedies. 2 unless given.")
@project_option
@memory_option
@json_option
def fix(words: tuple[str, ...], memory: str | None, as_json: bool, **arguments: Any) -> None:
    """Show what ended an error when it was met before.

    With - as the ERROR, it is read from stdin.

    \b
    Examples:
      funes fix "ModuleNotFoundError: No module named 'yaml'"
      make test 2>&1 | funes fix -
    """
    from recall_service.search.recall import Recaller
    from recall_service.work import fix as fixing

    given = sys.stdin.buffer.read() if words == ("-",) else " ".join(words).encode(errors="replace")
    error = given.decode("utf-8-sig", errors="replace")
    if words == ("-",):  # A long log ends with its errors.
        error = error[-fixing.MAX_ERROR_CHARS :]
    _opened(memory)
    request = checked(fixing.FixRequest, arguments | {"error": error})
    reply = fixing.fix(Recaller(load_settings(), memory), request, asking())
    show(reply, as_json, lambda _: fixing.render_fixes(reply, memory))
