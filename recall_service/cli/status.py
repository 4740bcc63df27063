"""`funes status`."""

from typing import TYPE_CHECKING

import click

from recall_service.cli.options import memory_option
from recall_service.cli.output import json_option, show
from recall_service.quoting import inert
from recall_service.settings import load_settings
from recall_service.times import age

if TYPE_CHECKING:
    from recall_service.status import Status


@click.command()
@memory_option
@json_option
def status(memory: str | None, as_json: bool) -> None:
    """Show what the memory holds, and what is pending, skipped or withheld.

    \b
    Example:
      funes status --json
    """
    from recall_service.status import memory_status

    show(memory_status(load_settings(), memory), as_json, _render)


def _render(status: "Status") -> str:
    lines = [f"{status.sessions:,} sessions in {status.chunks:,} chunks, at {status.folder}"]
    lines += [f"{c.host} {c.agent} {c.sessions} {age(c.newest_ms)}" for c in status.agents]
    return inert("\n".join(lines))
