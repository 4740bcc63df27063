"""`funes mcp` and `funes serve`."""

import os

import click

from recall_service.cli.options import memory_option
from recall_service.settings import load_settings


@click.command()
@click.option("--agent", metavar="NAME", help="Count recalls under this agent's name, for `funes usage`.")
@memory_option
def mcp(agent: str | None, memory: str | None) -> None:
    """Serve the memory to an agent over stdio. `funes add` sets this up.

    \b
    Example:
      funes mcp --agent claude
    """
    from recall_service.server.backend import Backend
    from recall_service.server.tools import build_server

    build_server(Backend(load_settings(), memory), agent=agent).run("stdio")
    # The client is gone. A read or a warm-up may still be running, and nobody is left to wait for it.
    os._exit(0)


@click.command()
def serve() -> None:
    """Serve."""
