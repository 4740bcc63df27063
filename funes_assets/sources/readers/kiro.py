"""Kiro CLI: an appended log for each session, and the SQLite store that it took over from Amazon Q."""

import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from funes_assets.sources import blocks as make
from funes_assets.sources.fields import Json, as_object, as_objects, as_text, decode, dig
from funes_assets.sources.files import existing, side_document, sources_at
from funes_assets.sources.jsonl import Lines, first_records
from funes_assets.sources.model import Block, Reader, Reading, Source, Turn
from funes_assets.sources.session import Session, counted, each_turn, note_unknown
from funes_assets.sources.sqlite import check_store, has_columns, one_row, session_sources, snapshot, without_migrated
from funes_assets.sources.times import parse_time
from recall_service.agent_homes import variable, xdg_data

BOOKKEEPING = ("Compaction", "Clear", "ResetTo", "CancelledPrompt")
_ROLES = {"Prompt": "user", "AssistantMessage": "assistant", "ToolResults": "assistant"}
_STOCK_PROMPTS = ("I deny this tool request. Ask a follow up", "The user interrupted the tool execution.")


def places() -> list[Path]:
    folders = [xdg_data(), Path.home() / "Library/Application Support"]
    stores = existing(folder / "kiro-cli/data.sqlite3" for folder in folders)
    return [(variable("KIRO_HOME") or Path.home() / ".kiro") / "sessions/cli", *stores]


def _conversations(database: sqlite3.Connection) -> Iterable[tuple[object, ...]]:
    return database.execute("SELECT conversation_id, count(*), max(updated_at) FROM conversations_v2 GROUP BY 1")


def discover(place: Path) -> Iterable[Source]:
    if place.suffix == ".sqlite3":
        return session_sources("kiro", place, _conversations)
    return sources_at("kiro", place, "*.jsonl")


def _is_record(record: Json) -> bool:
    return {"version", "kind", "data"} <= record.keys()


def recognises(path: Path) -> bool:
    if path.suffix == ".sqlite3":
        return has_columns(path, "conversations_v2", "conversation_id", "value")
    return any(_is_record(record) and record["kind"] == "Prompt" for record in first_records(path))


def read(source: Source, reading: Reading) -> Iterator[Turn]:
    if source.path.suffix != ".sqlite3":
        return _log(source.path, reading)
    return _stored(source, reading) if source.part else check_store(source, reading, _conversations)


def _log(path: Path, reading: Reading) -> Iterator[Turn]:
    lines, about = Lines(path, reading, _is_record, resume=True), as_object(side_document(path.with_suffix(".json")))
    session = Session("kiro", path.stem, path, as_text(about.get("cwd")), state=lines.state, reading=reading)
    session.started = parse_time(about.get("created_at"))

    def turn(record: Json) -> Turn | None:
        if not (role := _ROLES.get(record["kind"])):
            if record["kind"] not in BOOKKEEPING:
                note_unknown(reading, record["kind"])
            return None
        message = record["data"]
        blocks = [_block(part["kind"], part.get("data")) for part in as_objects(message["content"])]
        return session.turn(f"{path.stem}:{message['message_id']}", dig(message, "meta", "timestamp"), role, blocks)

    return each_turn(lines, turn, reading)


def _block(kind: str, data: object) -> Block:
    match kind, data:
        case "text" | "thinking", _:
            return Block("text" if kind == "text" else "thinking", as_text(dig(data, "text") or data))
        case "toolUse", dict(call):
            return make.tool_call(call.get("name"), call.get("input"), call.get("toolUseId"))
        case "toolResult", dict(result):
            output = [part.get("data") for part in as_objects(result.get("content")) if part.get("kind") != "image"]
            return _result(output, result.get("toolUseId"), result.get("status"))
    return make.gap()


def _result(output: list[object], call_id: object, status: object) -> Block:
    exits = [as_text(dig(part, "exit_status")).rpartition(" ")[2] for part in output]
    failed = as_text(status).lower() == "error" or any(code not in ("", "0") for code in exits)
    return make.tool_result(output, call_id, failed=failed)


def _stored(source: Source, reading: Reading) -> Iterator[Turn]:
    with snapshot(source.path) as database:
        query = "SELECT * FROM conversations_v2 WHERE conversation_id = ? ORDER BY updated_at DESC"
        row = one_row(database, query, source.part)
    session = Session("kiro", source.part, source.path, as_text(row.get("key")), reading=reading)
    session.started = parse_time(row.get("created_at"))

    def turn(half: tuple[Json, str]) -> Turn | None:
        exchange, role = half
        [reply], [sent] = exchange["assistant"].values(), exchange["user"]["content"].values()
        time = dig(exchange, "user", "timestamp") or dig(exchange, "request_metadata", "request_start_timestamp_ms")
        turn_id = f"{source.part}:{reply.get('message_id') or time}:{role}"
        if role == "assistant":
            calls = [
                make.tool_call(c.get("name"), c.get("args"), c.get("id")) for c in as_objects(reply.get("tool_uses"))
            ]
            return session.turn(turn_id, time, role, [Block("text", as_text(reply.get("content"))), *calls])
        results = [
            _result([v for part in result["content"] for v in part.values()], result["tool_use_id"], result["status"])
            for result in as_objects(sent.get("tool_use_results"))
        ]
        prompt = as_text(sent.get("prompt"))
        said = make.gap("client notice") if prompt.startswith(_STOCK_PROMPTS) else Block("text", prompt)
        return session.turn(turn_id, time, role, [*results, said])

    history = next(each_turn([row], _history, reading), [])
    halves = ((exchange, role) for exchange in counted(history, reading) for role in ("user", "assistant"))
    return each_turn(halves, turn, reading)


def _history(row: Json) -> list[Json]:
    return list(decode(row["value"])["history"])


READER = Reader("kiro", 1, places, discover, read, recognises, without_migrated)
