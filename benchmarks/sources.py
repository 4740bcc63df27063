"""Reading alone: parsing against json.loads, a turn at the end of a long transcript, discovery, and peak memory."""

import json
import os
import sys
import uuid
import zipfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import Bench, Figure, Machine, seconds, side_by_side
from funes_assets.sources import registry
from funes_assets.sources.model import Reading, Source

SESSIONS = 20_000
OUTPUT = "A line of a tool's output, about as long as they come.\n" * 60
# The process's own high-water mark. getrusage would include that of the process that started it.
READ_ALL = """
from pathlib import Path
from funes_assets.sources import registry
from funes_assets.sources.model import Reading
for source in registry.recognise(Path({path!r})):
    assert sum(1 for _ in registry.readers()[source.reader].read(source, Reading()))
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


def measure(bench: Bench) -> list[Figure]:
    machine = bench.machine()
    memory = _peak_memory(machine) if sys.platform == "linux" else []
    return [_parsing(bench), _last_turn(machine), _discovery(bench.machine()), *memory]


def _parsing(bench: Bench) -> Figure:
    sources = _found(bench.transcripts)

    def load() -> None:
        for path in (source.path for source in sources):
            with path.open("rb") as file:
                for line in file if path.suffix == ".jsonl" else [file.read()]:
                    with suppress(ValueError):
                        json.loads(line)

    ours, plain = side_by_side(lambda: [_read(source, Reading()) for source in sources], load)
    return Figure("Reading the corpus into turns", ours, "s", "json.loads", plain)


def _last_turn(machine: Machine) -> Figure:
    path = _transcript(machine.home / ".claude/projects/-srv-shop", 50 << 20)
    [source], reading = _found(machine.home), Reading()
    whole = seconds(lambda: _read(source, reading))
    with path.open("a") as file:
        file.write(_line())
    [resumed] = side_by_side(lambda: _read(source, Reading(cursor=reading.cursor)))
    return Figure("Reading a new turn of a 50 MB transcript", resumed * 1000, "ms", "reading it whole", whole * 1000)


def _discovery(machine: Machine) -> Figure:
    for number in range(SESSIONS):
        _transcript(machine.home / f".claude/projects/-srv-{number % 100}", 0)
    [finding] = side_by_side(lambda: _found(machine.home), rounds=3)
    return Figure(f"Finding {SESSIONS:,} transcripts", finding, "s")


def _peak_memory(machine: Machine) -> list[Figure]:
    transcript, export = _transcript(machine.home / "long", 500 << 20), machine.home / "export.zip"
    chat = json.dumps({"uuid": "c", "chat_messages": [{"sender": "human", "text": OUTPUT}] * 30}).encode()
    archive = zipfile.ZipFile(export, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("conversations.json", "w") as member:
        member.write(b"[")
        member.writelines([chat + b","] * ((1 << 30) // len(chat)))
        member.write(chat + b"]")
    figures = [
        Figure(f"Peak memory reading {name}", int(machine.python(READ_ALL.format(path=str(path)))) / 1024, "MB")
        for name, path in [("a 500 MB transcript", transcript), ("a zipped 1 GB chat export", export)]
    ]
    transcript.unlink()
    return figures


def _found(home: Path) -> list[Source]:
    with patch.dict(os.environ, {"HOME": str(home)}, clear=True):
        return list(registry.discover())


def _read(source: Source, reading: Reading) -> int:
    return sum(1 for _ in registry.readers()[source.reader].read(source, reading))


def _transcript(folder: Path, size_bytes: int) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{uuid.uuid4()}.jsonl"
    with path.open("w") as file:
        file.writelines(_line() for _ in range(size_bytes // len(_line())))
    return path


def _line() -> str:
    envelope = {"type": "user", "uuid": str(uuid.uuid4()), "sessionId": "s", "timestamp": "2026-10-19T09:00:00Z"}
    return json.dumps(envelope | {"message": {"content": [{"type": "tool_result", "content": OUTPUT}]}}) + "\n"
