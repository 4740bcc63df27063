"""Listing sessions, latest first, each with its title."""

from collections.abc import Mapping
from typing import Any

import msgspec
import pyarrow.compute as pc

from recall_service.browse.catalog import among_sessions, read_catalog
from recall_service.browse.project_names import project_hint
from recall_service.browse.replies import (
    EMPTY,
    REPLY_CHARS,
    Budget,
    Call,
    Limit,
    Position,
    Quoted,
    continuing,
    count_fitting,
)
from recall_service.browse.titles import UNTITLED, Title, read_titles
from recall_service.store.filters import Filters
from recall_service.store.memory import Memory
from recall_service.text import byline, counted, one_line, quote
from recall_service.times import age, iso

_COPIED = (
    *("session_id", "agent", "project", "host", "branch", "author", "remote", "parent_session_id", "subagent"),
    *("first_seq", "last_seq", "blocks", "prompts"),
)


class SessionsRequest(Filters, frozen=True, kw_only=True):
    """A session is listed if any of its blocks passes the filters."""

    subagents: bool = False
    limit: Limit = 20
    offset: Position = 0
    max_chars: Budget = REPLY_CHARS


class Session(msgspec.Struct, frozen=True, kw_only=True):
    session_id: str
    title: str
    agent: str
    project: str
    host: str
    branch: str | None
    author: str | None
    remote: str | None
    """Where it was pulled from."""
    parent_session_id: str | None
    subagent: bool
    started: str
    ended: str
    age: str
    first_seq: int
    last_seq: int
    blocks: int
    prompts: int
    opening: str


class SessionList(Quoted, frozen=True, kw_only=True):
    sessions: list[Session]
    total: int
    offset: int
    subagents_hidden: int
    memory_is_empty: bool
    hint: str | None
    next: Call | None


def list_sessions(memory: Memory, request: SessionsRequest) -> SessionList:
    catalog = read_catalog(memory)
    matching = among_sessions(memory, catalog.sessions, request)
    listed = matching if request.subagents else matching.filter(pc.invert(matching["subagent"]))
    rows = listed.slice(min(request.offset, len(listed)), request.limit).to_pylist()
    titles = read_titles(memory, [row["session_id"] for row in rows])
    sessions = [as_session(row, titles) for row in rows]
    sessions = sessions[: count_fitting((len(_entry(session)) for session in sessions), request.max_chars)]
    end = request.offset + len(sessions)
    return SessionList(
        sessions=sessions,
        total=len(listed),
        offset=request.offset,
        subagents_hidden=len(matching) - len(listed),
        memory_is_empty=not len(catalog.activity),
        hint=None if len(matching) else project_hint(memory, request.project),
        next=continuing("sessions", request, offset=end) if end < len(listed) else None,
    )


def as_session(row: Mapping[str, Any], titles: Mapping[str, Title]) -> Session:
    """From a row of the catalog."""
    return Session(
        **{name: row[name] for name in _COPIED},
        started=iso(row["first_ms"]),
        ended=iso(row["last_ms"]),
        age=age(row["last_ms"]),
        **titles.get(row["session_id"], UNTITLED)._asdict(),
    )


def render_sessions(reply: SessionList, memory: str | None = None) -> str:
    if reply.memory_is_empty:
        return EMPTY
    if reply.sessions:
        title = f"Sessions {reply.offset + 1:,} to {reply.offset + len(reply.sessions):,} of {reply.total:,}."
    else:
        title = f"The list ends at {reply.total:,}." if reply.total else "No session passes these filters."
    if reply.hint:
        title += f" {reply.hint}"
    if reply.subagents_hidden:
        title += f" Not listed: {counted(reply.subagents_hidden, 'subagent session')} (--subagents)."
    parts = [title, *map(_entry, reply.sessions)]
    if reply.next:
        left = reply.total - reply.offset - len(reply.sessions)
        parts.append(f"Left out: {counted(left, 'older session')}.\n{reply.next.line(memory)}")
    return quote("\n\n".join(parts))


def _entry(session: Session) -> str:
    branch = f" ({session.branch})" if session.branch else ""
    about = one_line(f"{session.agent} {session.project}{branch} on {session.host}{byline(session.author)}", 400)
    parent = f" from {one_line(session.parent_session_id)}" if session.parent_session_id else ""
    parent = f", a subagent{parent}" if session.subagent else parent and f",{parent}"
    size = f"{counted(session.prompts, 'prompt')}, turns {session.first_seq} to {session.last_seq}{parent}"
    return (
        f"[{session.ended}] {about} ({session.age})\n"
        f"  {one_line(session.session_id, 1000)}  {size}\n"
        f"  {session.title or '(no prompt)'}"
    )
