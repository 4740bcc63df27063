"""How soon history can be searched, against deja-vu when it is on the PATH, and how much of that work is serial."""

import os
import shutil
import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.copies import multiplied_transcripts
from benchmarks.harness import FUNES, Bench, Figure, Machine, side_by_side

BY_WORDS = (FUNES, "index", "--no-embed")


def measure(bench: Bench) -> list[Figure]:
    indexed, larger = bench.machine(like=bench.indexed.home), multiplied_transcripts(bench, 10)
    indexed.funes("index")
    [idle_s] = side_by_side(lambda: indexed.funes("index"))
    full_s, peak_mb = bench.machine(like=bench.transcripts).seconds_and_peak_mb(FUNES, "index")
    return [
        *_by_words(bench, "the corpus", bench.transcripts, rounds=5),
        *_by_words(bench, "ten times the corpus", larger, rounds=3),
        *_cpu_shares(bench.machine(like=larger)),
        Figure("fully indexed, the corpus", full_s, "s"),
        Figure("fully indexed, the corpus: peak memory", peak_mb, "MB"),
        Figure("index with nothing new", idle_s, "s"),
    ]


def _by_words(bench: Bench, name: str, transcripts: Path, rounds: int) -> list[Figure]:
    machine = bench.machine(like=transcripts)
    commands = {"funes-home": BY_WORDS}
    if (bench.programs / "deja").exists():
        commands[".cache"] = ("env", "-u", "XDG_CACHE_HOME", "deja", "index")

    def from_nothing(folder: str) -> tuple[float, float]:
        shutil.rmtree(machine.home / folder, ignore_errors=True)
        return machine.seconds_and_peak_mb(*commands[folder])

    runs = zip(*([*map(from_nothing, commands)] for _ in range(rounds)), strict=True)
    ours, *rivals = ([*map(statistics.median, zip(*taken, strict=True))] for taken in runs)
    return [
        Figure(f"searchable by words, {name}{what}", ours[at], unit, *(("deja-vu", rivals[0][at]) if rivals else ()))
        for at, (what, unit) in enumerate((("", "s"), (": peak memory", "MB")))
    ]


def _cpu_shares(machine: Machine) -> list[Figure]:
    """More cores speed up the workers and Lance's own threads, and not the Python threads of the first process."""
    python_threads_s: dict[int, float] = {}
    before = os.times()
    with subprocess.Popen(BY_WORDS, env=machine.env, cwd=machine.home, stdout=subprocess.DEVNULL) as running:
        process = psutil.Process(running.pid)
        while running.poll() is None:
            with suppress(psutil.Error, OSError):
                for thread in process.threads():
                    if Path(f"/proc/{running.pid}/task/{thread.id}/comm").read_text().strip() == process.name():
                        python_threads_s[thread.id] = thread.user_time + thread.system_time
            time.sleep(0.05)
    total_s = sum(os.times()[2:4]) - sum(before[2:4])
    return [
        Figure("ten times the corpus: serial CPU time", sum(python_threads_s.values()), "CPU s", "all of it", total_s)
    ]
