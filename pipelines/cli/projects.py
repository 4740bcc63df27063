"""`funes projects`."""

import click

from pipelines.cli.options import memory_option
from pipelines.cli.output import json_option, remark, show
from recall_service.settings import load_settings
from recall_service.sync.binding import writable_bindings
from recall_service.text import counted, inert


@click.group(invoke_without_command=True)
@memory_option
@json_option
@click.pass_context
def projects(context: click.Context, memory: str | None, as_json: bool) -> None:
    """List the projects, or join two that are one.

    \b
    Examples:
      funes projects
      funes projects alias acme/shop-v1 acme/shop
    """
    if context.invoked_subcommand is None:
        from recall_service.reports.projects import list_projects, render_projects
        from recall_service.sync.open import open_memory

        rows = list_projects(open_memory(load_settings(), memory))
        show({"projects": rows}, as_json, lambda _: render_projects(rows))


@projects.command()
@click.argument("old")
@click.argument("new")
@json_option
def alias(old: str, new: str, as_json: bool) -> None:
    """File all of OLD's sessions under NEW, from now on too. This cannot be undone.

    Other hosts follow once it is pushed. An exclusion of either name then covers both.

    \b
    Example:
      funes projects alias acme/shop-v1 acme/shop
    """
    from funes_assets.curate.aliases import join_projects, name_both

    settings = load_settings()
    joined = join_projects(settings, *name_both(settings, old, new))
    show(
        joined, as_json, lambda _: inert(f"Moved {counted(joined.blocks, 'block')} from {joined.old} to {joined.new}.")
    )
    if writable_bindings(settings):
        remark("Other hosts follow after the next push.")
