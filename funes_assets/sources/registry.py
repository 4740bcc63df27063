"""Every reader by name, and the two ways to find sources: in the usual places, or in what a person points at."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path

from funes_assets.sources.model import Reader, Source
from recall_service.errors import BadInput

READER_NAMES = ("claude", "codex", "pi", "omp", "hermes", "amp", "opencode", "gemini")
"""The built-in readers. Each is `READER` in the module of its name, which is imported only when needed."""
ENTRY_POINT_GROUP = "funes.readers"


@cache
def readers() -> dict[str, Reader]:
    return {name: import_module(f"{__package__}.{name}").READER for name in READER_NAMES}


def places() -> dict[str, list[Path]]:
    """Where each agent's history is looked for."""
    return {name: found for name, reader in readers().items() if (found := list(reader.places()))}


def discover(agents: Sequence[str] | None = None) -> Iterator[Source]:
    """The sources in the usual places. Their order is fixed, and puts a session before its forks."""
    chosen = [_reader(name) for name in (readers() if agents is None else agents)]
    return _distinct(source for reader in chosen for place in reader.places() for source in reader.discover(place))


def recognise(path: Path) -> Iterator[Source]:
    from funes_assets.sources.files import walk

    found = [
        s
        for f, _ in walk(path, "*.jsonl", "*.zst")
        for r in readers().values()
        if r.recognises(f)
        for s in r.discover(f)
    ]
    if not found:
        raise BadInput("Not recognised")
    return _distinct(found)


def _reader(name: str) -> Reader:
    if name not in readers():
        raise BadInput(f"There is no reader for {name!r}. Choose from: {', '.join(readers())}.")
    return readers()[name]


def _distinct(sources: Iterable[Source]) -> Iterator[Source]:
    seen: set[tuple[str, str]] = set()
    for source in sources:
        if (source.reader, source.key) not in seen:
            seen.add((source.reader, source.key))
            yield source
