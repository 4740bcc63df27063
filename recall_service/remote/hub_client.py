"""Calling the Hub: time-outs, retries, and its failures in words that say what to do."""

import functools
import random
import time
from collections.abc import Callable
from typing import TypeVar

import httpx2
from huggingface_hub import HfApi, set_client_factory
from huggingface_hub.errors import OfflineModeIsEnabled
from huggingface_hub.utils._http import default_client_factory

from recall_service.errors import Offline, RemoteError, RemoteMissing, TokenRefused
from recall_service.remote.interface import Conflict
from recall_service.settings import Settings

ATTEMPTS = 5
FIRST_WAIT_S = 0.5
Result = TypeVar("Result")


def hub_api(settings: Settings) -> HfApi:
    _limit_requests(settings.hub.timeout_s)
    return HfApi(endpoint=settings.hub.endpoint and settings.hub.endpoint.rstrip("/"))


def call_hub(settings: Settings, remote: str, request: Callable[[], Result]) -> Result:
    """Run a request that is safe to repeat. It is given up after a few tries, or two time-outs' worth of them."""
    deadline = time.monotonic() + 2 * settings.hub.timeout_s
    attempt = 0
    while True:
        try:
            return request()
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, RuntimeError, ValueError, KeyError) as error:
            cause = error.__cause__ if isinstance(error.__cause__, httpx2.HTTPError) else error
            response = getattr(error, "response", None) or getattr(cause, "response", None)
            wait_s = _wait_s(cause, response, attempt)
            attempt += 1
            if wait_s is None or attempt == ATTEMPTS or time.monotonic() + wait_s > deadline:
                raise _explained(remote, cause, response) from None
            time.sleep(wait_s)


@functools.lru_cache(maxsize=1)
def _limit_requests(timeout_s: int) -> None:
    """The client has no time-out of its own, and many of its calls would switch a default one off."""

    def limit(request: httpx2.Request) -> None:
        given = request.extensions["timeout"]
        request.extensions["timeout"] = {stage: seconds or timeout_s for stage, seconds in given.items()}

    def client() -> httpx2.Client:
        made = default_client_factory()
        made.event_hooks["request"].append(limit)
        return made

    set_client_factory(client)


def _wait_s(error: BaseException, response: httpx2.Response | None, attempt: int) -> float | None:
    """How long to wait before trying again, if that could help."""
    backoff_s: float = FIRST_WAIT_S * 2**attempt * random.uniform(0.75, 1.25)
    if response is None:
        cut_off = isinstance(error, httpx2.TransportError) and not isinstance(error, httpx2.ConnectError)
        return backoff_s if cut_off else None
    if response.status_code not in (408, 429) and response.status_code < 500:
        return None
    asked = response.headers.get("Retry-After", "")
    return int(asked) if asked.isdecimal() else backoff_s


def _explained(remote: str, error: BaseException, response: httpx2.Response | None) -> RemoteError:
    if response is None:
        if isinstance(error, httpx2.TransportError | OfflineModeIsEnabled):
            return Offline(f"Cannot reach the Hub for {remote}: this host seems to be offline. Try again later.")
        return RemoteError(f"The Hub client failed on {remote}: {str(error)[:200]}. Check hub.endpoint, or try again.")
    status = response.status_code
    if status == 401:
        return TokenRefused(f"The Hub refused the token for {remote}. Set HF_TOKEN, or run `hf auth login`.")
    if status == 403:
        return TokenRefused(
            f"The Hub refused the token for this use of {remote}. Pushing needs a write token and free storage; "
            "with a read token, use `funes bind --read-only`."
        )
    if status in (409, 412) or response.headers.get("X-Error-Code") in ("EntryNotFound", "RevisionNotFound"):
        return Conflict()
    if status == 404:
        return RemoteMissing(f"{remote} does not exist, or is hidden from this account. Check the name.")
    reason = "is limiting requests" if status == 429 else "failed"
    return RemoteError(f"The Hub {reason} ({status}) on {remote}. Try again in a few minutes.")
