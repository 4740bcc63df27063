"""How soon history can be searched, against plain parsing, upstream's recipe and deja-vu when it is on the PATH."""

import shutil
from pathlib import Path

from benchmarks.copies import multiplied_transcripts
from benchmarks.harness import FUNES, Bench, Figure, side_by_side
from benchmarks.upstream_recipe import chunked, embedding_seconds

PARSE = """
import json, pathlib
for path in pathlib.Path.home().rglob("*.jsonl"):
    for line in path.open("rb"):
        try:
            json.loads(line)
        except ValueError:
            pass
"""


def measure(bench: Bench) -> list[Figure]:
    indexed = bench.machine(like=bench.indexed.home)
    indexed.funes("index")
    idle_s, import_s = side_by_side(lambda: indexed.funes("index"), lambda: indexed.python("import dagster"), rounds=9)
    full_s, peak_mb = bench.machine(like=bench.transcripts).seconds_and_peak_mb(FUNES, "index")
    return [
        *_by_words(bench, "the corpus", bench.transcripts, rounds=5),
        *_by_words(bench, "ten times the corpus", multiplied_transcripts(bench, 10), rounds=1),
        Figure("fully indexed, the corpus", full_s, "s", "upstream's recipe", embedding_seconds(chunked(bench.texts))),
        Figure("fully indexed, the corpus: peak memory", peak_mb, "MB"),
        Figure("index with nothing new", idle_s, "s", "import dagster", import_s),
    ]


def _by_words(bench: Bench, name: str, transcripts: Path, rounds: int) -> list[Figure]:
    machine = bench.machine(like=transcripts)
    peaks = []

    def from_nothing(folder: str, *command: object) -> None:
        shutil.rmtree(machine.home / folder, ignore_errors=True)
        peaks.append(machine.seconds_and_peak_mb(*command)[1])

    rivals = {"json.loads of every line": lambda: machine.python(PARSE)}
    if (bench.programs / "deja").exists():
        rivals["deja-vu"] = lambda: from_nothing(".cache", "env", "-u", "XDG_CACHE_HOME", "deja", "index")
    ours, *theirs = side_by_side(
        lambda: from_nothing("funes-home", FUNES, "index", "--no-embed"), *rivals.values(), rounds=rounds
    )
    return [
        *(Figure(f"searchable by words, {name}", ours, "s", *rival) for rival in zip(rivals, theirs, strict=True)),
        Figure(f"searchable by words, {name}: peak memory", peaks[0], "MB"),
    ]
