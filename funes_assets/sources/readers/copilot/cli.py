"""Copilot CLI: an appended log of events for each session, with those of its subagents among them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from funes_assets.sources import blocks as make
from funes_assets.sources.cleaning import Cleaner, prompt_less, refusal, spoken, trimmer
from funes_assets.sources.fields import Json, as_object, as_objects, as_text, dig, digest
from funes_assets.sources.files import head
from funes_assets.sources.jsonl import Lines, first_records
from funes_assets.sources.model import Block, Reading, Source, Turn
from funes_assets.sources.session import Session, each_turn, note_unknown, timed_id
from funes_assets.sources.times import parse_time

BOOKKEEPING = (
    *("session.", "hook.", "subagent.", "system.", "permission.", "skill.", "model.", "external_tool.", "abort"),
    *("assistant.turn_", "assistant.usage", "assistant.intent", "assistant.message_", "assistant.reasoning"),
    *("tool.execution_", "tool_search.", "user_input.", "exit_plan_mode.", "elicitation.", "factory.", "mcp"),
)
_CONTEXT_EVENTS = ("session.start", "session.resume", "session.context_changed")
_MACHINE_SOURCES = ("skill", "agent-", "system", "schedule", "hook", "autopilot")
_REFUSED = re.compile(r"The user rejected this tool call\. User feedback: (.*)", re.DOTALL)
_PLAN_REFUSED = re.compile(r".{0,200}?[Ff]eedback:\s*(.*)", re.DOTALL)
_ANSWERED = ("User responded: ", "User selected: ")
_EXIT_CODE = re.compile(r"(?:exited|completed) with exit code (-?\d+)>\s*\Z")
_NAME_LINE = re.compile(rb"^name:.*(?:\n .*)*", re.MULTILINE)
_without_context = trimmer("system_notification", "system_reminder", "reminder", "current_datetime")


def is_record(record: Json) -> bool:
    return {"type", "data", "timestamp"} <= record.keys()


def recognises(path: Path) -> bool:
    return any(is_record(r) and r["type"] in ("session.start", "user.message") for r in first_records(path))


def read(source: Source, reading: Reading) -> Iterator[Turn]:
    lines, path = Lines(source.path, reading, is_record, resume=True), source.path
    name = path.parent.name if path.stem == "events" else path.stem
    main = Session("copilot", name, path, state=lines.state, subagent=False, reading=reading, clean=_CLEANER)

    def turn(event: Json) -> Turn | None:
        kind, time, data = event["type"], event.get("timestamp"), as_object(event.get("data"))
        if kind in _CONTEXT_EVENTS:
            lines.pin("start" if kind == "session.start" else "context")
            _settle(main, event)
        elif kind == "session.title_changed":
            main.title(data.get("title"))
        session = _speaker(main, event)
        if not (blocks := _blocks(kind, data, session, reading)):
            return None
        role, by_place = "user" if kind == "user.message" else "assistant", f"{main.session_id}:{lines.position}"
        if event.get("id"):
            return session.turn(f"{main.session_id}:{event['id']}", time, role, blocks)
        by_time = timed_id(main.state, main.session_id, time)
        return session.turn(by_time or by_place, time, role, blocks, former=by_time and by_place)

    _settle(main, lines.pinned("start"))
    _settle(main, lines.pinned("context"))
    yield from each_turn(lines, turn, reading)
    if path.stem == "events":
        main.title(_name(path.with_name("workspace.yaml")))


def _settle(session: Session, event: Json) -> None:
    data = as_object(event.get("data"))
    context = as_object(data.get("context")) or data
    session.session_id = as_text(data.get("sessionId")) or session.session_id
    session.started = session.started or parse_time(event.get("timestamp"))
    if parent := as_text(data.get("detachedFromSpawningParentSessionId")):
        session.parent_session_id, session.subagent = parent, True
    if cwd := as_text(context.get("cwd")):
        host, repository = as_text(context.get("repositoryHost")) or "github.com", as_text(context.get("repository"))
        session.cwd, session.git_remote = cwd, repository and f"https://{host}/{repository}"
        session.branch = as_text(context.get("branch"))


def _speaker(main: Session, event: Json) -> Session:
    """The session whose event it is. A subagent is known by the call that started it."""
    agent = as_text(event.get("agentId"))
    if agent and event["type"] == "subagent.started":
        main.state.setdefault("started_by", {})[agent] = as_text(dig(event, "data", "toolCallId"))
    call = as_text(dig(event, "data", "parentToolCallId")) or dig(main.state, "started_by", agent) or agent
    if not call:
        return main
    name = f"agent-{digest(main.session_id, call)}"
    state = main.state.setdefault("subagents", {}).setdefault(name, {})
    return replace(
        main, session_id=name, state=state, parent_session_id=main.session_id, parent_turn_id=call, subagent=True
    )


def _blocks(kind: str, data: Json, session: Session, reading: Reading) -> list[Block]:
    match kind:
        case "user.message":
            origin, text = as_text(data.get("source")), as_text(data["content"])
            is_task = session.subagent and origin.startswith("agent-")
            is_machines = origin.startswith(_MACHINE_SOURCES) and not is_task
            if is_machines or data.get("isAutopilotContinuation") or text.startswith("<skill-context"):
                return [make.gap("injected context")]
            return [Block("text", text)]
        case "assistant.message":
            requests = as_objects(data.get("toolRequests"))
            return [
                Block("thinking", as_text(data.get("reasoningText"))),
                Block("text", as_text(data.get("content"))),
                *(make.tool_call(call.get("name"), call.get("arguments"), call.get("toolCallId")) for call in requests),
            ]
        case "tool.user_requested":
            command = dig(data, "arguments", "command") or data.get("arguments")
            return [make.tool_call(make.USER_SHELL, command, data.get("toolCallId"))]
        case "tool.execution_complete":
            return [_result(data)]
    if not kind.startswith(BOOKKEEPING):
        note_unknown(reading, kind)
    return []


def _result(done: Json) -> Block:
    output = dig(done, "result", "content") or dig(done, "result", "text_result_for_llm")
    if as_text(output).startswith("Output too large"):
        output = max(output, as_text(dig(done, "result", "detailedContent")), key=len)
    error = dig(done, "error", "message") or done.get("error")
    # A command that ran to its end counts as a success, whatever its exit code.
    code = _EXIT_CODE.search(as_text(output)[-80:])
    failed = done.get("success") is False or bool(error) or bool(code and code[1] != "0")
    return make.tool_result([output or as_text(done.get("result")), error], done.get("toolCallId"), failed=failed)


def _persons_words(result: Block) -> list[Block]:
    if result.tool_name == "ask_user" and result.text.startswith(_ANSWERED):
        return [spoken(result.text.partition(": ")[2])]
    return refusal(result, _PLAN_REFUSED if result.tool_name == "exit_plan_mode" else _REFUSED) or [result]


def _name(workspace: Path) -> object:
    with suppress(OSError):
        if line := _NAME_LINE.search(head(workspace)):
            from ruamel.yaml import YAML
            from ruamel.yaml.error import YAMLError

            with suppress(YAMLError, ValueError, RecursionError):
                return dig(YAML(typ="safe").load(line[0]), "name")
    return None


_CLEANER = Cleaner(prompt_less(_without_context), _persons_words)
