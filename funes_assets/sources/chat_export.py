"""What the exports of chat sites share: arrays of conversations, in the zip that was downloaded or unpacked."""

import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO

from funes_assets.sources.fields import Json
from funes_assets.sources.files import HEAD_BYTES, file_source, head, open_bytes
from funes_assets.sources.json_array import objects
from funes_assets.sources.model import Reader, Reading, Source, Turn
from funes_assets.sources.session import MALFORMED

_MEMBER = re.compile(r"conversations(-\d+)?\.json")


def export_reader(name: str, key: str, turns: Callable[[Json, Path, Reading], Iterator[Turn]]) -> Reader:
    """`key` is the field that holds a conversation's messages, and tells one site's export from another's."""
    mark = re.compile(rb'"%b"\s*:\s*(?:\[\s*[{\]]|\{\s*(?:\}|"[^"]*"\s*:\s*\{))' % key.encode())

    def members(path: Path) -> list[zipfile.ZipInfo]:
        with zipfile.ZipFile(path) as archive:
            named = [info for info in archive.infolist() if _MEMBER.fullmatch(PurePosixPath(info.filename).name)]
            return [info for info in named if mark.search(archive.open(info).read(HEAD_BYTES))]

    def recognises(path: Path) -> bool:
        return bool(members(path) if _is_zip(path) else mark.search(head(path)))

    def discover(path: Path) -> list[Source]:
        if not _is_zip(path):
            return [file_source(name, path, path.stat())]
        return [
            replace(file_source(name, path, path.stat(), part=info.filename), size_bytes=info.file_size)
            for info in members(path)
        ]

    def read(source: Source, reading: Reading) -> Iterator[Turn]:
        with _opened(source) as stream:
            for conversation in objects(stream, lambda record: key in record, reading):
                try:
                    yield from turns(conversation, source.path, reading)
                except MALFORMED:
                    reading.skipped["malformed conversation"] += 1

    return Reader(name, 1, list, discover, read, recognises)


def _is_zip(path: Path) -> bool:
    return head(path).startswith(b"PK\3\4")


@contextmanager
def _opened(source: Source) -> Iterator[IO[bytes]]:
    if source.part:
        with zipfile.ZipFile(source.path) as archive, archive.open(source.part) as stream:
            yield stream
    else:
        with open_bytes(source.path) as stream:
            yield stream
