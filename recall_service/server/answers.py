"""The servers' answers, as replies for the API and as text for agents. This is where the heavy imports are."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from recall_service.browse.journal import Scope, active_days
from recall_service.browse.reads import READS
from recall_service.browse.replies import checked
from recall_service.reports.fleet import Backlog, Fleet, fleet_overview, read_backlog
from recall_service.reports.status import Status, memory_status
from recall_service.reports.status_text import render_status
from recall_service.search.asker import HERE, callers_project
from recall_service.search.caller import Caller
from recall_service.search.render import render_recall
from recall_service.search.request import RecallRequest, Reply
from recall_service.server.callers import WEB_PAGE
from recall_service.server.page.labels import filter_labels
from recall_service.server.requests import warm_recaller
from recall_service.settings import Settings
from recall_service.store.calls import count_call
from recall_service.store.filters import Filters
from recall_service.store.memory import Memory
from recall_service.store.reminder_counts import count_opened
from recall_service.sync.freshness import refresh_in_background, staleness
from recall_service.sync.open import open_memory
from recall_service.text import quote, unquoted
from recall_service.work.blame import BlameRequest, blame, render_blame
from recall_service.work.fix import FixRequest, fix, render_fixes
from recall_service.work.handoff import HandoffRequest, render_handoff, write_handoff

Arguments = Mapping[str, object]
_FILTERS = {*Filters.__struct_fields__, "type"}
_RECALL_SPELLINGS = {"q": "query", "half_life": "half_life_days"}
_Renderer = Callable[[Any, str | None], str]
_WORK: dict[str, _Renderer] = {"handoff": render_handoff, "blame": render_blame, "fix": render_fixes}
"""As recall does, these start a pull that is due, and say when other machines' work may be missing."""
_RENDERERS = {name: read.render for name, read in READS.items()} | _WORK


class Answers:
    def __init__(self, settings: Settings, name: str | None, caller: Caller) -> None:
        self.settings, self.name, self._caller = settings, name, caller
        self.folder = Path(caller.folder) if caller.folder else None
        self._recaller = warm_recaller(settings, name)

    @property
    def memory(self) -> Memory:
        return open_memory(self.settings, self.name)

    def warm_up(self) -> None:
        self._recaller.warm_up()
        if (chunks := self.memory.chunks()) is not None:  # Reminders filter, and those indexes load on first use.
            self._recaller.pool(chunks, "warm up", Filters(project="none", block_type="text").where(), 1, [])

    def table_versions(self) -> list[int]:
        memory = self.memory
        tables = [memory.chunks(), memory.vectors(model) if (model := memory.state.model) else None]
        return [table.version for table in tables if table is not None]

    def recall(self, arguments: Arguments, agent: str | None) -> Reply:
        filters = checked(Filters, {name: value for name, value in arguments.items() if name in _FILTERS})
        rest = {_RECALL_SPELLINGS.get(name, name): value for name, value in arguments.items() if name not in _FILTERS}
        reply = self._recaller.recall(checked(RecallRequest, rest | {"filters": filters, "caller": self._caller}))
        count_call(self.settings, agent)
        return reply

    def recall_text(self, arguments: Arguments, agent: str | None) -> str:
        reply = self.recall(arguments, agent)
        return render_recall(reply, brief=bool(arguments.get("brief")), full=bool(arguments.get("neighbors")))

    def read(self, name: str, arguments: Arguments, agent: str | None) -> object:
        if name in _WORK:
            refresh_in_background(self.settings, self.name)
        reply = self._read(name, arguments)
        if name in ("get", "sketch", "handoff") and agent != WEB_PAGE:
            count_opened(self.settings, reply.session_id, agent)
        return reply

    def _read(self, name: str, arguments: Arguments) -> Any:
        if arguments.get("project") == HERE:
            arguments = {**arguments, "project": callers_project(self._caller, self.settings.memory_dir)}
        if name == "handoff":
            return write_handoff(self.memory, checked(HandoffRequest, arguments), self.folder)
        if name == "blame":
            return blame(self.memory, checked(BlameRequest, arguments), self.folder)
        if name == "fix":
            return fix(self._recaller, checked(FixRequest, arguments), self._caller)
        return READS[name].answer(self.memory, arguments)

    def read_text(self, name: str, arguments: Arguments, agent: str | None) -> str:
        # A server reads one memory, so the calls that it suggests name none.
        text = _RENDERERS[name](self.read(name, arguments, agent), None)
        stale = name in _WORK and staleness(self.settings, self.name)
        return quote(f"{stale}\n{unquoted(text)}") if stale else text

    def status(self) -> Status:
        return memory_status(self.settings, self.name)

    def status_text(self) -> str:
        return quote(render_status(self.status()))  # It names hosts and errors that others wrote.

    def calendar(self, arguments: Arguments) -> dict[str, int]:
        return active_days(self.memory, checked(Scope, arguments))

    def labels(self) -> dict[str, list[str]]:
        return filter_labels(self.memory)

    def fleet(self, arguments: Arguments) -> Fleet | Backlog:
        return (read_backlog if arguments.get("part") == "backlog" else fleet_overview)(self.settings, self.name)

    def page(self, arguments: Arguments) -> object:
        from recall_service.server.page.endpoints import answer_page  # Agents need no Markdown parser.

        return answer_page(self.settings, self.memory, arguments)
