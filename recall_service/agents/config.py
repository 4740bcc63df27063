"""An agent's config as text and as data. An edit is parsed again, and refused unless it did just what it meant."""

import copy
from collections.abc import Callable
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from recall_service.agents.formats import Keys, jsonc, toml, yaml
from recall_service.errors import BadInput


class Config:
    def __init__(self, file: Path, text: str) -> None:
        self.file = file
        self.text = text
        self._format = {".toml": toml, ".yaml": yaml}.get(file.suffix, jsonc)
        try:
            self._data = self._format.load(text)
        except (ValueError, RecursionError) as error:
            raise self._refusal(f"cannot be parsed ({error})") from None

    def get(self, keys: Keys, kind: type = object) -> Any:
        """The value there, or None. Anything of an unexpected type on the way is refused."""
        value = self._data
        for depth, key in enumerate(keys):
            self._expect(value, list if isinstance(key, int) else dict, keys[:depth])
            value = value and (value[key] if isinstance(key, int) else value.get(key))
            if value is None or (not value and depth + 1 < len(keys)):
                return None
        self._expect(value, kind, keys)
        return value

    def put(self, keys: Keys, value: Any) -> None:
        """Add a key that is not there, and any missing parents."""
        parent, key = keys[:-1], str(keys[-1])
        if not self.has(parent):
            return self.put(parent, {key: value})
        merged = (self.get(parent, dict) or {}) | {key: value}
        return self._edit(lambda: self._format.insert(self.text, parent, key, value), parent, merged)

    def append(self, keys: Keys, item: Any) -> None:
        if not self.has(keys):
            return self.put(keys, [item])
        longer = [*(self.get(keys, list) or []), item]
        return self._edit(lambda: self._format.insert(self.text, keys, None, item), keys, longer)

    def delete(self, keys: Keys) -> None:
        rest = copy.copy(self.get(keys[:-1]))
        del rest[keys[-1]]
        self._edit(lambda: self._format.delete(self.text, keys), keys[:-1], rest)

    def has(self, keys: Keys) -> bool:
        return not keys or keys[-1] in (self.get(keys[:-1], dict) or {})

    def _edit(self, splice: Callable[[], str], keys: Keys, value: Any) -> None:
        expected = {"root": copy.deepcopy(self._data)}
        *way, last = ("root", *keys)
        holder: Any = reduce(getitem, way, expected)
        holder[last] = value
        try:
            text = splice()
            data = self._format.load(text)
            as_meant = _pruned({"root": data}) == _pruned(expected)
        except (ValueError, LookupError):
            as_meant = False
        if not as_meant:
            raise self._refusal(f"writes {_name(keys)} in a way that cannot be edited safely, such as an alias")
        self.text, self._data = text, data

    def _expect(self, value: Any, kind: type, keys: Keys) -> None:
        if value is not None and not isinstance(value, kind):
            raise self._refusal(f"should have a {'list' if kind is list else 'table'} at {_name(keys)}")

    def _refusal(self, fault: str) -> BadInput:
        return BadInput(f"{self.file} {fault}. Nothing was changed. Mend the file and run the command again.")


def _name(keys: Keys) -> str:
    return ".".join(map(str, keys)) or "its top level"


def _pruned(value: Any) -> Any:
    """Less its empty tables, which come and go with their last entry in TOML and at the root of YAML."""
    if not isinstance(value, dict):
        return value
    return {key: kept for key, inner in value.items() if (kept := _pruned(inner)) not in (None, {})}
