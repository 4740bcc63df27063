"""What each agent's hook sends, and the form in which it takes a reply."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recall_service.agents.reminders.due import Due, due_at, read_payload, session_of, text_at
from recall_service.store.derived.results import read_result
from recall_service.store.derived.shell import command_of, programs
from recall_service.store.derived.signatures import error_lines
from recall_service.text import ASK_MARK, without_quotes

MAX_PROMPT_CHARS = 20_000
OUTPUT_EDGE_CHARS = 15_000
PLUGIN_AGENTS = ("pi", "omp", "amp", "opencode")
_EVENT_NAMES = {
    "open": "SessionStart",
    "brief": "SessionStart",
    "prompt": "UserPromptSubmit",
    "failure": "PostToolUseFailure",
    "result": "PostToolUse",
}
_GEMINI_NAMES = {"prompt": "BeforeAgent", "result": "AfterTool"}
# Editors and clients put their context into the prompt, in tags such as `<ide_selection>` and `<task-notification>`.
_TAG = r"<([a-z]+[-_:][\w:-]+)>"
_CLIENTS_CONTEXT = re.compile(rf"{_TAG}.*?</\1>|\A.*^## My request for Codex:", re.S | re.M)
_CUT_CONTEXT = re.compile(rf"{_TAG}.*", re.S)
# Gemini CLI and Qwen Code report a command's run as labelled lines.
_LABELS = re.compile(
    r"^(?:Output(?: \(.*?\))?: |(?:Command|Directory|Signal|Process Group PGID): .*\n?|[\w ]+: \(none\)$)", re.M
)
_ERRORS = ("error", "error.message", "error_message")
_OUTPUTS = ("tool_response", "tool_response.llmContent", "tool_response.output", "toolResult.textResultForLlm")


@dataclass(frozen=True)
class Moment:
    """When a hook fired, in the same terms for every agent."""

    agent: str
    folder: Path
    session: str = ""
    subagent: str = ""
    """It shares its parent's session id, but not its context."""
    due: Due | None = None
    prompt: str = ""
    error: str = ""


def read_moment(agent: str, event: str, fields: dict[str, Any], hook_folder: Path) -> Moment:
    # Cursor runs a user's hooks in its own folder, and runs Claude Code's too.
    roots = fields.get("workspace_roots")
    folder = text_at({"root": roots[0]} if isinstance(roots, list) and roots else fields, "root", "cwd")
    return Moment(
        agent,
        hook_folder / folder,
        session_of(fields),
        text_at(fields, "agent_id"),
        due_at(event, fields),
        prompt=typed(text_at(fields, "submitted_prompt", "prompt", "extra.user_message")) if event == "prompt" else "",
        error=_error(fields, failed=event == "failure") if event in ("failure", "result") else "",
    )


def typed(prompt: str) -> str:
    """The person's own words. A tag that nothing closes is one of them, as in `vector<size_t>`."""
    if prompt.lstrip().startswith(ASK_MARK):
        return ""
    prompt = without_quotes(prompt)
    words = _CLIENTS_CONTEXT.sub(" ", prompt[:MAX_PROMPT_CHARS])
    return (_CUT_CONTEXT.sub("", words) if len(prompt) > MAX_PROMPT_CHARS else words).strip()


def write_reply(agent: str, event: str, fields: dict[str, Any], text: str, notice: str) -> bytes:
    """`text` is for the model, and `notice` for the person."""
    reply: dict[str, object]
    if (agent, event) == ("copilot", "failure") or (event == "brief" and agent in PLUGIN_AGENTS):
        return f"{text}\n".encode()
    if agent == "copilot" and event == "prompt":
        reply = {"modifiedTransformedPrompt": f"{fields.get('transformedPrompt') or fields.get('prompt')}\n\n{text}"}
    elif agent in ("copilot", "cursor", "hermes"):
        reply = {{"copilot": "additionalContext", "cursor": "additional_context", "hermes": "context"}[agent]: text}
    elif agent in PLUGIN_AGENTS:
        reply = {"context": text, "notice": notice}
    else:
        name = (_EVENT_NAMES | _GEMINI_NAMES if agent == "gemini" else _EVENT_NAMES)[event]
        reply = {"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}, "systemMessage": notice}
    return f"{json.dumps(reply)}\n".encode()


def _error(fields: dict[str, Any], *, failed: bool) -> str:
    """What a failed call printed. Where the agent does not say that it failed, a command's output has to."""
    cursors = read_payload(text_at(fields, "tool_output").encode())
    error = text_at(fields, *_ERRORS, "tool_response.error", "tool_response.error.message")
    printed = "\n".join(text_at(cursors, name) for name in ("output", "stdout", "stderr")).strip()
    output = without_quotes(error or text_at(fields, *_OUTPUTS) or printed)
    if len(output) > 2 * OUTPUT_EDGE_CHARS:
        output = f"{output[:OUTPUT_EDGE_CHARS]}\n{output[-OUTPUT_EDGE_CHARS:]}"
    failed = failed or bool(error) or bool(cursors.get("exitCode"))
    is_command = command_of(text_at(fields, "tool_name", "toolName"), "command") is not None
    result = read_result(output, failed, is_command=is_command)
    if result.failed is None or fields.get("is_interrupt"):
        return ""
    output = _LABELS.sub("", result.output)
    if result.failed:
        return output
    # A log that is merely read holds errors too.
    run = programs(text_at(fields, "tool_input.command", "tool_input.cmd", "toolArgs.command"))
    only_looks = bool(run) and all(program.only_looks for program in run)
    return output if is_command and not only_looks and error_lines(output, sure=True) else ""
