"""What the read replies share: the size ceiling, the call that continues one, and checking a request's limits."""

import re
import shlex
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec

from recall_service.errors import BadInput
from recall_service.text import JSON_MARK
from recall_service.times import local_day, to_ms

REPLY_CHARS = 16_000
"""Text in one reply. In English, with its headings, that stays under 20 KB, past which pi cuts a result."""
MAX_REPLY_CHARS = 5_000_000
EMPTY = "The memory is empty. Run `funes index`, or `funes demo` to see it work on samples."
SKETCH_CHARS = 4000

Budget = Annotated[int, msgspec.Meta(ge=200, le=MAX_REPLY_CHARS)]
Limit = Annotated[int, msgspec.Meta(ge=1, le=500)]
Position = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
SessionId = Annotated[str, msgspec.Meta(min_length=1, max_length=1000)]
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=4096, pattern=r"^[^\0\ud800-\udfff]*$")]
Request = TypeVar("Request", bound=msgspec.Struct)
_POSITIONAL = ("text", "path", "session_id")
_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-(?P<version>[47])[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
# Version 7 opens with its time, which sessions that start together share.
_TELLING_CHARS = {"4": 8, "7": 18}


class Quoted(msgspec.Struct, frozen=True, kw_only=True):
    """A reply that carries stored text. Its first key keeps ingest from storing that text again."""

    quoted: str = JSON_MARK["quoted"]


class Call(msgspec.Struct, frozen=True):
    """A read to make next. The names are the same for a command, an MCP tool and a URL."""

    tool: str
    arguments: dict[str, str | int | bool]

    def line(self, memory: str | None = None) -> str:
        values = [str(self.arguments[name]) for name in _POSITIONAL if name in self.arguments]
        options: list[str] = []
        for name, value in (self.arguments | ({"memory": memory} if memory else {})).items():
            if name not in _POSITIONAL:
                flag = "--" + name.replace("_", "-")
                options += [flag] if value is True else [flag, str(value)]
        dashed = any(value.startswith("-") for value in values)
        return f"→ {self.tool} {shlex.join([*options, '--', *values] if dashed else [*values, *options])}"


def short_id(session_id: str, least_chars: int = 0) -> str:
    """Enough of a random id for `get`. Any other is given whole."""
    found = _UUID.fullmatch(session_id)
    return session_id[: max(least_chars, _TELLING_CHARS[found["version"]])] if found else session_id


def day_of(ts: str) -> str:
    """A reply's time as the reader's own day, which is the one that `--since` and `--until` take."""
    return local_day(to_ms(datetime.fromisoformat(ts)))


def get_call(session_id: str, first: int, last: int, at: str | None = None) -> Call:
    return Call("get", {"session_id": session_id, "from": first, "to": last, **({"at": at} if at else {})})


def block_call(session_id: str, block_type: str, seq: int, at: str | None = None) -> Call:
    """The call that reads a block in its place. A title has no turn, so it leads to the session's outline."""
    if block_type == "title":
        return Call("get", {"session_id": session_id, "outline": True})
    return get_call(session_id, seq, seq, at)


def continuing(tool: str, request: msgspec.Struct, **changes: object) -> Call:
    """The same request with some fields changed, less those left at their defaults."""
    arguments: dict[str, Any] = {}
    for field in msgspec.structs.fields(request):
        if (value := changes.get(field.name, getattr(request, field.name))) not in (field.default, None):
            arguments["type" if field.name == "block_type" else field.encode_name] = value
    return Call(tool, arguments)


def checked(kind: type[Request], arguments: Mapping[str, object]) -> Request:
    """A request from a command's options, a tool's arguments or a query string."""
    given = {"block_type" if name == "type" else name: value for name, value in arguments.items() if value is not None}
    if unknown := given.keys() - {field.encode_name for field in msgspec.structs.fields(kind)}:
        raise BadInput(f"There is no argument {min(unknown)[:40]!r}.")
    try:
        return msgspec.convert(given, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise BadInput(f"An argument is wrong: {str(error).replace('$.', '')}.") from None


def count_fitting(sizes: Iterable[int], max_chars: int) -> int:
    """How many items fit, from the first. One always does, so that paging moves on."""
    count = 0
    for size in sizes:
        max_chars -= size
        if max_chars < 0 and count:
            break
        count += 1
    return count
