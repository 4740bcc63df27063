"""A project's page: its most-changed files, the errors that keep coming back, and its pinned notes."""

import msgspec

from recall_service.browse.notes import pinned_notes
from recall_service.browse.project_names import resolve_project
from recall_service.browse.replies import Name, Quoted
from recall_service.server.page.notes import ShownNote, shown_note
from recall_service.store.derived.update import derived_tables
from recall_service.store.memory import Memory
from recall_service.times import iso

SHOWN_FILES = 10
SHOWN_ERRORS = 6
SHOWN_NOTES = 20
# A subagent's work counts with the session that started it.
_SESSIONS = "count(DISTINCT iif(subagent, coalesce(parent_session_id, session_id), session_id))"
_FILES = f"""SELECT path, {_SESSIONS} AS sessions, count(*) AS edits FROM sessions CROSS JOIN edits USING (session_id)
    WHERE sessions.project = :project AND edits.project = :project AND applied AND path IS NOT absolute
    GROUP BY path ORDER BY sessions DESC, edits DESC, path LIMIT {SHOWN_FILES}"""
# Beside a lone max(), SQLite takes the other columns from the row that has it.
_ERRORS = f"""SELECT lines, session_id, seq, max(ts_ms) AS ts_ms, count(*) AS times, {_SESSIONS} AS sessions,
    sum(outcome = 'fixed') AS fixed FROM sessions CROSS JOIN failures USING (session_id)
    WHERE sessions.project = :project AND failures.project = :project AND is_the_projects
    GROUP BY words HAVING times > 1 ORDER BY sessions DESC, times DESC, ts_ms DESC LIMIT {SHOWN_ERRORS}"""


class ProjectRequest(msgspec.Struct, frozen=True, kw_only=True):
    project: Name


class ChangedFile(msgspec.Struct, frozen=True):
    path: str
    sessions: int
    edits: int


class RecurringError(msgspec.Struct, frozen=True, kw_only=True):
    """As it was last met."""

    lines: str
    session_id: str
    seq: int
    ts: str
    times: int
    sessions: int
    fixed: bool


class Project(Quoted, frozen=True, kw_only=True):
    project: str
    files: list[ChangedFile]
    errors: list[RecurringError]
    pinned: list[ShownNote]


def describe_project(memory: Memory, request: ProjectRequest) -> Project:
    project = resolve_project(memory, request.project)
    with derived_tables(memory) as tables:
        files = [ChangedFile(*row) for row in tables.execute(_FILES, {"project": project})]
        errors = [
            RecurringError(
                **{name: row[name] for name in ("lines", "session_id", "seq", "times", "sessions")},
                ts=iso(row["ts_ms"]),
                fixed=bool(row["fixed"]),
            )
            for row in tables.execute(_ERRORS, {"project": project})
        ]
    pinned = [shown_note(note) for note in pinned_notes(memory, project)[:SHOWN_NOTES]]
    return Project(project=project, files=files, errors=errors, pinned=pinned)
