"""From a hook's payload to what the hook prints."""

import threading
from collections.abc import Callable, Iterator, Set
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

from recall_service.agents.reminders.due import Due, mark_file, read_payload
from recall_service.agents.reminders.failures import after_failure
from recall_service.agents.reminders.openings import after_compaction, at_start
from recall_service.agents.reminders.payloads import Moment, read_moment, write_reply
from recall_service.agents.reminders.prompts import with_prompt
from recall_service.agents.reminders.said import Reminder, Said
from recall_service.errors import BadInput, NotFound
from recall_service.search.recall import Recaller
from recall_service.settings import Settings
from recall_service.store.projects import NO_PROJECT
from recall_service.store.reminder_counts import count_reminder
from recall_service.sync.freshness import refresh_in_background
from recall_service.work.here import locate

Source = Callable[[Set[int]], Reminder | None]
"""Given the keys of what has been said."""
_deriving = threading.BoundedSemaphore(8)


class _Crowded(Exception):
    pass


class HookCall(NamedTuple):
    agent: str
    event: str
    payload: bytes
    folder: Path
    deadline: float


def answer_hook(settings: Settings, recaller: Recaller, call: HookCall) -> tuple[bytes, Callable[[], None]]:
    """The reply, which is mostly empty, and what to do once the hook has it."""
    fields = read_payload(call.payload)
    moment = read_moment(call.agent, call.event, fields, call.folder)
    files = {due: mark_file(settings.home, moment.session, due) for due in get_args(Due) if not moment.subagent}
    marks = {due: file for due, file in files.items() if file.exists()}
    said = Said(settings.memory_dir, moment.session + moment.subagent)
    reminders = []
    for kind, source in _sources(recaller, moment, {moment.due, *marks}):
        try:
            if (reminder := source(said.keys())) and said.claim(reminder.keys, call.deadline):
                reminders.append(reminder)
        except (NotFound, BadInput, _Crowded):  # A session that was compacted in its first turn is not indexed yet.
            marks.pop(kind, None)

    def delivered() -> None:
        for mark in marks.values():
            mark.unlink(missing_ok=True)
        for reminder in reminders:
            said.record(reminder.keys)
            count_reminder(settings, moment.agent, reminder.sessions)
        if moment.due or marks:  # On a read-only host whose agent never recalls, nothing else would pull.
            refresh_in_background(settings)

    if not reminders:
        return b"", delivered
    text = "\n".join(reminder.text for reminder in reminders)
    notice = f"funes recalled {', and '.join(reminder.about for reminder in reminders)}."
    return write_reply(call.agent, call.event, fields, text, notice), delivered


def _sources(recaller: Recaller, moment: Moment, due: Set[Due | None]) -> Iterator[tuple[str, Source]]:
    memory = recaller.memory
    if "compaction" in due and moment.session:
        yield "compaction", _from_derived(after_compaction, memory, moment.session)
    if "start" not in due and not moment.prompt and not moment.error:
        return
    here = locate(memory, moment.folder)
    if "start" in due:
        yield "start", _from_derived(at_start, memory, here, moment.session)
    if moment.prompt and here.project != NO_PROJECT:
        yield "prompt", partial(with_prompt, recaller, here.project, moment.session, moment.prompt)
    if moment.error and here.project != NO_PROJECT:
        yield "failure", _from_derived(after_failure, memory, here.project, moment.session, moment.error)


def _from_derived(source: Callable[..., Reminder | None], *arguments: object) -> Source:
    """After an upgrade the derived tables can take minutes, and hooks that gave up would fill the service's threads."""

    def unless_crowded(said: Set[int]) -> Reminder | None:
        if not _deriving.acquire(blocking=False):
            raise _Crowded
        try:
            return source(*arguments, said)
        finally:
            _deriving.release()

    return unless_crowded
