"""Taking values out of JSON that nobody promised a shape for."""

import json
from typing import Any

import msgspec
import xxhash

Json = dict[str, Any]

LENIENT = json.JSONDecoder(strict=False)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def dig(value: object, *keys: str) -> Any:
    """The value at a path of keys, or None."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def decode(data: str | bytes) -> Any:
    """Parse JSON, forgiving lone surrogates, raw control characters and bad UTF-8. Raises ValueError."""
    try:
        return msgspec.json.decode(data)
    except ValueError:
        return LENIENT.decode(data if isinstance(data, str) else data.decode("utf-8-sig", "replace"))


def unpacked(value: object) -> Any:
    """The object or list that a string spells out, where it does so. Anything else is returned as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return decode(value)
        except (ValueError, RecursionError):
            return value
    return value


def digest(*texts: object) -> str:
    """A short fingerprint, for telling a copy from something new."""
    return xxhash.xxh3_64_hexdigest("\x1f".join(map(str, texts)).encode("utf-8", "surrogatepass"))
