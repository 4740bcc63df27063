"""What a turn pays for the hook, how soon the turn can be recalled, and fifty hooks at once."""

import fcntl
import json
import statistics
import subprocess
import time
import uuid
from pathlib import Path

import psutil

from benchmarks.harness import FUNES, Bench, Figure, Machine, seconds, side_by_side
from recall_service.search.recall import Recaller
from recall_service.search.request import RecallRequest
from recall_service.store.memory import Memory

ROUNDS = 7
LARGE_BYTES = 50_000_000
AT_ONCE = 50
POLL_S = 0.01


def measure(bench: Bench) -> list[Figure]:
    machine = bench.machine(like=bench.indexed.home)
    large = new_transcript(machine)
    while large.stat().st_size < LARGE_BYTES:
        append_turn(large, " ".join(f"step {uuid.uuid4().int % 9973} passed" for _ in range(1000)), "tool_result")
    machine.funes("index", "--no-embed")
    return [
        _until_recalled(machine, new_transcript(machine), "turn recallable after the hook"),
        _until_recalled(machine, large, "turn recallable after the hook, ending a 50 MB transcript"),
        _return_time(machine),
        *_at_once(machine),
    ]


def _return_time(machine: Machine) -> Figure:
    """Each hook finds no worker, as after most turns, so it has to start one."""
    rounds = []
    for _ in range(ROUNDS):
        rounds.append(
            side_by_side(lambda: machine.python("pass"), lambda: machine.call(*hook_command(machine)), rounds=1)
        )
        wait_for_worker(machine)
    bare_s, hook_s = map(statistics.median, zip(*rounds, strict=True))
    return Figure("hook returns", hook_s * 1000, "ms", "python -c pass", bare_s * 1000)


def _until_recalled(machine: Machine, transcript: Path, name: str) -> Figure:
    recaller = Recaller(machine.settings)
    recaller.warm_up()

    def fire_and_wait() -> None:
        version = recaller.memory.chunks().version
        machine.call(*hook_command(machine))
        give_up = time.monotonic() + 60
        while recaller.memory.chunks().version == version and time.monotonic() < give_up:
            time.sleep(POLL_S)

    waits_s = []
    for _ in range(ROUNDS):
        append_turn(transcript, f"The release is called {(word := _new_word())}.")
        waits_s.append(seconds(fire_and_wait))
        if not any(word in hit.text for hit in recaller.recall(RecallRequest(query=word)).hits):
            raise RuntimeError("The turn was not recalled after the worker's first commit.")
        wait_for_worker(machine)
    return Figure(name, statistics.median(waits_s), "s")


def _at_once(machine: Machine) -> list[Figure]:
    memory, transcript = Memory(machine.settings.memory_dir), new_transcript(machine)
    hooks, most_workers = [], 0
    for _ in range(AT_ONCE):
        append_turn(transcript, _new_word())
        hooks.append(subprocess.Popen(hook_command(machine), env=machine.env, stdin=subprocess.DEVNULL))
    while (workers := _count_workers(machine)) or any(hook.poll() is None for hook in hooks):
        most_workers = max(most_workers, workers)
        time.sleep(POLL_S)
    wait_for_worker(machine)
    stored = memory.count(f"session_id = '{transcript.stem}'")
    return [
        Figure(f"most workers alive, {AT_ONCE} hooks at once", most_workers, "workers"),
        Figure(f"chunks stored, {AT_ONCE} hooks at once", stored, "chunks", "turns written", AT_ONCE),
    ]


def _count_workers(machine: Machine) -> int:
    home = str(machine.settings.home)
    running = (process.info for process in psutil.process_iter(["cmdline", "cwd"]))
    return sum("funes_assets.worker.main" in (info["cmdline"] or ()) and info["cwd"] == home for info in running)


def hook_command(machine: Machine) -> list[str]:
    return [str(FUNES), "hook", "--agent", "claude", "--home", str(machine.settings.home), "--event", "turn"]


def wait_for_worker(machine: Machine) -> None:
    with (machine.settings.home / "hook/worker.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)


def new_transcript(machine: Machine) -> Path:
    path = machine.home / ".claude/projects/-srv-bench" / f"{uuid.uuid4()}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


def append_turn(transcript: Path, text: str, kind: str = "text") -> None:
    block = {"type": kind, "text": text} if kind == "text" else {"type": kind, "tool_use_id": "call", "content": text}
    envelope = {"type": "user", "uuid": str(uuid.uuid4()), "sessionId": transcript.stem, "cwd": "/srv/bench"}
    record = envelope | {"timestamp": "2026-10-19T09:00:00.000Z", "message": {"role": "user", "content": [block]}}
    with transcript.open("a", encoding="utf-8") as file:
        file.write(json.dumps(record) + "\n")


def _new_word() -> str:
    return "".join(chr(ord("a") + byte % 26) for byte in uuid.uuid4().bytes[:10])
