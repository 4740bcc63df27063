"""A session as a list of steps: what the person asked, what the agent said, and each call with its result."""

import posixpath
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal, NamedTuple

from recall_service.store.derived.arguments import argument, name_words
from recall_service.store.derived.edits import Edit, described_edits, shell_edits, tool_edits
from recall_service.store.derived.results import read_result
from recall_service.store.derived.shell import Program, command_of, programs
from recall_service.store.sessions import is_request

_ABSOLUTE = re.compile(r"[/~]|[A-Za-z]:/")
USER_SHELL = "user_shell"
"""The tool of a command that the person ran in the agent's client."""
_POLLING = frozenset({"stdin", "output"})


class Block(NamedTuple):
    """The columns of a stored block that deriving needs."""

    session_id: str
    seq: int
    ts_ms: int
    role: str
    block_type: str
    tool_name: str | None
    tool_use_id: str | None
    failed: bool | None
    project: str
    branch: str | None
    root: str | None
    subfolder: str | None
    cwd: str | None
    text: str
    chunks: list[tuple[int, int]]
    """Where each chunk starts in `text`, and its id."""

    def chunk_at(self, offset: int) -> int:
        return self.chunks[max(bisect_right(self.chunks, offset, key=lambda chunk: chunk[0]) - 1, 0)][1]


@dataclass(slots=True)
class Step:
    kind: Literal["request", "reply", "call"]
    block: Block
    result: Block | None = None
    output: str = ""
    failed: bool | None = None
    declined: bool = False
    command: str | None = None
    programs: Sequence[Program] = ()
    edits: list[Edit] = field(default_factory=list)
    """Their paths are relative to the project's top folder where they lie below it."""
    top: str | None = None

    @property
    def applied(self) -> bool:
        """A command goes on after its edit, so its failure says nothing of that."""
        is_in_shell = self.command is not None and "apply_patch" not in self.command
        return not self.declined and (is_in_shell or not self.failed)


def read_steps(blocks: Sequence[Block]) -> list[Step]:
    steps: list[Step] = []
    by_id: dict[str, Step] = {}
    nameless: deque[Step] = deque()
    running: dict[str, Step] = {}
    tops = _tops(blocks)
    for block, following in zip_longest(blocks, blocks[1:]):
        if block.block_type == "tool_use":
            step = running.get(_polled(block) or "")
            if step is None:
                steps.append(step := _call(block, tops))
            if block.tool_use_id:
                by_id[block.tool_use_id] = step
            nameless.append(step)
        elif block.block_type == "tool_result":
            step = by_id.pop(block.tool_use_id, None) if block.tool_use_id else _answered(nameless, block)
            if step is None:
                said = steps[-1].block.text if steps and steps[-1].kind == "reply" else ""
                steps.append(step := Step("call", block, edits=described_edits(said, block.text)))
            result = read_result(block.text, block.failed, is_command=step.command is not None)
            step.result = block if result.output.strip() or step.result is None else step.result
            step.output += result.output
            step.failed, step.declined = result.failed, result.declined
            if result.process:
                running[result.process] = step
        elif block.role == "assistant" or (block.role == "user" and _asks(block, steps[-1:], following)):
            steps.append(Step("reply" if block.role == "assistant" else "request", block))
            if block.role == "user":
                nameless.clear()
    return steps


def slashed(path: str) -> str:
    return posixpath.normpath(path.removeprefix("file://").replace("\\", "/"))


def is_absolute(path: str) -> bool:
    return bool(_ABSOLUTE.match(path))


def names_path(operand: str, path: str) -> bool:
    """Whether a command's operand is this file or a folder above it. The command may have run in a subfolder."""
    operand = operand.removeprefix("./").rstrip("/")
    return operand in (".", "") or f"/{operand}/" in f"/{path}/" or operand.endswith(f"/{path}")


def _asks(prompt: Block, before: Sequence[Step], following: Block | None) -> bool:
    """`/review 12` sets an idle agent to work. `/model opus` gets no answer, or is typed while the agent works."""
    if is_request(prompt.text):
        return True
    is_busy = any(step.kind == "call" and not step.declined and step.block.tool_name != USER_SHELL for step in before)
    return not is_busy and following is not None and following.role == "assistant" and following.tool_name != USER_SHELL


def _answered(waiting: deque[Step], result: Block) -> Step | None:
    """A result with no id answers the earliest call of its tool that has none yet."""
    while waiting:
        step = waiting.popleft()
        if (step.result is None or step.failed is None) and result.tool_name in (None, step.block.tool_name):
            return step
    return None


def _polled(call: Block) -> str | None:
    if _POLLING.isdisjoint(name_words(call.tool_name)):
        return None
    return argument(call.text, "session_id|bash_id|task_id|shell_id")


def _tops(blocks: Iterable[Block]) -> list[str]:
    """The folders that may be a project's top, the likeliest first. Blocks of format 1 know only where they ran."""
    places = {(block.root, block.cwd, block.subfolder) for block in blocks if block.block_type == "tool_use"}
    roots = {slashed(root) for root, _, _ in places if root}
    folders = {slashed(cwd).removesuffix(f"/{below}") for _, cwd, below in places if cwd}
    return [*sorted(roots, key=lambda root: (-len(root), root)), *sorted(folders - roots)]


def _call(block: Block, tops: list[str]) -> Step:
    command = command_of(block.tool_name, block.text)
    step = Step("call", block, command=command, programs=programs(command) if command else ())
    edits = [(edit, "") for edit in tool_edits(block.tool_name, block.text, is_shell=command is not None)]
    folder = ""
    for program in step.programs:
        if program.name == "cd" and program.operands:
            folder = posixpath.join(folder, program.operands[0])
        elif "$" not in folder:
            edits += [(edit, folder) for edit in shell_edits(command or "", program)]
    for edit, folder in edits:
        workdir = argument(block.text, "workdir|cwd|Cwd|dir_path") if command else None
        path = "" if not block.cwd and not block.subfolder else slashed(block.cwd or block.subfolder or "")
        for part in map(slashed, filter(None, (workdir, folder, edit.path))):
            path = part if is_absolute(part) else slashed(posixpath.join(path, part))
        own = [slashed(block.root)] if block.root else []
        top = next((top for top in (*own, *tops) if path.startswith(f"{top}/")), None)
        edit.path, step.top = path.removeprefix(f"{top}/") if top else path, top or step.top
        step.edits.append(edit)
    return step
