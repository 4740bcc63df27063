"""Who may talk to `funes serve` and `funes ui`, and the headers on every reply of the first."""

import base64
import re
import secrets
from collections import deque
from contextlib import suppress

import anyio.to_thread
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recall_service.files import write_atomically
from recall_service.server.peers import Address, is_own
from recall_service.settings import Settings

MIN_TOKEN_CHARS = 16
REMEMBERED_CONNECTIONS = 64
MAX_QUERY_STRING_BYTES = 60_000
STATIC = "static"
_FOR_GOOD = "max-age=31536000, immutable"
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser then refuses to parse any string as HTML, so a slip in our own script cannot run a transcript's.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def refusal(status: int, message: str, scheme: str = "Bearer") -> Response:
    challenge = {"WWW-Authenticate": f'{scheme} realm="funes"'} if status == 401 else None
    return JSONResponse({"error": message}, status, challenge)


def stored_token(settings: Settings, name: str) -> str:
    """The token in this file of the private home, made on first use. If it cannot be written, nobody knows it."""
    token = secrets.token_urlsafe()
    with suppress(OSError):
        path = settings.create_home() / name
        if path.exists() and len(known := path.read_text().strip()) >= MIN_TOKEN_CHARS:
            return known
        write_atomically(path, token.encode())
    return token


class Guard:
    """Keeps out the machine's other users, and the web sites that the owner's browser has open.

    With `local`, the server is on loopback and the owner's own programs need no token. `scheme` is how a refusal asks
    for it: `Basic` makes a browser prompt. The app's server must not take the client's address from a header.
    """

    def __init__(self, app: ASGIApp, token: str, *, local: bool, where: str, scheme: str = "Bearer") -> None:
        self._app, self._token, self._local, self._where, self._scheme = app, token, local, where, scheme
        self._own: deque[Address] = deque(maxlen=REMEMBERED_CONNECTIONS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or not (refused := await self._refuse(scope)):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await refused(scope, receive, send)

    def is_private(self, scope: Scope) -> bool:
        return True

    async def _refuse(self, scope: Scope) -> Response | None:
        headers, private = Headers(scope=scope), self.is_private(scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if self._local and not _LOOPBACK_HOST.fullmatch(host):
            return refusal(421, "This server answers only as localhost, unless it is `funes serve` with a token set.")
        foreign = origin is not None and origin.partition("://")[2].lower() != host.lower()
        if foreign or (private and headers.get("sec-fetch-site") in ("cross-site", "same-site")):
            return refusal(403, "Requests from other web sites are refused.")
        if len(scope["query_string"]) > MAX_QUERY_STRING_BYTES:
            return refusal(414, f"A query string is limited to {MAX_QUERY_STRING_BYTES:,} bytes.")
        if not private or secrets.compare_digest(_given_token(headers), self._token.encode()):
            return None
        if self._local and await self._is_own(scope["client"], scope["server"]):
            return None
        how = "the password, with any user name" if self._scheme == "Basic" else "`Authorization: Bearer TOKEN`"
        return refusal(401, f"Send the server's token as {how}. It is in {self._where}.", self._scheme)

    async def _is_own(self, client: Address, server: Address) -> bool:
        # By identity: a connection keeps one address object, while an equal address may by now be another user's.
        if any(client is known for known in self._own):
            return True
        if own := await anyio.to_thread.run_sync(is_own, client, server):
            self._own.append(client)
        return own


class PageGuard(Guard):
    """The guard of `funes serve`. The page's own files and the health check hold nothing of the memory."""

    def is_private(self, scope: Scope) -> bool:
        return bool(scope["path"].startswith(("/api/", "/mcp")))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                is_static = scope["path"].startswith(f"/{STATIC}/") and message["status"] == 200
                caching = "no-store" if self.is_private(scope) else _FOR_GOOD if is_static else "no-cache"
                MutableHeaders(scope=message).update(HEADERS | {"Cache-Control": caching})
            await send(message)

        await super().__call__(scope, receive, send_with_headers)


def _given_token(headers: Headers) -> bytes:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.encode("latin-1") if scheme.lower() == "bearer" else b""
