"""Every command from a shell, with no resident service, at a million chunks and on the corpus.

`BENCH_WHOLE=1` adds those that must read all text, and those of a bound host, whose first push does.
"""

import os
import subprocess
import uuid
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.harness import FUNES, LARGE_CHUNKS, Bench, Figure, Machine, side_by_side
from benchmarks.hook import append_turn, hook_command, new_transcript, wait_for_worker
from recall_service.store.memory import Memory

ROUNDS = 3
Work = Callable[[], object]
Timed = Iterator[tuple[str, Work, int]]
"""Each one's name, and how many rounds it gets."""


def measure(bench: Bench) -> list[Figure]:
    # TruffleHog's start-up is the same at any size, and would hide what grows.
    machines = [bench.machine(like=one.home, FUNES_GATE_SCANNERS="builtin") for one in (bench.million, bench.indexed)]
    figures = []
    for (name, large, rounds), (_, small, _) in zip(*map(_commands, machines), strict=True):
        large_s, small_s = side_by_side(large, small, rounds=rounds)
        figures.append(Figure(f"{LARGE_CHUNKS:,} chunks: {name}", large_s, "s", "the corpus", small_s))
    return figures


def _commands(machine: Machine) -> Timed:
    machine.funes("index")
    sessions = _sessions(machine)
    reads = [
        ("recall", "why did we drop the job queue"),
        ("sessions",),
        *((name, sessions[0]) for name in ("get", "sketch", "handoff")),
        ("scan", "ECONNRESET"),
        ("journal", "--since", "2026-06-15", "--until", "2026-06-17"),
        ("blame", "README.md"),
        ("fix", "ModuleNotFoundError: No module named 'yaml'"),
        *((name,) for name in ("status", "projects", "secrets", "usage", "history")),
    ]
    yield from ((command[0], partial(machine.funes, *command), ROUNDS) for command in reads)
    yield "index, with nothing new", partial(machine.funes, "index"), ROUNDS
    yield "a turn indexed and embedded by the hook", partial(_turn, machine), ROUNDS
    yield from _writes(machine, sessions, "")
    yield "note list", partial(machine.funes, "note", "list"), ROUNDS
    # Its status says whether agents are set up, and here none is.
    yield "doctor", partial(subprocess.run, [FUNES, "doctor"], env=machine.env, capture_output=True), 1
    if os.environ.get("BENCH_WHOLE"):
        yield "export", partial(subprocess.run, [FUNES, "export"], env=machine.env, stdout=subprocess.DEVNULL), 1
        yield "scrub --dry-run", partial(machine.funes, "scrub", "--dry-run"), 1
        machine.funes("bind", machine.home / "remote", "--yes")
        yield "the first push", partial(machine.funes, "push", "--yes"), 1
        yield from ((f"{name}, bound", partial(machine.funes, name), ROUNDS) for name in ("status", "pull", "push"))
        yield from _writes(machine, sessions, ", bound")


def _writes(machine: Machine, sessions: list[str], suffix: str) -> Timed:
    yield f"note save{suffix}", lambda: machine.funes("note", "save", stdin=f"Keep {uuid.uuid4()}."), ROUNDS
    yield f"forget a session{suffix}", lambda: machine.funes("forget", sessions.pop(), "--yes"), ROUNDS


def _turn(machine: Machine) -> None:
    """To the worker's exit, which comes after its second look, a second later."""
    append_turn(new_transcript(machine), f"The release is called {uuid.uuid4()}.")
    machine.call(*hook_command(machine))
    wait_for_worker(machine)


def _sessions(machine: Machine) -> list[str]:
    """The corpus's own, which both memories hold. They are the oldest rows, so the largest index segments have them."""
    rows = Memory(machine.settings.memory_dir).select(["session_id"], "parent_session_id IS NULL", limit=15_000)
    return sorted(rows["session_id"].unique().to_pylist())
