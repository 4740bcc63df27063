"""JSON, with or without comments and trailing commas."""

import json
import re
from dataclasses import dataclass
from typing import Any

from recall_service.agents.formats import Keys

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*.*?\*/)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])", re.DOTALL)
_GAP = re.compile(r"[\s,:]*")
_decode = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class _Member:
    start: int
    value_start: int
    end: int


def load(text: str) -> Any:
    bare = _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))
    return json.loads(bare) if bare.strip() else None


def insert(text: str, parent: Keys, key: str | None, value: Any) -> str:
    bare = _blanked(_COMMENT, text)
    indented = re.search(r'^([ \t]+)"', bare, re.MULTILINE)
    step = indented[1] if indented else "  "
    alone = [value] if key is None else {key: value}
    if not bare.strip():
        return text + ("\n" if text.rpartition("\n")[2] else "") + _dump(alone, step, "") + "\n"
    opening = _find(bare, parent)
    if bare.startswith("null", opening):
        return text[:opening] + _dump(alone, step, _margin(bare, opening)) + text[opening + len("null") :]

    members, closing = _members(bare, opening)
    last = max(members.values(), key=lambda member: member.end, default=None)
    label = "" if key is None else f"{json.dumps(key)}: "
    tail = len(text[:closing].rstrip())  # After any comment that follows the last member.
    if last is None:
        margin = _margin(bare, opening)
        entry = f"\n{margin}{step}{label}{_dump(value, step, margin + step)}"
        return text[:tail] + entry + (text[tail:] if "\n" in text[tail:closing] else f"\n{margin}{text[closing:]}")
    if "\n" not in bare[opening : last.start]:
        return f"{text[: last.end]}, {label}{json.dumps(value, ensure_ascii=False)}{text[last.end :]}"
    margin = _margin(bare, last.start)
    before, after = ("", ",") if "," in bare[last.end : closing] else (",", "")
    entry = f"\n{margin}{label}{_dump(value, step, margin)}{after}"
    return text[: last.end] + before + text[last.end : tail] + entry + text[tail:]


def delete(text: str, keys: Keys) -> str:
    bare = _blanked(_COMMENT, text)
    opening = _find(bare, keys[:-1])
    members, closing = _members(bare, opening)
    member = members[keys[-1]]
    head, tail = text[: member.start], text[member.end :]
    if own_comma := re.match(r"\s*,", bare[member.end : closing]):
        tail = tail[: own_comma.end() - 1] + tail[own_comma.end() :]
    elif len(members) > 1:
        comma = bare.rindex(",", opening, member.start)
        head = head[:comma] + head[comma + 1 :]
    if not (head[opening + 1 :] + tail[: len(tail) - len(text[closing:])]).strip():
        return head.rstrip() + tail.lstrip()
    if re.match(r"[ \t]*\n", tail):
        return head.rstrip() + tail
    return head + tail.lstrip(" ") if own_comma else head.rstrip(" ") + tail


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """The text with spaces for what the pattern captures, so that offsets still hold."""
    return pattern.sub(lambda found: re.sub(r"[^\n]", " ", found[1]) if found[1] else found[0], text)


def _find(bare: str, keys: Keys) -> int:
    position = _skip(bare, 0)
    for key in keys:
        position = _members(bare, position)[0][key].value_start
    return position


def _members(bare: str, opening: int) -> tuple[dict[str | int, _Member], int]:
    """The members of the object or array that opens here, and where it closes."""
    strict = _blanked(_TRAILING_COMMA, bare)
    members: dict[str | int, _Member] = {}
    position = _skip(strict, opening + 1)
    while strict[position] not in "]}":
        key, after_key = _decode(strict, position) if strict[opening] == "{" else (len(members), position)
        value_start = _skip(strict, after_key)
        members[key] = _Member(position, value_start, _decode(strict, value_start)[1])
        position = _skip(strict, members[key].end)
    return members, position


def _skip(bare: str, position: int) -> int:
    return next(_GAP.finditer(bare, position)).end()


def _margin(bare: str, position: int) -> str:
    line = bare[bare.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]


def _dump(value: Any, step: str, margin: str) -> str:
    return json.dumps(value, indent=step, ensure_ascii=False).replace("\n", f"\n{margin}")
