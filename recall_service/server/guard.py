"""Who may talk to the HTTP server, and the headers on every reply."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_QUERY_STRING_BYTES = 60_000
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


def refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


class Guard:
    """With no token the server is on loopback, and the danger is a web site that the person's browser has open."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # The page's own files and the health check hold nothing of the memory.
        private = scope["path"].startswith(("/api/", "/mcp"))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS | {"Cache-Control": "no-store" if private else "no-cache"})
            await send(message)

        return await (self._refuse(scope, private) or self._app)(scope, receive, send_with_headers)

    def _refuse(self, scope: Scope, private: bool) -> Response | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._token and not _LOOPBACK_HOST.fullmatch(host):
            return refusal(421, "This server answers only as localhost. To use another name, set FUNES_SERVE_TOKEN.")
        foreign = origin is not None and origin.partition("://")[2].lower() != host.lower()
        if foreign or (private and headers.get("sec-fetch-site") in ("cross-site", "same-site")):
            return refusal(403, "Requests from other web sites are refused.")
        if len(scope["query_string"]) > MAX_QUERY_STRING_BYTES:
            return refusal(414, f"A query string is limited to {MAX_QUERY_STRING_BYTES:,} bytes.")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._token and private:
            matches = secrets.compare_digest(given.encode("latin-1"), self._token.encode())
            if scheme.lower() != "bearer" or not matches:
                return refusal(401, "Send the server's token as `Authorization: Bearer TOKEN`.")
        return None
