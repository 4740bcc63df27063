"""Kimi Code: a folder for each session, with an appended log for its main agent and one for each subagent."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from funes_assets.sources import blocks as make
from funes_assets.sources.cleaning import Cleaner, prompt_less, refusal, spoken, trimmer
from funes_assets.sources.fields import Json, as_object, as_text, dig, digest, unpacked
from funes_assets.sources.files import side_document, smallest_first, sources_at
from funes_assets.sources.jsonl import Lines, first_records
from funes_assets.sources.model import Block, Reader, Reading, Source, Turn
from funes_assets.sources.outputs import restore
from funes_assets.sources.sequences import Fragment, joined
from funes_assets.sources.session import Repeats, Session, note_unknown
from funes_assets.sources.times import parse_time
from recall_service.agent_homes import variable

_REFUSED = re.compile(
    r'(?:Tool "[^"]*" was not run because the user rejected the approval request\. Reason:'
    r"|User rejected the plan\. Feedback:)"
    r"\s*(.*?)(?: Do not re-attempt the exact same call.*| Try a different approach —.*)?\Z",
    re.DOTALL,
)
_SAVED = re.compile(r"Tool output exceeded \d+ characters;.*\n(?:\w+: .*\n){1,6}?output_path: .*[/\\](.*)")
_without_reminders = trimmer("system-reminder", "system")


def places() -> list[Path]:
    return [(variable("KIMI_CODE_HOME") or Path.home() / ".kimi-code") / "sessions"]


def _is_record(record: Json) -> bool:
    return "type" in record and bool(record.keys() & {"time", "protocol_version", "event"})


def recognises(path: Path) -> bool:
    opening = first_records(path) if path.name == "wire.jsonl" else []
    return any("created_at" in record and "protocol_version" in record for record in opening)


def read(source: Source, reading: Reading) -> Iterator[Turn]:
    session, repeats = _session(source.path, reading), Repeats()
    agent = source.path.absolute().parent
    # A fork copies the log, and so shares its ids. They must not change should a session in between be deleted.
    scope = reading.cursor.setdefault("scope", digest(_first_ancestor(agent.parent.parent), agent.name))

    def fragment(record: Json) -> Fragment | None:
        time, event = record.get("time"), as_object(record.get("event"))
        turn_id, call_id = f"{scope}:{time}", event.get("toolCallId")
        match event.get("type") or record["type"]:
            case "context.append_message":
                role, block = _message(record["message"], bool(session.subagent))
                return Fragment(
                    None, repeats.number(f"{turn_id}:{role}"), time, role, block, 0, _work(record["message"])
                )
            case "content.part":
                text = as_text(event["part"].get("think") or event["part"].get("text"))
                block = Block("thinking" if event["part"]["type"] == "think" else "text", text)
                return Fragment(
                    (event.get("stepUuid"), block.block_type), repeats.number(turn_id), time, "assistant", block
                )
            case "tool.call":
                block = make.tool_call(event.get("name"), event.get("args"), call_id)
                return Fragment(None, f"{turn_id}:{call_id}", time, "assistant", block)
            case "tool.result":
                block = make.tool_result(
                    event["result"]["output"], call_id, failed=bool(event["result"].get("isError"))
                )
                revision = restore([block], _SAVED, agent / "tool-results")
                return Fragment(None, f"{turn_id}:{call_id}:result", time, "assistant", block, revision)
            case kind if "." not in kind and kind not in ("metadata", "forked"):
                note_unknown(reading, kind)
        return None

    return joined(Lines(source.path, reading, _is_record), fragment, session, reading)


def _first_ancestor(folder: Path) -> str:
    names, name = [], folder.name
    while name and name not in names:
        names.append(name)
        name = as_text(dig(side_document(folder.parent / name / "state.json"), "forkedFrom"))
    return names[-1] if names else ""


def _session(log: Path, reading: Reading) -> Session:
    agent, folder = log.parent.name, log.absolute().parent.parent.parent
    about = as_object(side_document(folder / "state.json"))
    session = Session("kimi", folder.name, log, as_text(about.get("cwd") or about.get("workDir")), reading=reading)
    session.started, session.clean = parse_time(about.get("createdAt")), _CLEANER
    session.subagent, session.parent_session_id = agent != "main", as_text(about.get("forkedFrom"))
    if session.subagent:
        session.session_id, session.parent_session_id = f"agent-{digest(folder.name, agent)}", folder.name
    elif about.get("isCustomTitle") or about.get("titleKind") in ("generated", "custom"):
        session.title(about.get("title"))
    return session


def _message(message: Json, is_subagent: bool) -> tuple[str, Block]:
    """Whatever is put before the model has the user's role. Its origin says who wrote it."""
    origin, role = as_object(message.get("origin")), message["role"]
    text = "\n".join(filter(None, (as_text(part.get("text")) for part in make.parts_of(message.get("content")))))
    if role == "tool":
        return "assistant", make.tool_result(text, message.get("toolCallId"), failed=bool(message.get("isError")))
    match origin.get("kind", "user"):
        case "user" if role in ("user", "assistant"):
            return role, Block("text", text)
        case "system_trigger" if is_subagent and origin.get("name") == "subagent":
            return "user", Block("text", text)
        case "skill_activation" | "plugin_command" if origin.get("trigger") == "user-slash":
            typed = (origin.get(key) for key in ("skillName", "skillArgs", "commandName", "commandArgs"))
            return "user", Block("text", "/" + " ".join(filter(None, typed)))
        case "shell_command":
            command, *outputs = (html.unescape(make.between(text, f"bash-{n}")) for n in ("input", "stdout", "stderr"))
            call, result = make.user_command(command.strip(), outputs, int(bool(origin.get("isError"))))
            return "user", call if command else result
    return "user", make.gap("injected context")


def _work(message: Json) -> list[Block]:
    """A session that was taken over from the older CLI has whole replies, with their thinking and calls."""
    thinking = "".join(as_text(part.get("think")) for part in make.parts_of(message.get("content")))
    return make.openai_blocks({"reasoning": thinking, "tool_calls": message.get("toolCalls")})


def _result(result: Block) -> list[Block]:
    if result.tool_name == "AskUserQuestion" and (answers := as_object(dig(unpacked(result.text), "answers"))):
        return [spoken("\n".join(map(as_text, answers.values())))]
    return refusal(result, _REFUSED) or [replace(result, text=_without_reminders(result.text) or result.text)]


_CLEANER = Cleaner(prompt_less(_without_reminders), _result)
READER = Reader(
    "kimi",
    1,
    places,
    lambda place: sources_at("kimi", place, "*/*/agents/*/wire.jsonl"),
    read,
    recognises,
    smallest_first,
)
