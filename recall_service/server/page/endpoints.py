"""The page's replies by name."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from recall_service.browse.replies import checked
from recall_service.browse.scan import ScanRequest, scan_latest
from recall_service.errors import NotFound
from recall_service.reports.projects import list_projects
from recall_service.server.page import notes, project, reader, search, session
from recall_service.server.page.version import VersionRequest, read_version
from recall_service.settings import Settings
from recall_service.store.memory import Memory

_READS: dict[str, tuple[type[Any], Callable[[Memory, Any], object]]] = {
    "session": (session.SessionRequest, session.describe_session),
    "work": (session.SessionRequest, session.session_work),
    "resume": (session.SessionRequest, session.resume_command),
    "rows": (reader.RowsRequest, reader.read_rows),
    "exact": (ScanRequest, scan_latest),
    "headings": (search.HeadingsRequest, search.read_headings),
    "excerpts": (search.ExcerptsRequest, search.draw_excerpts),
    "remedy": (search.RemedyRequest, search.remedy_for),
    "notes": (notes.NotesRequest, notes.shown_notes),
    "projects": (msgspec.Struct, lambda memory, _: list_projects(memory)),
    "project": (project.ProjectRequest, project.describe_project),
}


def answer_page(settings: Settings, memory: Memory, query: Mapping[str, object]) -> object:
    """`part` names the reply, and the rest of the query is its arguments."""
    arguments = dict(query)
    name = str(arguments.pop("part", ""))
    if name == "version":
        return read_version(settings, memory, checked(VersionRequest, arguments))
    if name not in _READS:
        raise NotFound("The page asked for something that this server lacks. Reload it.")
    request, read = _READS[name]
    return read(memory, checked(request, arguments))
