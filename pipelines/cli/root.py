"""The command tree. A command's module is imported only when it is run, and failures become one message."""

import os
import sys
from importlib import import_module
from itertools import takewhile

import click

from pipelines.cli.secrets import review_if_due
from recall_service.errors import describe
from recall_service.settings import load_settings
from recall_service.startup import keep_pandas_from_lance
from recall_service.text import inert

# Group -> command -> the module that holds a click command of that name.
COMMANDS = {
    "Everyday": {
        "index": "pipelines.cli.index",
        "add": "pipelines.cli.agents",
        "recall": "pipelines.cli.recall",
        "handoff": "pipelines.cli.work",
        "blame": "pipelines.cli.work",
        "fix": "pipelines.cli.work",
        "serve": "pipelines.cli.serve",
        "status": "pipelines.cli.status",
        "demo": "pipelines.cli.demo",
    },
    "Read": {
        "get": "pipelines.cli.browse",
        "sessions": "pipelines.cli.browse",
        "sketch": "pipelines.cli.browse",
        "scan": "pipelines.cli.browse",
        "journal": "pipelines.cli.journal",
        "resume": "pipelines.cli.work",
        "ask": "pipelines.cli.ask",
        "projects": "pipelines.cli.projects",
        "export": "pipelines.cli.export",
    },
    "Share": {
        "bind": "pipelines.cli.bind",
        "unbind": "pipelines.cli.bind",
        "push": "pipelines.cli.push",
        "pull": "pipelines.cli.push",
        "note": "pipelines.cli.note",
        "skill": "pipelines.cli.skill",
    },
    "Erase": {
        "forget": "pipelines.cli.forget",
        "secrets": "pipelines.cli.secrets",
        "scrub": "pipelines.cli.scrub",
    },
    "Agents": {
        "doctor": "pipelines.cli.doctor",
        "usage": "pipelines.cli.usage",
        "remove": "pipelines.cli.agents",
        "service": "pipelines.cli.service",
        "mcp": "pipelines.cli.serve",
        "hook": "pipelines.cli.hook_help",
    },
    "Operate": {
        "ui": "pipelines.cli.ui",
        "nightly": "pipelines.cli.nightly",
        "reembed": "pipelines.cli.models",
        "history": "pipelines.cli.models",
        "rollback": "pipelines.cli.models",
    },
}
MODULES = {name: module for group in COMMANDS.values() for name, module in group.items()}
# What these print must first be masked by this release's rules. `mcp` and `serve` see to that before each call.
REPLYING = {*COMMANDS["Read"], "recall", "handoff", "blame", "fix", "note", "status", "doctor"}


def find_command(name: str) -> click.Command:
    command: click.Command = getattr(import_module(MODULES[name]), name)
    return command


def failure_message(error: Exception) -> str:
    return f"Error: {inert(describe(error))}"


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return find_command(cmd_name) if cmd_name in MODULES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in COMMANDS.items():
            commands = ((name, self.get_command(ctx, name)) for name in names)
            with formatter.section(title):
                formatter.write_dl([(f"{name:8}", found.get_short_help_str(90)) for name, found in commands if found])


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="funes-pipeline", prog_name="funes")
@click.pass_context
def funes(context: click.Context) -> None:
    """One memory for all of your coding agents, on all of your machines.

    \b
    Examples:
      funes index && funes recall "why did we drop the job queue"
      funes add claude
    """
    options = takewhile(lambda word: word != "--", sys.argv)
    if context.invoked_subcommand in REPLYING and {"-h", "--help", "--repair"}.isdisjoint(options):
        review_if_due(load_settings())


def run() -> None:
    keep_pandas_from_lance()
    try:
        sys.exit(funes.main(prog_name="funes", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        raise KeyboardInterrupt from None
    except Exception as error:
        if os.environ.get("FUNES_DEBUG"):
            raise
        sys.exit(failure_message(error))
