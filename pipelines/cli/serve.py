"""`funes mcp` and `funes serve`."""

import os
from contextlib import suppress

import click

from pipelines.cli.options import memory_option
from pipelines.cli.output import remark
from pipelines.cli.resident.relay import PAUSE_S, Relay
from pipelines.cli.resident.saving import note_saver
from recall_service.server.allocators import limit_allocators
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
    # The service was asked before this module was imported, and has not taken the client.
    home = load_settings().home
    Relay(str(home), alone_for_s=PAUSE_S if home.exists() else 0).run({"agent": agent, "memory": memory})


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 picks a free one.")
@click.option(
    "--address", default="127.0.0.1", show_default=True, help="Any address but loopback needs FUNES_SERVE_TOKEN."
)
@memory_option
def serve(port: int, address: str, memory: str | None) -> None:
    """Serve the web page, a JSON API and MCP over HTTP.

    \b
    Example:
      funes serve --port 8765
    """
    from pipelines.cli.resident.reviews import reviewed_settings
    from recall_service.server.app import build_app, http_server, listen, url_of
    from recall_service.server.backend import Backend
    from recall_service.server.tools import build_server

    limit_allocators()
    backend = Backend(load_settings(), memory, before_read=reviewed_settings)
    listener = listen(address, port, backend.settings.serve.token)
    app = build_app(backend, build_server(lambda: backend, note_saver(backend.settings, memory)))
    backend.warm_up()
    click.echo(url_of(listener))
    remark("The web page is at that address, MCP at /mcp and the API under /api/. Ctrl-C stops the server.")
    with suppress(KeyboardInterrupt):
        http_server(app).run([listener])
    os._exit(0)  # A read may still be running in a native library, and nobody is left to wait for it.
