"""Which sessions changed a file, wrote a line, or made a commit or a pull request, and why."""

import re
import sqlite3
from array import array
from pathlib import Path
from typing import Annotated

import msgspec

from recall_service.browse.replies import (
    EMPTY,
    REPLY_CHARS,
    Budget,
    Call,
    Limit,
    Name,
    Position,
    Quoted,
    continuing,
    count_fitting,
    get_call,
)
from recall_service.errors import BadInput, NotFound
from recall_service.store.derived.edits import bare_line, line_hashes
from recall_service.store.derived.queries import IN_PROJECT
from recall_service.store.derived.update import derived_tables
from recall_service.store.memory import Memory
from recall_service.text import counted, one_line, quote
from recall_service.times import age, iso
from recall_service.work.files import TELLING_LINE_CHARS, File, among, find_files, writer_of
from recall_service.work.here import Here, locate, read_commit
from recall_service.work.scope import not_found

MAX_FILE_BYTES = 20_000_000
SHOWN_COMMITS = 8
_LINE = re.compile(r"(.+?):([0-9]{1,9})(?::[0-9]+)?")
_EDIT = "session_id, seq, max(ts_ms) AS ts_ms, project, path, request_seq, request, reason, count(*) AS edits"
_NO_EDIT = "session_id, seq, max(ts_ms) AS ts_ms, project, NULL AS path, request_seq, request, 0 AS edits"
_LATEST_FIRST = "GROUP BY session_id ORDER BY ts_ms DESC, session_id"


class BlameRequest(msgspec.Struct, frozen=True, kw_only=True):
    path: Name | None = None
    """With `:LINE` after it for one line of the working tree."""
    commit: Name | None = None
    pr: Annotated[int, msgspec.Meta(ge=1, le=10**9)] | None = None
    project: Name | None = None
    limit: Limit = 50
    offset: Position = 0
    max_chars: Budget = REPLY_CHARS


class Blamed(msgspec.Struct, frozen=True, kw_only=True):
    """A session, with the latest of its edits, commits or pull requests that were asked about."""

    session_id: str
    agent: str
    ts: str
    title: str
    request: str
    commits: list[str]
    reason: str
    project: str
    host: str
    branch: str | None
    parent_session_id: str | None
    age: str
    path: str | None
    edits: int
    get: Call


class Blame(Quoted, frozen=True, kw_only=True):
    sessions: list[Blamed]
    total: int
    remarks: list[str]
    next: Call | None


class _Found(msgspec.Struct):
    rows: list[sqlite3.Row]
    commits: dict[str, list[str]] = {}
    """By session."""
    remarks: list[str] = []


def blame(memory: Memory, request: BlameRequest, folder: Path | None = None) -> Blame:
    """`folder` is where paths start from. Without one, no file is read."""
    if sum(given is not None for given in (request.path, request.commit, request.pr)) != 1:
        raise BadInput("Give one of a path, a commit or a pull request's number.")
    if not memory.count():
        raise NotFound(EMPTY)
    here = locate(memory, folder) if folder else None
    with derived_tables(memory) as tables:
        try:
            search = _by_path if request.path else _by_commit if request.commit else _by_pull_request
            found = search(tables, request, here)
        except NotFound as error:
            raise not_found(memory, request.project, str(error)) from None
        page = found.rows[request.offset : request.offset + request.limit]
        sessions = [_blamed(tables, row, found.commits.get(row["session_id"], [])) for row in page]
    sessions = sessions[: count_fitting((len(_entry(session, None)) for session in sessions), request.max_chars)]
    end = request.offset + len(sessions)
    following = continuing("blame", request, offset=end) if end < len(found.rows) else None
    return Blame(sessions=sessions, total=len(found.rows), remarks=found.remarks, next=following)


def render_blame(reply: Blame, memory: str | None = None) -> str:
    parts = [*reply.remarks, *(_entry(session, memory) for session in reply.sessions)]
    if reply.next:
        parts.append(f"There are {counted(reply.total, 'session')} in all.\n{reply.next.line(memory)}")
    return quote("\n\n".join(parts) or f"The list ends at {reply.total:,}.")


def _by_path(tables: sqlite3.Connection, request: BlameRequest, here: Here | None) -> _Found:
    path, number = request.path or "", None
    if (line := _LINE.fullmatch(path)) and not (here and here.has_file(path)):
        path, number = line[1], int(line[2])
    lines = [] if number is None else _working_lines(here, path, number)
    if not (files := find_files(tables, path, request.project, here)):
        raise NotFound(f"No session edited {path[:200]!r}. `funes recall --file` finds where it was read or spoken of.")
    predicate, values = among(files)
    if number is not None:
        if (rowid := writer_of(tables, files, lines, number)) is None:
            return _Found([], remarks=[f"No recorded edit wrote line {number}. Leave it out for the file's sessions."])
        predicate, values = f"rowid = {rowid}", []
    rows = tables.execute(f"SELECT {_EDIT} FROM edits WHERE {predicate} {_LATEST_FIRST}", values).fetchall()
    found = _Found(rows)
    made = f"SELECT session_id, sha FROM edits WHERE {predicate} AND sha NOT NULL GROUP BY 1, 2 ORDER BY max(seq) DESC"
    for session_id, sha in tables.execute(made, values):
        found.commits.setdefault(session_id, []).append(sha)
    return found


def _working_lines(here: Here | None, path: str, number: int) -> list[str]:
    if not here or not here.has_file(path) or (file := here.folder / path).stat().st_size > MAX_FILE_BYTES:
        raise BadInput(
            f"A line is looked up in the working tree, and {path[:200]!r} cannot be read here. Leave it out."
        )
    lines = file.read_text(encoding="utf-8-sig", errors="replace").removesuffix("\n").split("\n")
    if not 1 <= number <= len(lines):
        raise BadInput(f"{path[:200]!r} has {counted(len(lines), 'line')}.")
    return lines


def _by_commit(tables: sqlite3.Connection, request: BlameRequest, here: Here | None) -> _Found:
    if not re.fullmatch(r"[0-9a-f]{4,64}", sha := (request.commit or "").lower()):
        raise BadInput("Give a commit's hash, or at least its first four characters.")
    # Git prints a hash in short, so either may be the start of the other.
    same = f"sha >= :start AND sha < :start || 'g' AND (instr(sha, :sha) = 1 OR instr(:sha, sha) = 1) AND {IN_PROJECT}"
    values = {"sha": sha, "start": sha[:7], "project": request.project}
    query = f"SELECT {_NO_EDIT}, sha, subject AS reason FROM commits WHERE {same} {_LATEST_FIRST}"
    if rows := tables.execute(query, values).fetchall():
        return _Found(rows, {row["session_id"]: [row["sha"]] for row in rows})
    if here and (commit := read_commit(here, sha)):
        written = []
        for path, lines in commit.added.items():
            wanted = set(line_hashes([line for line in lines if len(bare_line(line)) >= TELLING_LINE_CHARS]))
            predicate, named = among([File(here.project, path)])
            edits = tables.execute(
                f"SELECT rowid, added FROM edits WHERE {predicate} AND ts_ms <= ?", [*named, commit.ts_ms]
            )
            written += [str(rowid) for rowid, added in edits if _mostly_in(set(array("I", added)), wanted)]
        query = f"SELECT {_EDIT} FROM edits WHERE rowid IN ({', '.join(written)}) {_LATEST_FIRST}"
        if rows := tables.execute(query).fetchall():
            remark = "No session shows this commit being made. These wrote the lines that it adds."
            return _Found(rows, {row["session_id"]: [commit.sha] for row in rows}, [remark])
    raise NotFound(f"No session made commit {sha}. In its checkout, one made by hand is traced by its lines.")


def _mostly_in(written: set[int], committed: set[int]) -> bool:
    """One common line, such as an import, makes no edit a part of a commit."""
    return 3 * len(written & committed) >= max(min(len(written), len(committed)), 1)


def _by_pull_request(tables: sqlite3.Connection, request: BlameRequest, here: Here | None) -> _Found:
    query = f"SELECT {_NO_EDIT}, coalesce(url, '') AS reason FROM pull_requests WHERE number = :number AND {IN_PROJECT}"
    values = {"number": request.pr, "project": request.project}
    rows = tables.execute(f"{query} {_LATEST_FIRST}", values).fetchall()
    if here and here.top and not request.project:  # Every project has a number 12.
        rows = [row for row in rows if here.project == row["project"] or f"/{here.project}/" in row["reason"]]
    if not rows:
        raise NotFound(
            f"No session opened or changed pull request {request.pr}. For another project's, pass --project."
        )
    on_its_branch = """FROM commits WHERE project = :project AND branch NOT IN ('main', 'master', 'develop', 'dev')
        AND branch IN (SELECT branch FROM pull_requests WHERE number = :number AND project = :project)"""
    found = _Found(rows)
    for project in {row["project"] for row in rows}:
        values["project"], known = project, {row["session_id"] for row in found.rows}
        others = tables.execute(f"SELECT {_NO_EDIT}, subject AS reason {on_its_branch} {_LATEST_FIRST}", values)
        found.rows += [row for row in others if row["session_id"] not in known]
        for session_id, sha in tables.execute(f"SELECT session_id, sha {on_its_branch} ORDER BY seq DESC", values):
            found.commits.setdefault(session_id, []).append(sha)
    found.rows.sort(key=lambda row: -row["ts_ms"])
    return found


def _blamed(tables: sqlite3.Connection, row: sqlite3.Row, commits: list[str]) -> Blamed:
    session = tables.execute("SELECT * FROM sessions WHERE session_id = ?", (row["session_id"],)).fetchone()
    if not commits and session["subagent"] and row["edits"]:  # Its parent commits for it.
        query = "SELECT sha FROM commits WHERE session_id = ? AND ts_ms >= ? ORDER BY ts_ms LIMIT 1"
        commits = [sha for (sha,) in tables.execute(query, (session["parent_session_id"], row["ts_ms"]))]
    return Blamed(
        **{name: session[name] for name in ("session_id", "agent", "title", "host", "branch", "parent_session_id")},
        **{name: row[name] for name in ("request", "reason", "project", "path", "edits")},
        ts=iso(row["ts_ms"]),
        age=age(row["ts_ms"]),
        commits=commits,
        get=get_call(row["session_id"], row["seq"] if row["request_seq"] is None else row["request_seq"], row["seq"]),
    )


def _entry(session: Blamed, memory: str | None) -> str:
    branch = f" ({session.branch})" if session.branch else ""
    about = one_line(f"{session.agent} {session.project}{branch} on {session.host}", 300)
    more = f" and {len(session.commits) - SHOWN_COMMITS} more" * (len(session.commits) > SHOWN_COMMITS)
    parts = {
        "Edited": session.path and f"{one_line(session.path, 300)}, {counted(session.edits, 'time')}",
        "Asked": session.request,
        "Reason" if session.path else "Made": session.reason,
        "Commits": ", ".join(session.commits[:SHOWN_COMMITS]) + more,
    }
    lines = [f"  {label}: {text}" for label, text in parts.items() if text]
    heading = f"[{session.ts[:19]}Z] {about} ({session.age}): {session.title}"
    return "\n".join([heading, *lines, f"  {session.get.line(memory)}"])
