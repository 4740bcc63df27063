"""Where a session stands, in its own words, for whoever takes it up next."""

import sqlite3
from bisect import bisect_right
from pathlib import Path
from typing import Annotated

import msgspec

from recall_service.browse.catalog import resolve_session
from recall_service.browse.notes import latest_checkpoint
from recall_service.browse.replies import EMPTY, REPLY_CHARS, Call, Name, Quoted, SessionId, day_of
from recall_service.errors import NotFound
from recall_service.store.authors import author_of
from recall_service.store.derived.queries import IN_PROJECT, WITH_SUBAGENTS
from recall_service.store.derived.standing import Quote, Standing
from recall_service.store.derived.update import derived_tables
from recall_service.store.memory import Memory
from recall_service.text import byline, one_line, quote
from recall_service.times import age, iso
from recall_service.work.here import current_branch, locate
from recall_service.work.scope import not_found

HANDOFF_CHARS = 3000
MAX_LISTED = 60
MIN_QUOTE_CHARS = 30
TWO_ENDS_CHARS = 500


class HandoffRequest(msgspec.Struct, frozen=True, kw_only=True):
    session_id: SessionId | None = None
    project: Name | None = None
    branch: Name | None = None
    """These two choose the session where none is named. By default they are the folder's."""
    max_chars: Annotated[int, msgspec.Meta(ge=1000, le=REPLY_CHARS)] = HANDOFF_CHARS


class Item(msgspec.Struct, frozen=True):
    seq: int | None
    """None for the work of a subagent, whose turns are its own."""
    text: str


class Items(msgspec.Struct, frozen=True):
    shown: list[Item]
    total: int


class Command(msgspec.Struct, frozen=True):
    seq: int
    text: str
    failed: bool | None


class Checkpoint(msgspec.Struct, frozen=True):
    note_id: str
    ts: str
    text: str
    author: str | None


class Handoff(Quoted, frozen=True, kw_only=True):
    session_id: str
    title: str
    agent: str
    project: str
    branch: str | None
    host: str
    author: str | None
    ts: str
    age: str
    last_seq: int
    goal: Quote | None
    requests: list[Quote]
    answer: Quote | None
    afterwards: list[Quote]
    corrections: list[Quote]
    todos: Items
    files: Items
    commits: Items
    last_command: Command | None
    checkpoint: Checkpoint | None


def write_handoff(memory: Memory, request: HandoffRequest, folder: Path | None = None) -> Handoff:
    """Its text, as `render_handoff` writes it, fits `max_chars`."""
    session_id = resolve_session(memory, request.session_id) if request.session_id else None
    with derived_tables(memory) as tables:
        whole = _whole(memory, tables, session_id or _latest_here(memory, tables, request, folder))
    # Every part grows in step until the page is full, so what one does not need goes to the others.
    sizes = range(0, request.max_chars, 4)
    fitting = bisect_right(sizes, request.max_chars, key=lambda size: len(render_handoff(_cut(whole, size))))
    return _cut(whole, sizes[max(fitting - 1, 0)])


def latest_session(tables: sqlite3.Connection, project: str | None, branch: str | None, but: str = "") -> str | None:
    """Some agents record no branch, so their sessions count as on any. `but` is a session to pass over."""
    query = f"""SELECT session_id FROM sessions WHERE {IN_PROJECT} AND NOT subagent AND title != ''
        AND session_id != :but AND (:branch IS NULL OR branch IS NULL OR branch = :branch)
        ORDER BY last_ms DESC LIMIT 1"""
    found = tables.execute(query, {"project": project, "branch": branch, "but": but}).fetchone()
    return str(found[0]) if found else None


def render_handoff(reply: Handoff, memory: str | None = None) -> str:
    where = one_line(reply.project, 60) + (f" ({one_line(reply.branch, 60)})" if reply.branch else "")
    about = f"{one_line(reply.agent, 20)}, {where}, on {one_line(reply.host, 40)}{byline(reply.author)}, {reply.age}"
    lines = [f"Handoff of session {one_line(reply.session_id, 80)}: {about}"]
    if not reply.goal or reply.title.rstrip("…") not in reply.goal.text:
        lines.append(reply.title)
    said = [
        *(("Goal", part) for part in [reply.goal] if part),
        *(("Correction", part) for part in reply.corrections),
        *(("Request", part) for part in reply.requests),
        *(("Last full answer", part) for part in [reply.answer] if part),
        *(("Agent", part) for part in reply.afterwards),
    ]
    lines += [f"[{part.seq}] {label}: {part.text}" for label, part in sorted(said, key=lambda pair: pair[1].seq)]
    for label, items in (("Open todos", reply.todos), ("Files changed", reply.files), ("Commits", reply.commits)):
        if items.total:
            shown = [item.text + (" [subagent]" if item.seq is None else f" [{item.seq}]") for item in items.shown]
            left = items.total - len(shown)
            lines.append(f"{label}: {'; '.join(shown + [f'{left} more' if shown else str(left)] * bool(left))}")
    if command := reply.last_command:
        outcome = {True: "failed", False: "passed", None: "no result"}[command.failed]
        lines.append(f"[{command.seq}] Last command ({outcome}): {command.text}")
    if note := reply.checkpoint:
        lines.append(f"Checkpoint {note.note_id}{byline(note.author)}, {day_of(note.ts)}: {note.text}")
    reading = Call("get", {"session_id": one_line(reply.session_id, 80), "last": 20})
    return quote("\n".join([*filter(None, lines), reading.line(memory)]))


def _latest_here(memory: Memory, tables: sqlite3.Connection, request: HandoffRequest, folder: Path | None) -> str:
    here = locate(memory, folder) if folder and not request.project else None
    project, branch = (
        (here.project, request.branch or current_branch(here)) if here else (request.project, request.branch)
    )
    # A branch that was just made has no session yet, and continues the work on another.
    found = latest_session(tables, project, branch) or (not request.branch and latest_session(tables, project, None))
    if found:
        return found
    if not memory.count():
        raise NotFound(EMPTY)
    where = f" of {project[:80]!r}" if project else ""
    where += f" on branch {request.branch[:80]!r}" if request.branch else ""
    missing = f"There is no session{where}. Name one, or another project: `funes sessions` lists them."
    raise not_found(memory, request.project, missing)


def _whole(memory: Memory, tables: sqlite3.Connection, session_id: str) -> Handoff:
    def rows(query: str) -> list[sqlite3.Row]:
        return tables.execute(query, {"id": session_id}).fetchall()

    def items(query: str) -> Items:
        found = rows(query)
        return Items(
            [Item(seq if by == session_id else None, text) for by, seq, text, *_ in found[:MAX_LISTED]], len(found)
        )

    if not (found := rows("SELECT * FROM sessions JOIN standings USING (session_id) WHERE session_id = :id")):
        raise NotFound(f"{session_id[:80]!r} has no turns to hand off. `funes sessions` lists the sessions.")
    session, standing = found[0], msgspec.json.decode(found[0]["standing"], type=Standing)
    commands = rows("SELECT seq, text, failed FROM commands WHERE session_id = :id ORDER BY rowid DESC LIMIT 1")
    note = latest_checkpoint(memory, session["project"])
    return Handoff(
        **{name: session[name] for name in ("session_id", "title", "agent", "project", "branch", "host", "last_seq")},
        **msgspec.structs.asdict(standing),
        author=author_of(memory, session_id),
        ts=iso(session["last_ms"]),
        age=age(session["last_ms"]),
        todos=items("SELECT session_id, seq, text FROM todos WHERE session_id = :id AND is_open ORDER BY rowid"),
        files=items(
            f"""SELECT session_id, seq, path, max(ts_ms) AS latest FROM edits WHERE {WITH_SUBAGENTS} AND applied
            GROUP BY path ORDER BY path IS absolute, latest DESC, seq DESC"""
        ),
        commits=items(
            f"""SELECT session_id, seq, substr(sha, 1, 10) || ' ' || subject FROM commits WHERE {WITH_SUBAGENTS}
            ORDER BY ts_ms DESC, seq DESC"""
        ),
        last_command=next(
            (Command(seq, text, None if failed is None else bool(failed)) for seq, text, failed in commands), None
        ),
        checkpoint=Checkpoint(note.note_id, note.ts, note.text.strip(), note.author) if note else None,
    )


def _cut(whole: Handoff, size: int) -> Handoff:
    """`size` is the room for an earlier request. The other parts get multiples of it."""

    def quoted(parts: list[Quote], share: float) -> list[Quote]:
        return [
            Quote(part.seq, _shortened(part.text, share * size)) for part in parts if share * size >= MIN_QUOTE_CHARS
        ]

    def listed(items: Items, share: float) -> Items:
        shown, room = [], share * size
        for item in items.shown:
            item = Item(item.seq, one_line(item.text, max(size, 80)))
            if (room := room - len(item.text)) >= 0:
                shown.append(item)
        return Items(shown, items.total)

    command, note = whole.last_command, whole.checkpoint
    return msgspec.structs.replace(
        whole,
        goal=whole.goal and Quote(whole.goal.seq, _shortened(whole.goal.text, size * (2 if whole.requests else 4))),
        requests=quoted(whole.requests[:-1], 1) + quoted(whole.requests[-1:], 4),
        answer=whole.answer and Quote(whole.answer.seq, _shortened(whole.answer.text, 6 * size)),
        afterwards=quoted(whole.afterwards, 1.5),
        corrections=quoted(whole.corrections, 0.8),
        todos=listed(whole.todos, 2.5),
        files=listed(whole.files, 1.5),
        commits=listed(whole.commits, 1.2),
        last_command=command and Command(command.seq, _shortened(command.text, size), command.failed),
        checkpoint=note and msgspec.structs.replace(note, text=_shortened(note.text, 3 * size)),
    )


def _shortened(text: str, room: float) -> str:
    """Given room, a long text keeps its end too, which is where the question or the next step is."""
    limit = max(int(room), MIN_QUOTE_CHARS)
    if len(text) <= limit:
        return text
    tail = limit // 4 if limit >= TWO_ENDS_CHARS else 0
    return f"{text[: limit - tail].rstrip()} … {text[len(text) - tail :].partition(' ')[2]}".rstrip()
