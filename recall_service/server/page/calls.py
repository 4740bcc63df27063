"""A tool call for reading: one line that says what it did, and its command, diff or arguments."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from urllib.parse import urlencode

from recall_service.server.page.trees import Tree, highlighted, plain
from recall_service.store.derived.arguments import argument, sections
from recall_service.store.derived.edits import EDIT_FLAGS, NEW_TEXT, OLD_TEXT, SURE_PATH, tool_edits
from recall_service.store.derived.results import read_result
from recall_service.store.derived.shell import command_of, programs
from recall_service.store.derived.todos import listed_todos
from recall_service.text import one_line

LINE_CHARS = 200
MAX_COMPARED_LINES = 2000
_TELLING = ("pattern|query|url|skill", "description|subject|question|explanation", SURE_PATH, "path", "message|prompt")
_PRINTING = ("cat", "head", "tail", "sed", "nl")
_SIGNS = {"+": "ins", "-": "del", " ": "span", "@": "span.gap"}
_PATCHED_FILE = re.compile(r"^\*\*\* ((?:Add|Update|Delete) File: )(.+)\n?", re.MULTILINE)
Line = tuple[str, str]
"""A sign, which is `+`, `-`, a space or `@` for a gap, and the text."""


def call_line(tool_name: str | None, text: str, root: str | None) -> str:
    command = command_of(tool_name, text)
    edits = tool_edits(tool_name, text, is_shell=command is not None)
    steps = "; ".join(todo.text for todo in listed_todos(tool_name, text))
    files = ", ".join(dict.fromkeys(edit.path for edit in edits))
    line = files or command or steps or argument(text, *_TELLING) or text
    if root:
        line = line.removeprefix(f"cd {root} && ").replace(f"{root}/", "")
    return one_line(line, LINE_CHARS)


def call_tree(tool_name: str | None, text: str, project: str) -> Tree:
    command = command_of(tool_name, text)
    edits = tool_edits(tool_name, text, is_shell=command is not None)
    if edits and "*** Begin Patch\n" in text:
        return ["div", *_patch(text, project)]
    if len(edits) == 1 and (lines := list(_replacements(text)) or _written(text, edits[0].path)):
        return _diff("", edits[0].path, project, lines)
    return ["pre.code", *highlighted(command, language="bash")] if command else plain(text)


def output_tree(text: str, tool_name: str | None, call: str) -> Tree:
    """What a tool read from a file is that file's code. What the agent's client put above an output is set back."""
    command = command_of(tool_name, call)
    output = read_result(text, None, is_command=command is not None).output
    path = _file_read(tool_name, call) if command is None else _file_printed(command)
    code = highlighted(output, language="diff" if output.startswith("diff --git") else "", path=path or "")
    header = [["span.comment", text.removesuffix(output)]] * (output != text)
    return ["pre.code", *header, *code] if header or code != [text] else plain(text)


def _file_read(tool_name: str | None, call: str) -> str | None:
    return None if tool_edits(tool_name, call) or argument(call, "pattern") else argument(call, SURE_PATH, "path")


def _file_printed(command: str) -> str | None:
    """Some agents read every file through the shell."""
    ran = [program for program in programs(command) if program.name != "cd"]
    only_prints = all(program.name in _PRINTING and not program.written for program in ran)
    return ran[0].operands[-1] if ran and only_prints and ran[0].operands else None


def _patch(text: str, project: str) -> Iterator[Tree]:
    _, *parts = _PATCHED_FILE.split(text.rpartition("*** End Patch")[0] or text)
    for action, path, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        lines = [(line[0], line[1:]) if line[:1] in ("+", "-", " ") else ("@", line) for line in body.splitlines()]
        yield _diff(action, path.strip(), project, lines)


def _replacements(text: str) -> Iterator[Line]:
    pair: dict[bool, list[str]] = {}
    for name, value, _ in sections(text, f"{OLD_TEXT}|{NEW_TEXT}|{SURE_PATH}|{EDIT_FLAGS}"):
        if re.fullmatch(f"{OLD_TEXT}|{NEW_TEXT}", name):
            if (is_new := bool(re.fullmatch(NEW_TEXT, name))) in pair:
                yield from (*_compared(pair.pop(False, []), pair.pop(True, [])), ("@", "⋯"))
            pair[is_new] = value.splitlines()
    yield from _compared(pair.get(False, []), pair.get(True, []))


def _written(text: str, path: str) -> list[Line]:
    """A whole file. Its own lines may look like arguments, so it runs to the end of the call."""
    for _, _, offset in sections(text, "contents?"):
        content = re.sub(rf"\n(?:\w+: {re.escape(path)}|</content>)\Z", "", text[offset:])
        return [("+", line) for line in content.splitlines()]
    return []


def _compared(old: list[str], new: list[str]) -> Iterator[Line]:
    is_small = len(old) + len(new) <= MAX_COMPARED_LINES
    steps = SequenceMatcher(None, old, new).get_opcodes() if is_small else [("replace", 0, len(old), 0, len(new))]
    for kind, old_start, old_end, new_start, new_end in steps:
        yield from ((" " if kind == "equal" else "-", line) for line in old[old_start:old_end])
        yield from (("+", line) for line in new[new_start:new_end] if kind != "equal")


def _diff(action: str, path: str, project: str, lines: list[Line]) -> Tree:
    drawn: list[Tree] = []
    for sign, run in groupby(lines, key=lambda line: line[0]):
        code = "\n".join(text for _, text in run)
        # A run is highlighted whole, since a string or a comment can span lines.
        drawn += _in_lines(_SIGNS[sign], [code] if sign == "@" else highlighted(code, path=path))
    blame = {"href": f"#/blame?{urlencode({'path': path, 'project': project})}", "title": "Who changed this file"}
    return ["div", ["p.file", action, ["a", blame, path]], ["pre.code.diff", *drawn]]


def _in_lines(name: str, children: Tree) -> list[Tree]:
    lines: list[Tree] = [[name]]
    for child in children:
        is_plain = isinstance(child, str)
        for number, text in enumerate((child if is_plain else child[1]).split("\n")):
            if number:
                lines.append([name])
            lines[-1].append(text if is_plain else [child[0], text])
    return [[*line, "\n"] for line in lines]
