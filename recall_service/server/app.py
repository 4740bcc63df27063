"""The HTTP server: MCP at /mcp, the API, the health check and the web page, behind one guard."""

import errno
import hashlib
import ipaddress
import os
import re
import socket
from pathlib import Path

import uvicorn
from mcp.server import MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import HTMLResponse, JSONResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from recall_service.errors import BadInput
from recall_service.server.api import api_route
from recall_service.server.backend import Backend
from recall_service.server.guard import MIN_TOKEN_CHARS, STATIC, PageGuard, stored_token

MAX_BODY_BYTES = 2 << 20
MAX_CONNECTIONS = 256
SHUTDOWN_WAIT_S = 3
TOKEN_FILE = "serve.token"
WEB = Path(__file__).with_name("web")
_OWN_FILE = re.compile(r'((?:href|src)=")(?=\w+\.\w+")')


def build_app(backend: Backend, server: MCPServer) -> ASGIApp:
    app = server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        max_request_body_size=MAX_BODY_BYTES,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),  # The guard does that.
    )
    health = Route("/healthz", lambda _: JSONResponse({"status": "ok"}))
    app.routes.extend([health, api_route(backend), *_page_routes()])
    if token := backend.settings.serve.token:  # Then the owner needs it too: a proxy of theirs may pass anyone on.
        return PageGuard(app, token, local=False, where="FUNES_SERVE_TOKEN, or `serve.token` in config.toml")
    token = stored_token(backend.settings, TOKEN_FILE)
    return PageGuard(app, token, local=True, where=f"the file {TOKEN_FILE} of the owner's funes home")


def _page_routes() -> list[Route | Mount]:
    """The files' address changes with their content, so a browser keeps them and asks only for the page itself."""
    edition = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(WEB.glob("*.*")))).hexdigest()[:12]
    page = _OWN_FILE.sub(rf"\1{STATIC}/{edition}/", (WEB / "index.html").read_text(encoding="utf-8"))
    return [Route("/", lambda _: HTMLResponse(page)), Mount(f"/{STATIC}/{edition}", StaticFiles(directory=WEB))]


def listen(address: str, port: int, token: str | None) -> socket.socket:
    try:
        ip = ipaddress.ip_address("127.0.0.1" if address == "localhost" else address)
    except ValueError:
        raise BadInput(f"{address[:60]!r} is not an IP address. Give one like 127.0.0.1 or 0.0.0.0.") from None
    if (token or not ip.is_loopback) and len(token or "") < MIN_TOKEN_CHARS:
        raise BadInput(
            f"Set FUNES_SERVE_TOKEN to a random string of at least {MIN_TOKEN_CHARS} characters. Any address but "
            "loopback needs one, since whoever reaches the server can read every session."
        )
    try:
        listener = socket.create_server((str(ip), port), family=socket.AF_INET6 if ip.version == 6 else socket.AF_INET)
    except OSError as error:
        option = "--address" if error.errno == errno.EADDRNOTAVAIL else "--port"
        reason = os.strerror(error.errno) if error.errno else error  # Its own text repeats the address, as a tuple.
        raise BadInput(f"Cannot listen on port {port} of {ip}: {reason}. Choose another with {option}.") from None
    # Connections inherit this. Without it each reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def http_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http="h11",  # It bounds the size of a request's head.
        h11_max_incomplete_event_size=128 << 10,
        ws="none",
        proxy_headers=False,  # The guard goes by the client's address.
        access_log=False,  # URLs hold queries.
        log_level="warning",
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=SHUTDOWN_WAIT_S,
    )
    return uvicorn.Server(config)
