"""What every benchmark shares: scratch machines, the corpus, timers and the shape of a figure."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from recall_service.settings import Settings, load_settings

FUNES = Path(sys.executable).with_name("funes")
PASSED_ON = (
    "LANG",
    "LANCE_",
    "ORT_DISABLE_TELEMETRY",
    "DAGSTER_DISABLE_TELEMETRY",
    "BENCH_",
    "HF_HUB_",
    "SSL_",
    "REQUESTS_CA",
    "CURL_CA",
    "HTTP",
    "http",
    "NO_PROXY",
    "no_proxy",
)
LARGE_CHUNKS = int(os.environ.get("BENCH_CHUNKS", 1_000_000))
_MEASURE = """
import contextlib, resource, subprocess, sys, threading, time, psutil

def watch():
    while not time.sleep(0.25):
        with contextlib.suppress(psutil.Error):
            sizes.append(sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))

sizes = []
threading.Thread(target=watch, daemon=True).start()
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - started, max([largest, *sizes]) / 1e6)
"""


@dataclass(frozen=True)
class Figure:
    """One measurement, and what it was measured against in the same run."""

    name: str
    value: float
    unit: str
    against: str | None = None
    against_value: float | None = None


class Machine:
    """A scratch home. Nothing run in it sees a real agent's folder or program."""

    def __init__(self, bench: "Bench", home: Path, **variables: str) -> None:
        self.home = home
        self.env = {name: value for name, value in os.environ.items() if name.startswith(PASSED_ON)} | {
            "PATH": str(bench.programs),
            "HOME": str(home),
            "FUNES_HOME": str(home / "funes-home"),
            "XDG_CACHE_HOME": str(bench.cache),
            "HF_HUB_CACHE": str(bench.cache / "huggingface" / "hub"),
            **variables,
        }

    @property
    def settings(self) -> Settings:
        return load_settings(self.env)

    def call(self, *command: object, stdin: str = "") -> str:
        words = [str(word) for word in command]
        done = subprocess.run(words, env=self.env, cwd=self.home, input=stdin.encode(), capture_output=True)
        if done.returncode:
            raise RuntimeError(f"{' '.join(words)} failed: {done.stderr.decode()[-1000:]}")
        return done.stdout.decode()

    def seconds_and_peak_mb(self, *command: object) -> tuple[float, float]:
        """Of the command with its workers, measured from a small process: a child starts at its parent's size."""
        elapsed_s, peak_mb = map(float, self.call(sys.executable, "-c", _MEASURE, *command).split())
        return elapsed_s, peak_mb

    def funes(self, *args: object, stdin: str = "") -> str:
        return self.call(FUNES, *args, stdin=stdin)

    def python(self, code: str) -> str:
        return self.call(sys.executable, "-c", code)


@dataclass
class Bench:
    data: Path
    """The folder with corpus.tar.xz, questions.jsonl and locomo10.json."""
    scratch: Path
    cache: Path

    @cached_property
    def programs(self) -> Path:
        folder = self.scratch / "bin"
        folder.mkdir(exist_ok=True)
        for name in ("sh", "env", "git", "uname", "trufflehog", "deja", "funes-upstream"):
            if (found := shutil.which(name)) and not (folder / name).exists():
                (folder / name).symlink_to(found)
        return folder

    @cached_property
    def transcripts(self) -> Path:
        """The corpus as a home folder."""
        with tarfile.open(self.data / "corpus.tar.xz") as archive:
            archive.extractall(self.scratch / "corpus", filter="data")
        return self.scratch / "corpus" / "home"

    @cached_property
    def questions(self) -> list[dict]:
        return json_lines((self.data / "questions.jsonl").read_text(encoding="utf-8"))

    @cached_property
    def indexed(self) -> Machine:
        """The corpus, fully indexed. Leave it as it is: `machine(like=bench.indexed.home)` gives a copy to change."""
        machine = self.machine(like=self.transcripts)
        machine.funes("index")
        return machine

    @cached_property
    def million(self) -> Machine:
        """A memory of a million chunks, or of `BENCH_CHUNKS`. Leave it as it is, too."""
        from benchmarks.copies import multiplied_memory

        return multiplied_memory(self, LARGE_CHUNKS)

    @cached_property
    def turns(self) -> list[dict]:
        """The corpus as `funes export` gives it."""
        return json_lines(self.indexed.funes("export"))

    @property
    def texts(self) -> list[str]:
        return [block["text"] for turn in self.turns for block in turn["blocks"]]

    def machine(self, like: Path | None = None, **variables: str) -> Machine:
        home = Path(tempfile.mkdtemp(dir=self.scratch))
        if like:
            shutil.copytree(like, home, dirs_exist_ok=True)
        return Machine(self, home, **variables)


@contextmanager
def scratch_bench(data: Path) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="funes-bench-") as scratch:
        bench = Bench(data.resolve(), Path(scratch), Path(sys.prefix) / "test-cache")
        # Some benchmarks call the library in this process, which must be as far from real homes as the commands are.
        environment = bench.machine().env
        os.environ.clear()
        os.environ.update(environment)
        yield bench


def json_lines(text: str) -> list[dict]:
    return [json.loads(line) for line in text.split("\n") if line.strip()]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def side_by_side(*works: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each one's median seconds. They take turns, so that a busy moment costs them all alike."""
    timings = [[seconds(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*timings, strict=True)]
