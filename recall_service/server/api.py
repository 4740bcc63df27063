"""The JSON API under /api/. A reply is what the command of the same name prints with `--json`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from recall_service.errors import BadInput, FunesError, NotFound
from recall_service.server.backend import Backend
from recall_service.server.callers import caller_of
from recall_service.server.guard import refusal
from recall_service.text import inert_json

if TYPE_CHECKING:
    from recall_service.server.answers import Answers

Endpoint = Callable[["Answers", Request], object]


def _read(name: str) -> Endpoint:
    return lambda answers, request: answers.read(name, request.query_params, caller_of(request.headers))


ENDPOINTS: dict[str, Endpoint] = {
    "recall": lambda answers, request: answers.recall(request.query_params, caller_of(request.headers)),
    **{name: _read(name) for name in ("get", "sessions", "sketch", "scan", "journal", "handoff", "blame", "fix")},
    "status": lambda answers, _: answers.status(),
    "calendar": lambda answers, request: answers.calendar(request.query_params),
    "labels": lambda answers, _: answers.labels(),
    "fleet": lambda answers, request: answers.fleet(request.query_params),
    "page": lambda answers, request: answers.page(request.query_params),
}


def api_route(backend: Backend) -> Route:
    async def answer(request: Request) -> Response:
        if (endpoint := ENDPOINTS.get(request.path_params["name"])) is None:
            return refusal(404, f"The API has {', '.join(ENDPOINTS)}.")
        try:
            body = await backend.run(lambda answers: msgspec.json.encode(endpoint(answers, request), enc_hook=str))
        except FunesError as error:
            status = 400 if isinstance(error, BadInput) else 404 if isinstance(error, NotFound) else 503
            return refusal(status, str(error))
        return Response(inert_json(body), media_type="application/json")

    return Route("/api/{name:path}", answer)
