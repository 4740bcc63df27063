"""Answering one MCP message: in the service, in a client that works alone, or in a process of its own for a write."""

import functools
import marshal
import sys
from pathlib import Path
from typing import Any

from pipelines.cli.resident.client import working_folder
from pipelines.cli.resident.reviews import BEING_MASKED, REVIEWS
from pipelines.cli.resident.saving import note_saver
from recall_service.caller import caller_environ
from recall_service.errors import describe
from recall_service.search.caller import Caller, caller_over_mcp
from recall_service.server.backend import Backend
from recall_service.server.messages import Message, Outcome, answer_message, refuse_message
from recall_service.settings import Settings, load_settings
from recall_service.startup import keep_pandas_from_lance

# The list of tools has yet to be written out, and loading would hold that up.
WARM_UP_AFTER_S = 0.25


def answer(message: Message, payload: dict[str, Any], settings: Settings, folder: Path) -> Outcome:
    """`payload` holds the options of `funes mcp`, when it started, and the line that opened its session."""
    if message.method == "tools/call" and REVIEWS.is_pending(settings, wait=True):
        return refuse_message(message, BEING_MASKED)
    meta = given if isinstance(given := message.parameter("_meta"), dict) else {}
    caller = Caller(agent=payload["agent"], folder=str(folder))
    if message.parameter("name") == "recall":
        caller = caller_over_mcp(payload["agent"], caller_environ(), meta, str(folder), payload["started_ms"])
    backend = Backend(settings, payload["memory"], caller)
    return answer_message(message, payload["opening"], backend, note_saver(settings, payload["memory"]))


def answer_alone(payload: dict[str, Any]) -> Outcome:
    message = Message.of(payload["line"])
    try:
        settings = load_settings()
        outcome = answer(message, payload, settings, Path(working_folder()))
    except Exception as error:  # noqa: BLE001
        return refuse_message(message, describe(error))
    if message.method == "tools/list" and (payload["memory"] or settings.memory_dir.exists()):
        _warm_up(Backend(settings, payload["memory"]))
    return outcome


@functools.cache
def _warm_up(backend: Backend) -> None:
    backend.warm_up(WARM_UP_AFTER_S)


if __name__ == "__main__":
    keep_pandas_from_lance()
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    replies.write(marshal.dumps(dict(answer_alone(marshal.loads(sys.stdin.buffer.read())))))
    replies.flush()
