"""The line loop that every JSONL reader shares: torn, spliced and oversized lines, and going on from a cursor."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO

import msgspec
import xxhash

from funes_assets.sources.fields import LENIENT, Json
from funes_assets.sources.files import head, open_bytes
from funes_assets.sources.model import Reading

MAX_LINE_BYTES = 128 << 20
HEAD_RECORDS = 50
_PADDING = b"\0 \t\r\n"
_STEP_BYTES = 1 << 20
_NUMBERED_FAULTS = 20
# Bytes that failed attempts may cover in one damaged line. It keeps the search for records linear.
_SALVAGE_BUDGET = 1 << 29
_HEAD_BYTES = 32 << 20
_OPENS_A_LINE = re.compile(rb'^(?:\xef\xbb\xbf)?[\0 \t]*\{ *"', re.MULTILINE)


class Lines:
    """The records of one file.

    With `resume`, a pass starts where the last one ended if every byte before that point is unchanged. `state` is the
    reader's own JSON, saved with that point; what may not be saved, such as a folder, is `pin`ned and read again.
    """

    def __init__(
        self,
        path: Path,
        reading: Reading,
        is_record: Callable[[Json], bool],
        *,
        resume: bool = False,
        growing: bool = True,
    ) -> None:
        self._path, self._reading, self._is_record = path, reading, is_record
        self._resume, self._growing = resume, growing
        self._hash = xxhash.xxh3_64()
        reading.resumed = resume and self._unchanged(reading.cursor)
        cursor = deepcopy(reading.cursor) if reading.resumed else {}
        if not reading.resumed:
            self._hash.reset()
        self._offset: int = cursor.get("offset", 0)
        self._line: int = cursor.get("line", 1)
        self._place: int = cursor.get("place", 0)
        self._pins: dict[str, list[int]] = cursor.get("pins", {})
        self.here = [0, 0]
        """Where the current record lies, for `record_at`."""
        self.state: Json = cursor.get("state", {})

    @property
    def position(self) -> str:
        """The current record's line number, with its place in the line where records share one."""
        return f"{self._line}.{self._place}" if self._place else str(self._line)

    def lose(self, reason: str) -> None:
        """Count the current line as lost. In a file that a person can mend, the first few are given by number."""
        numbered = not self._growing and len(self._reading.skipped) < _NUMBERED_FAULTS
        self._reading.skipped[f"line {self._line}: {reason}" if numbered else reason] += 1

    def pin(self, name: str) -> None:
        self._pins[name] = self.here

    def pinned(self, name: str) -> Json:
        return self.record_at(self._pins[name]) if name in self._pins else {}

    def record_at(self, point: list[int]) -> Json:
        offset, index = point
        with open_bytes(self._path) as stream:
            stream.seek(offset)
            return _salvage(stream.readline(MAX_LINE_BYTES), self._is_record)[0][index]

    def __iter__(self) -> Iterator[Json]:
        with open_bytes(self._path) as stream:
            stream.seek(self._offset)
            while line := stream.readline(MAX_LINE_BYTES):
                complete = line.endswith(b"\n")
                if not complete and len(line) == MAX_LINE_BYTES:
                    self._skip_long_line(line, stream)
                    continue
                records = self._records(line, complete)
                if records is None:
                    break
                for index, record in enumerate(records):
                    self.here = [self._offset, index]
                    self._reading.records += 1
                    yield record
                    self._place += 1
                self._pass(line)
        if self._resume:
            point = {"offset": self._offset, "line": self._line, "place": self._place, "hash": self._hash.hexdigest()}
            self._reading.cursor = point | {"pins": self._pins, "state": self.state}

    def _records(self, line: bytes, complete: bool) -> list[Json] | None:
        """None for a last line that is still being written."""
        try:
            if isinstance(record := msgspec.json.decode(line), dict):
                return [record]
        except (ValueError, RecursionError):
            pass
        records, loss = _salvage(line, self._is_record)
        if not complete and self._growing and (loss or not records):
            return None
        if loss:
            self.lose(loss)
        return records

    def _pass(self, data: bytes) -> None:
        self._hash.update(data)
        self._offset += len(data)
        if data.endswith(b"\n"):
            self._line, self._place = self._line + 1, 0

    def _skip_long_line(self, piece: bytes, stream: IO[bytes]) -> None:
        self.lose(f"line over {MAX_LINE_BYTES >> 20} MiB")
        self._pass(piece)
        while not piece.endswith(b"\n") and (piece := stream.readline(_STEP_BYTES)):
            self._pass(piece)

    def _unchanged(self, cursor: Json) -> bool:
        if not (left := cursor.get("offset")):
            return False
        with open_bytes(self._path) as stream:
            while left and (piece := stream.read(min(left, _STEP_BYTES))):
                self._hash.update(piece)
                left -= len(piece)
        return bool(self._hash.hexdigest() == cursor["hash"])


def _salvage(line: bytes, is_record: Callable[[Json], bool]) -> tuple[list[Json], str | None]:
    """The whole records in a line, and why the rest of it, if any, is lost."""
    text = line.removeprefix(BOM_UTF8).strip(_PADDING).decode(errors="replace")
    records: list[Json] = []
    loss, budget, done, start = None, _SALVAGE_BUDGET, 0, text.find("{")
    while start >= 0 and budget > 0:
        try:
            record, end = LENIENT.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            loss = loss or ("JSON nested too deeply" if isinstance(error, RecursionError) else "broken JSON")
            budget -= getattr(error, "pos", len(text)) + (1 << 16)
            end = start + 1
        else:
            if end - start == len(text) or is_record(record):
                records.append(record)
                if text[done:start].strip("\0 \t\r\ufeff"):
                    loss = loss or "broken JSON"
                done = end
        start = text.find('{"', end)
    return records, loss or ("broken JSON" if done < len(text) else None)


def leading_records(path: Path) -> Iterator[Json]:
    """The opening records, one at a time, for a caller that stops at the first that serves."""
    return islice(Lines(path, Reading(), lambda _: False), HEAD_RECORDS)


def first_records(path: Path) -> list[Json]:
    """The opening records, for telling what a file is."""
    status = path.stat()
    return _first_records(path, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=1)  # Each reader in turn asks about the same file.
def _first_records(path: Path, *_version: int) -> list[Json]:
    records: list[Json] = []
    if _OPENS_A_LINE.search(head(path)):
        with open_bytes(path) as stream:
            while (
                len(records) < HEAD_RECORDS and stream.tell() < _HEAD_BYTES and (line := stream.readline(_HEAD_BYTES))
            ):
                if _OPENS_A_LINE.match(line):
                    records += _salvage(line, lambda _: False)[0]
    return records
