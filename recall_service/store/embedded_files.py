"""Which data files of the chunks have all their vectors, so that finding pending work need not read them again.

A data file never gains a row, and a vector goes only with its chunk. The record lies inside the vectors table, and so
goes when that does.
"""

from contextlib import suppress
from pathlib import Path

import msgspec
from lance import LanceDataset, LanceFragment

from recall_service.files import write_atomically

FILE = "embedded.json"


class _Embedded(msgspec.Struct, frozen=True):
    version: int = 0
    """Of the vectors table, whose last writes a power cut may undo."""
    block_types: frozenset[str] = frozenset()
    files: frozenset[str] = frozenset()


def unchecked_fragments(chunks: LanceDataset, vectors: LanceDataset, types: tuple[str, ...]) -> list[LanceFragment]:
    embedded = _Embedded()
    with suppress(FileNotFoundError, msgspec.DecodeError):
        embedded = msgspec.json.decode(Path(vectors.uri, FILE).read_bytes(), type=_Embedded)
    done = (
        embedded.files
        if embedded.block_types.issuperset(types) and embedded.version <= vectors.version
        else frozenset()
    )
    return [fragment for fragment in chunks.get_fragments() if _file(fragment) not in done]


def record_embedded(chunks: LanceDataset, vectors: LanceDataset, types: tuple[str, ...], but: set[int]) -> None:
    """All fragments but those with these ids. The caller holds the lock."""
    files = frozenset(_file(fragment) for fragment in chunks.get_fragments() if fragment.fragment_id not in but)
    write_atomically(Path(vectors.uri, FILE), msgspec.json.encode(_Embedded(vectors.version, frozenset(types), files)))


def _file(fragment: LanceFragment) -> str:
    return str(fragment.metadata.files[0].path)
