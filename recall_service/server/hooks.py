"""What the resident service answers to the agents' hooks."""

import time

from recall_service.agents.reminders.answer import HookCall, answer_hook
from recall_service.caller import after_reply
from recall_service.server.requests import Request


def remind(request: Request) -> bytes:
    agent, event, payload = request.payload
    call = HookCall(agent, event, payload, request.folder, request.deadline or time.monotonic())
    reply, delivered = answer_hook(request.settings, request.recaller, call)
    after_reply(delivered)
    return reply
