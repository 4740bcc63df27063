"""Which sources have changed since they were read. This imports nothing heavy, as it is all that most runs do."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import xxhash

from funes_assets.sources import registry
from funes_assets.sources.model import Source
from recall_service.settings import Settings
from recall_service.store.ledger import source_stamps, stamp

JUST_WRITTEN_S = 600
INGEST_VERSION = 2
"""Raised when blocks are made differently from the same turns, so that every source is read again."""


@dataclass(frozen=True, slots=True)
class Due:
    source: Source
    key: str
    """The ledger's key. A file from elsewhere adds its path, so that it never stands in for this machine's copy."""
    read_with: str
    imported: bool
    read_before: bool = False

    @property
    def holds_copies(self) -> bool:
        """It is an export of turns that other sources may have stored."""
        return bool(registry.readers()[self.source.reader].copies)


@dataclass(frozen=True)
class Backlog:
    sources: int
    due: list[Due]
    imported_sources: int
    mended: Sequence[tuple[str, str]] = ()
    """What could not be read and is no longer a source, such as a closed folder that has been opened."""

    @property
    def agents(self) -> list[str]:
        return sorted({due.source.reader for due in self.due})


def find_backlog(
    settings: Settings,
    agents: Sequence[str] | None = None,
    paths: Sequence[Path] = (),
    *,
    own: bool = False,
    everything: bool = False,
) -> Backlog:
    """Of the sources at these paths, or else in the agents' usual places, those that must be read."""
    found = {(due.source.reader, due.key): due for due in _candidates(settings, agents, paths, own)}
    stamps = {} if everything else source_stamps(settings)
    changed = [
        replace(due, read_before=key in stamps)
        for key, due in found.items()
        if stamps.get(key) != stamp(due.read_with, due.source.signature)
    ]
    failed = (key for key, saved in stamps.items() if saved.endswith(stamp("", "")) and key not in found)
    mended = [
        (reader, key)
        for reader, key in failed
        if not paths and reader in (agents or [reader]) and not key.startswith("file://")
    ]
    return Backlog(len(found), changed, sum(due.imported for due in found.values()), mended)


def is_just_written(due: Due) -> bool:
    with suppress(OSError):
        return due.source.path.stat().st_mtime > time.time() - JUST_WRITTEN_S
    return False


def _candidates(settings: Settings, agents: Sequence[str] | None, paths: Sequence[Path], own: bool) -> Iterator[Due]:
    def due(source: Source, key: str, imported: bool) -> Due:
        version = registry.readers()[source.reader].version
        read_with = f"{INGEST_VERSION} {version} {imported} {settings.index.exclude!r}"
        storable_key = key.encode(errors="backslashreplace").decode()  # A file's name need not be UTF-8.
        return Due(source, storable_key, xxhash.xxh3_64_hexdigest(read_with.encode()), imported)

    if not paths:
        yield from (due(source, source.key, False) for source in registry.discover(agents))
        return
    usual = {name: [place.resolve() for place in places] for name, places in registry.places().items()}
    for source in (source for path in paths for source in registry.recognise(path, settings)):
        if agents and source.reader not in agents:
            continue
        if any(source.path.resolve().is_relative_to(place) for place in usual.get(source.reader, ())):
            yield due(source, source.key, False)
        else:
            yield due(source, f"{source.path.absolute().as_uri()} {source.key}", not own)
