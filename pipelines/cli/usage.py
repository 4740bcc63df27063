"""`funes usage`."""

import click

from pipelines.cli.output import json_option, show
from recall_service.settings import load_settings


@click.command()
@click.option("--days", type=click.IntRange(1, 36_500), metavar="N", help="Only the last N days.")
@json_option
def usage(days: int | None, as_json: bool) -> None:
    """Chart recall calls against sessions, by host and agent.

    It also counts the reminders given and opened, and flags an agent that writes but never recalls and a host that is
    not bound. Queries are never recorded.

    \b
    Example:
      funes usage --days 30
    """
    from recall_service.reports.usage import render_usage, usage_report

    show(usage_report(load_settings(), days), as_json, render_usage)
