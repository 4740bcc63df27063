"""Options that several read commands take."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from recall_service.store.filters import BLOCK_TYPES

Command = TypeVar("Command", bound=Callable[..., Any])

memory_option = click.option("--memory", metavar="OTHER", help="Read another memory: org/repo, a URL or a folder.")
project_option = click.option("--project", help="Only this project: owner/name, or the name alone.")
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
