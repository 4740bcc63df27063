"""TOML. A table becomes a section at the end of the file, unless its parent is an inline table."""

import re
import tomllib
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from recall_service.agents.formats import Keys

load = tomllib.loads


def insert(text: str, parent: Keys, key: str | None, value: Any) -> str:
    if not parent and not isinstance(value, dict):
        top = text.find("\n") + 1 if text.startswith("#:") else 0  # A schema directive has to stay first.
        return text[:top] + tomlkit.dumps({str(key): value}) + text[top:]
    document = tomlkit.parse(text)
    if isinstance(table := _find(document, parent), InlineTable):
        table[str(key)] = value
        return tomlkit.dumps(document)
    section = reduce(lambda inner, name: {name: inner}, reversed((*parent, key)), value)
    return (text.removesuffix("\n") + "\n\n" if text else "") + tomlkit.dumps(section)


def delete(text: str, keys: Keys) -> str:
    # tomlkit counts the comments above the next section as this one's, and would delete them with it.
    name = r"\s*\.\s*".join(rf"""["']?{re.escape(str(key))}["']?""" for key in keys)
    setting = r"(?:[ \t]*(?:#.*)?\n)*[ \t]*[^\s#\[].*\n?"
    text, sections = re.subn(rf"(?m)(?:^\n)?^[ \t]*\[\s*{name}\s*[.\]].*\n?(?:{setting})*", "", text)
    if sections:
        return text
    if len(keys) == 1:
        return re.sub(rf"(?m)^[ \t]*{name}\s*[=.].*\n?", "", text, count=1)
    document = tomlkit.parse(text)
    del _find(document, keys[:-1])[keys[-1]]
    return tomlkit.dumps(document)


def _find(document: Any, keys: Keys) -> Any:
    return reduce(getitem, keys, document)
