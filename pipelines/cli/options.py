"""Options that several commands take, and who is asking."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from recall_service.caller import caller_environ, caller_folder
from recall_service.search.caller import Caller, caller_in_shell
from recall_service.server.callers import shell_caller
from recall_service.settings import load_settings
from recall_service.store.filters import BLOCK_TYPES

Command = TypeVar("Command", bound=Callable[..., Any])


def asking() -> Caller:
    """The agent whose shell this is, with its session and folder."""
    return caller_in_shell(shell_caller(), caller_environ(), _folder())


def named_project(name: str | None) -> str | None:
    """`.` stands for the project of the caller's folder."""
    if name != ".":
        return name
    from recall_service.search.asker import callers_project

    return callers_project(Caller(folder=_folder()), load_settings().memory_dir)


def project_option_for(help_text: str) -> Callable[[Command], Command]:
    return click.option("--project", help=help_text, callback=lambda _context, _option, name: named_project(name))


def _folder() -> str | None:
    try:
        return str(caller_folder())
    except OSError:  # The shell's folder was deleted.
        return None


memory_option = click.option("--memory", metavar="OTHER", help="Read another memory: org/repo, a URL or a folder.")
project_option = project_option_for("Only this project: owner/name, or the name alone.")
author_option = click.option("--author", metavar="NAME", help="Only this author's.")
mine_option = click.option("--mine", is_flag=True, help="Only your own, and what has no author.")
role_option = click.option("--role", help="Only this role: user, assistant, tool or note.")
type_option = click.option("--type", "block_type", type=click.Choice(BLOCK_TYPES), help="Only this kind of block.")

_FILTERS = (
    click.option("--agent", "--harness", "agent", help="Only this agent, such as claude or codex."),
    project_option,
    click.option("--host", help="Only this machine."),
    click.option("--branch", help="Only this git branch."),
    author_option,
    mine_option,
    role_option,
    type_option,
    click.option("--since", metavar="DATE", help="From this local day or time on: 2026-10-19, today, yesterday, 7d."),
    click.option("--until", metavar="DATE", help="Up to and including this day or time."),
)


def filter_options(command: Command) -> Command:
    """Add an option for each field of `Filters`."""
    for option in reversed(_FILTERS):
        command = option(command)
    return command
