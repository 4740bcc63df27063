"""YAML. The parser only gives positions: writing a document back through it would indent and wrap it anew."""

import io
import json
import re
import textwrap
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import CollectionNode, MappingNode

from recall_service.agents.formats import Keys


def load(text: str) -> Any:
    try:
        return _yaml().load(text)
    except YAMLError as error:
        # The parser's own message quotes the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"invalid YAML at line {mark.line + 1}" if mark else "invalid YAML") from None


def insert(text: str, parent: Keys, key: str | None, value: Any) -> str:
    alone = [value] if key is None else {key: value}
    flow = json.dumps(alone, ensure_ascii=False)
    nodes = _nodes(text, parent)
    label, node = nodes[-1]
    is_collection = isinstance(node, CollectionNode)
    if not parent and not is_collection:
        return _insert_lines(text, len(text), alone, "")
    start, end = node.start_mark.index, node.end_mark.index
    if is_collection and not node.flow_style:
        margin = _margin(text, _starts(node)[0])
        return _insert_lines(text, _content_end(text, end, margin), alone, margin)
    if is_collection and node.value:
        last = (node.value[-1] if key is None else node.value[-1][1]).end_mark.index
        return f"{text[:last]}, {flow[1:-1]}{text[last:]}"
    if not parent or nodes[-2][1].flow_style:
        return text[:start] + flow + text[end:]
    # An empty value, such as `hooks: {}` or `hooks:`, gives way to a block below its key.
    colon = text.index(":", label.end_mark.index) + 1
    text = text[:colon] + text[end if start < end else colon :]
    return _insert_lines(text, _line_end(text, colon), alone, _margin(text, colon) + "  ")


def delete(text: str, keys: Keys) -> str:
    *_, (label, parent), (own_label, node) = _nodes(text, keys)
    start = (own_label or node).start_mark.index
    starts = _starts(parent)
    following = next((position for position in starts if position > start), None)
    if parent.flow_style:
        if following is None:
            return re.sub(r",\s*\Z", "", text[:start]) + text[int(node.end_mark.index) :]
        return text[:start] + text[following:]
    end = parent.end_mark.index if following is None else _line_start(text, following)
    start, end = _line_start(text, start), _content_end(text, end, _margin(text, start))
    comments = re.findall(r"(?m)^ *#.*\n", text[start:end])
    text = text[:start] + "".join(comments) + text[end:]
    if len(starts) > 1 or label is None:
        return text
    colon = text.index(":", label.end_mark.index) + 1
    return f"{text[:colon]} {'{}' if isinstance(parent, MappingNode) else '[]'}{text[colon:]}"


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.width = 10_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.sort_base_mapping_type_on_output = False
    return yaml


def _nodes(text: str, keys: Keys) -> list[tuple[Any, Any]]:
    """The key's node, if it has one, and the value's node, for the root and each step down from it."""
    nodes = [(None, _yaml().compose(text))]
    for key in keys:
        members = nodes[-1][1].value
        nodes.append((None, members[key]) if isinstance(key, int) else {k.value: (k, v) for k, v in members}[key])
    return nodes


def _starts(collection: Any) -> list[int]:
    return [(member[0] if isinstance(member, tuple) else member).start_mark.index for member in collection.value]


def _content_end(text: str, end: int, margin: str) -> int:
    """A block ends where the next begins. Step back over the blank lines and comments that lead up to that one."""
    lines = re.findall(r".*\n|.+", text[:end])
    while re.fullmatch(rf"\s*| {{0,{len(margin)}}}#.*\n?", lines[-1]):
        lines.pop()
    return sum(map(len, lines))


def _insert_lines(text: str, position: int, value: Any, margin: str) -> str:
    dumped = io.StringIO()
    _yaml().dump(value, dumped)
    head = text[:position].removesuffix("\n") + "\n" if position else ""
    return head + textwrap.indent(textwrap.dedent(dumped.getvalue()), margin) + text[position:]


def _line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def _line_end(text: str, position: int) -> int:
    return text.find("\n", position) + 1 or len(text)


def _margin(text: str, position: int) -> str:
    line = text[_line_start(text, position) : position]
    return " " * (len(line) - len(line.lstrip(" ")))
