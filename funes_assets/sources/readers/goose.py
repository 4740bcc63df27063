"""Goose: a SQLite store, and beside it the JSONL files that versions before 1.10 wrote."""

import re
import sqlite3
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from funes_assets.sources import blocks as make
from funes_assets.sources.cleaning import Cleaner, notices, prompt_less, reply, spoken, trimmer
from funes_assets.sources.fields import Json, as_objects, as_text, decode, dig, digest, unpacked
from funes_assets.sources.files import application_folders, existing, file_sources
from funes_assets.sources.jsonl import Lines, first_records
from funes_assets.sources.model import Block, Reader, Reading, Source, Turn
from funes_assets.sources.session import Repeats, Session, counted, each_turn
from funes_assets.sources.sqlite import (
    check_store,
    columns,
    has_columns,
    one_row,
    rows,
    session_sources,
    snapshot,
    without_migrated,
)
from funes_assets.sources.times import parse_time
from recall_service.agent_homes import variable, xdg_data

_NTH_OF_THE_DAY = re.compile(r"\d{8}_\d{1,5}")
_UNTITLED = ("CLI Session", "New Chat", "New session", "ACP Session")
_without_context = trimmer("info-msg", "turn-context")
_unless_error = notices({"API error": r"Ran into this error: "})


def places() -> list[Path]:
    if root := variable("GOOSE_PATH_ROOT"):
        return [root / "data/sessions"]
    others = (folder / tail for folder in application_folders("Block/goose") for tail in ("data/sessions", "sessions"))
    return [xdg_data() / "goose/sessions", *existing(others)]


def _sessions(database: sqlite3.Connection) -> Iterable[tuple[object, ...]]:
    """A session is named after its first turns have been written, so its name is among the marks."""
    found = database.execute("SELECT session_id, count(*), max(id) FROM messages GROUP BY 1").fetchall()
    names = dict(database.execute("SELECT id, name FROM sessions")) if "name" in columns(database, "sessions") else {}
    return [(*marks, digest(names.get(marks[0]))) for marks in found]


def discover(place: Path) -> list[Source]:
    if place.suffix == ".jsonl":
        return file_sources("goose", place)
    older = file_sources("goose", place, "*.jsonl") if place.is_dir() else []
    return [*session_sources("goose", place, _sessions, "sessions.db"), *older]


def _is_record(record: Json) -> bool:
    return "working_dir" in record or {"role", "created", "content"} <= record.keys()


def recognises(path: Path) -> bool:
    if path.suffix == ".jsonl":
        return any("created" in record and _is_record(record) for record in first_records(path))
    return has_columns(path, "messages", "session_id", "content_json")


def read(source: Source, reading: Reading) -> Iterator[Turn]:
    if source.path.suffix == ".jsonl":
        about = next((record for record in first_records(source.path) if "working_dir" in record), {})
        messages = (record for record in Lines(source.path, reading, _is_record) if "working_dir" not in record)
        yield from _turns(_session(source.path.stem, source.path, about, reading), messages, reading)
    elif source.part:
        yield from _stored(source, reading)
    else:
        yield from check_store(source, reading, _sessions)


def _stored(source: Source, reading: Reading) -> Iterator[Turn]:
    with snapshot(source.path) as database:
        about = _about(database, source.part)
        session = _session(source.part, source.path, about, reading)
        original, copies = _copied(database, source.part, session)
        if parent := as_text(about.get("parent_session_id")) or original:
            session.parent_session_id = _session_id(parent, _about(database, parent))
        found = rows(database, "SELECT * FROM messages WHERE session_id = ? ORDER BY id", source.part)
        yield from _turns(session, counted(found, reading), reading, copies)


def _about(database: sqlite3.Connection, name: str) -> Json:
    return one_row(database, "SELECT * FROM sessions WHERE id = ?", name)


def _session_id(name: str, about: Json) -> str:
    """Every machine has a first session of the day, so that name alone would merge them."""
    started = parse_time(about.get("created_at"))
    return f"{name}-{started:%H%M%S}" if started and _NTH_OF_THE_DAY.fullmatch(name) else name


def _session(name: str, path: Path, about: Json, reading: Reading) -> Session:
    session = Session("goose", _session_id(name, about), path, as_text(about.get("working_dir")), reading=reading)
    session.started, session.clean = parse_time(about.get("created_at")), _CLEANER
    session.subagent = about["session_type"] == "sub_agent" if "session_type" in about else None
    if (title := about.get("name") or about.get("description")) not in _UNTITLED:
        session.title(title)
    return session


def _copied(database: sqlite3.Connection, name: str, session: Session) -> tuple[str, set[int]]:
    """A fork copies messages with their times, so it begins before it was made. Gives its original and the copies."""
    first = one_row(database, "SELECT created_timestamp FROM messages WHERE session_id = ? ORDER BY id", name)
    began = parse_time(first.get("created_timestamp"))
    if not (began and session.started and began < session.started):
        return "", set()
    openings = "SELECT session_id FROM messages WHERE id IN (SELECT min(id) FROM messages GROUP BY session_id)"
    query = f"""
        SELECT theirs.session_id, ours.id FROM messages ours
        JOIN messages theirs USING (created_timestamp, role, content_json)
        JOIN sessions original ON original.id = theirs.session_id JOIN sessions fork ON fork.id = ours.session_id
        WHERE fork.id = ? AND original.created_at < fork.created_at
            AND theirs.session_id IN ({openings} AND created_timestamp = ?)
        ORDER BY ours.id DESC, original.created_at
    """
    twins = database.execute(query, [name, first["created_timestamp"]]).fetchall()
    return twins[0][0] if twins else "", {row for _, row in twins}


def _turns(session: Session, messages: Iterable[Json], reading: Reading, copies: Container[int] = ()) -> Iterator[Turn]:
    repeats = Repeats()

    def turn(message: Json) -> Turn | None:
        time, role = message.get("created_timestamp", message.get("created")), message["role"]
        # Saving a conversation deletes its rows and inserts them again, so a row's id says nothing.
        turn_id = repeats.number(f"{session.session_id}:{role}:{time}")
        content = decode(message["content_json"]) if "content_json" in message else message["content"]
        blocks = [_block(part) for part in make.parts_of(content)]
        if message.get("id") in copies:
            return session.drop(turn_id, "copy")
        if dig(unpacked(message.get("metadata_json", message.get("metadata"))), "userVisible") is False:
            blocks = [block if block.labels else make.gap("injected context") for block in blocks]
        return session.turn(turn_id, time, "user" if role == "user" else "assistant", blocks)

    return each_turn(messages, turn, reading)


def _block(part: Json) -> Block:
    if part.get("type") in ("toolRequest", "frontendToolRequest"):
        call = dig(part, "toolCall", "value")
        return make.tool_call(dig(call, "name"), dig(call, "arguments"), part.get("id"))
    if part.get("type") == "toolResponse":
        value = dig(part, "toolResult", "value")
        pieces = as_objects(dig(value, "content") or value)
        # A tool may give its output twice: once for the model and once for the screen.
        for_model = [piece for piece in pieces if dig(piece, "annotations", "audience") != ["user"]] or pieces
        output = [dig(piece, "resource", "text") or piece for piece in for_model]
        failed = dig(part, "toolResult", "status") == "error" or dig(value, "isError") is True
        return make.tool_result(output or dig(part, "toolResult", "error"), part.get("id"), failed=failed)
    if dig(part, "data", "actionType") == "elicitationResponse":
        return spoken(make.readable(part["data"].get("user_data") or part["data"].get("userData")))
    if part.get("type") == "text" and dig(part, "annotations", "audience") == ["assistant"]:
        return make.gap("injected context")
    return make.anthropic_block(part)


def _reply(text: str) -> list[Block]:
    return reply(text) if (block := _unless_error(text)).text else [block]


_CLEANER = Cleaner(prompt_less(_without_context), reply=_reply)
READER = Reader("goose", 2, places, discover, read, recognises, without_migrated)
