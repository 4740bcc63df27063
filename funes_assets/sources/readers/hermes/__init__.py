"""Hermes: a SQLite store for each profile, in which compaction inserts the messages that it keeps a second time."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from funes_assets.sources import blocks as make
from funes_assets.sources.fields import Json, as_objects, as_text, decode, digest, unpacked
from funes_assets.sources.files import existing, local_application_data
from funes_assets.sources.model import Reader, Reading, Source, Turn
from funes_assets.sources.readers.hermes.compaction import Row, copies, without_summary
from funes_assets.sources.readers.hermes.messages import CLEANER
from funes_assets.sources.session import MALFORMED, Session, counted, each_turn, note_unknown
from funes_assets.sources.sqlite import check_store, columns, has_columns, one_row, rows, session_sources, snapshot
from funes_assets.sources.times import parse_time
from recall_service.agent_homes import hermes_root, variable

ROLES = ("user", "assistant", "tool")
BOOKKEEPING = ("system", "developer", "session_meta")
_COLUMNS = frozenset(
    {"id", "role", "content", "tool_call_id", "tool_calls", "tool_name", "timestamp", "message_uid"}
    | {"reasoning", "reasoning_content", "codex_message_items", "_compressed_summary", "display_kind"}
)
_INJECTED_KINDS = (
    *("async_delegation_complete", "process_complete", "internal_notification", "auto_continue", "content_refused"),
    *("model_switch", "personality_switch"),
)
_MULTIMODAL = "\0json:"


def places() -> list[Path]:
    windows = existing([local_application_data() / "hermes"])
    roots = [hermes_root(), *([] if variable("HERMES_HOME") else windows)]
    return [store for root in roots for store in (root / "state.db", *sorted(root.glob("profiles/*/state.db")))]


def _sessions(database: sqlite3.Connection) -> Iterable[tuple[object, ...]]:
    active = "sum(active)" if "active" in columns(database, "messages") else "0"
    titles = (
        dict(database.execute("SELECT id, title FROM sessions")) if "title" in columns(database, "sessions") else {}
    )
    signs = f"count(*), max(id), {active}, total(length(content))"
    query = f"SELECT session_id, {signs} FROM messages GROUP BY 1 ORDER BY min(id)"
    return [(*row, digest(titles.get(row[0]))) for row in database.execute(query)]


def read(source: Source, reading: Reading) -> Iterator[Turn]:
    return _session(source, reading) if source.part else check_store(source, reading, _sessions)


def _session(source: Source, reading: Reading) -> Iterator[Turn]:
    with snapshot(source.path) as database:
        about = one_row(database, "SELECT * FROM sessions WHERE id = ?", source.part)
        session = Session("hermes", source.part, source.path, as_text(about.get("cwd")), reading=reading, clean=CLEANER)
        session.branch, session.subagent = as_text(about.get("git_branch")), about.get("source") == "subagent"
        session.title(about.get("title"))
        session.parent_session_id = as_text(about.get("parent_session_id"))
        session.started = parse_time(about.get("started_at"))
        earlier = [row for name in _continued(database, about) for row in _outline(database, name)]
        own = list(_outline(database, source.part))
        copied = copies(earlier + own)
        # Rows that once had no uid keep the ids they were stored under, should an upgrade give them one.
        last_unnamed = max([reading.cursor.get("unnamed", 0), *(row.id for row in takewhile(lambda r: not r.uid, own))])
        # A key holds a hash of the text, so a row that is edited by hand keeps the one that it had.
        before: dict[str, str] = reading.cursor.get("keys", {})
        first_keys: dict[str, str] = {}

        def key(row: Row) -> str:
            slot = f"{row.id} {row.time}"
            return (row.id > last_unnamed and row.uid) or first_keys.setdefault(slot, before.get(slot, row.key))

        keys = {row.id: key(row) for row in own if row.id not in copied}

        def turn(row: Json) -> Turn | None:
            if row["role"] not in ROLES:
                if row["role"] not in BOOKKEEPING:
                    note_unknown(reading, row["role"])
                return None
            blocks = make.openai_blocks(_message(row)[0])
            if row["id"] not in keys:
                return None
            if row["role"] == "user" and row.get("display_kind") in _INJECTED_KINDS:
                return session.drop(keys[row["id"]], "client notice")
            # The first row of a message wins, in whichever session it is: a later copy may be a stub.
            return session.turn(keys[row["id"]], row.get("timestamp"), row["role"], blocks, -row["id"])

        yield from each_turn(counted(_rows(database, source.part), reading), turn, reading)
    reading.cursor = {"unnamed": last_unnamed, "keys": first_keys}


def _rows(database: sqlite3.Connection, session_id: str) -> Iterator[Json]:
    wanted = ", ".join(sorted(_COLUMNS & columns(database, "messages")))
    return rows(database, f"SELECT {wanted} FROM messages WHERE session_id = ? ORDER BY id", session_id)


def _continued(database: sqlite3.Connection, about: Json) -> list[str]:
    """The sessions that this one goes on from, oldest first. A subagent has a parent too, but starts afresh."""
    chain: list[str] = []
    while (parent := as_text(about.get("parent_session_id"))) and parent not in chain:
        if about.get("source") == "subagent":
            break
        chain.append(parent)
        about = one_row(database, "SELECT * FROM sessions WHERE id = ?", parent)
    return chain[::-1]


def _outline(database: sqlite3.Connection, session_id: str) -> Iterator[Row]:
    for row in _rows(database, session_id):
        if row["role"] not in ROLES:
            continue
        try:
            message, is_summary = _message(row)
            # Copies of tool results may be stubs, and of tool calls, cut short.
            calls = [call.get("id") for call in as_objects(unpacked(row.get("tool_calls")))]
            text = "" if row.get("tool_call_id") else make.content_text(message["content"])
            said = digest(row["role"], text, row.get("tool_call_id"), calls if all(calls) else row["tool_calls"])
        except MALFORMED:
            continue  # Counted when its turn is built.
        is_bare_summary = is_summary and not text and not calls
        time, uid = str(row.get("timestamp")), as_text(row.get("message_uid"))
        key = f"{time}:{digest(said, row['content'], row.get('tool_calls'))[:8]}"
        yield Row(row["id"], uid, time, key, "" if is_bare_summary else said, is_summary)


def _message(row: Json) -> tuple[Json, bool]:
    """A row as a chat-completions message, and whether it held a compaction summary, which is taken out."""
    content = row["content"].decode(errors="replace") if isinstance(row["content"], bytes) else row["content"]
    if as_text(content).startswith(_MULTIMODAL):
        content = make.content_text(decode(content.removeprefix(_MULTIMODAL)))
    if not content:
        items = as_objects(unpacked(row.get("codex_message_items")))
        content = make.content_text([item.get("content") for item in items])
    real = None if row["role"] == "tool" else without_summary(str(content), bool(row.get("_compressed_summary")))
    return row | {"content": content if real is None else real}, real is not None


READER = Reader(
    "hermes",
    2,
    places,
    lambda place: session_sources("hermes", place, _sessions, "state.db"),
    read,
    lambda path: has_columns(path, "messages", "session_id", "role", "content", "tool_calls"),
)
