"""Real prompts, each meeting only its past, and the prompt hook's time, beside deja-vu if it is on the PATH."""

import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from benchmarks.harness import FUNES, Bench, Figure, Machine
from benchmarks.replay import GrowingHistory, Prompt, labelled_prompts, scores
from funes_assets.ingest.run import ingest
from pipelines.cli.resident import client
from recall_service.reports.service import stop_service
from recall_service.store.compaction import compact
from recall_service.store.memory import Memory
from recall_service.store.state import write_state
from recall_service.store.vectors import pending_chunks, put_vectors, vectors_by_text

WARMING = json.dumps({"prompt": "Which release renamed the exporter and its settings?"})


class Run(NamedTuple):
    seconds: float
    """From start to exit."""
    text: str


def measure(bench: Bench) -> list[Figure]:
    """Through the installed hooks, so a reminder that comes too late counts as silence."""
    embedded = Memory(bench.indexed.settings.memory_dir)
    prompts, has_deja = labelled_prompts(embedded, "check"), (bench.programs / "deja").exists()
    ours, theirs = zip(*fired(bench, embedded, prompts, has_deja), strict=True)
    our_scores, their_scores = (scores(prompts, [run.text for run in runs]) for runs in (ours, theirs))
    against = {name: ("deja-vu", value) for name, value in their_scores.items() if has_deja}
    figures = [Figure(name, value, "%", *against.get(name, ())) for name, value in our_scores.items()]
    timed = [(1000 * one.seconds, 1000 * other.seconds) for one, other in zip(ours, theirs, strict=True)]
    for when, rounds in (("warm", timed[::2]), ("first after a new turn", timed[1::2])):
        for name, share in (("median", 0.5), ("90th percentile", 0.9)):
            ours_ms, theirs_ms = np.quantile(rounds, share, axis=0).tolist()
            other = "deja-vu" if has_deja else "python -c pass"
            figures.append(Figure(f"prompt hook, {when}, {name}", ours_ms, "ms", other, theirs_ms))
    return figures


def fired(bench: Bench, embedded: Memory, prompts: list[Prompt], has_deja: bool) -> Iterator[list[Run]]:
    """Our hook and the other for each prompt, with the service up. Every other is the first query after new turns."""
    machine = bench.machine()
    home = str(machine.settings.create_home())
    hooks = (
        [FUNES, "hook", "--agent", "claude", "--event", "prompt"],
        ["deja", "hook-prompt"] if has_deja else [sys.executable, "-c", "pass"],
    )
    try:
        machine.call(*hooks[0], stdin=WARMING)
        client.request(home, "ping", None, silence_s=60)
        for number, payload in enumerate(_replayed(bench, machine, embedded, prompts)):
            if has_deja:
                machine.call("deja", "index")
            if number % 2 == 0:
                warming = json.dumps(json.loads(WARMING) | {"cwd": prompts[number].block.cwd})
                with mock.patch.dict(os.environ, machine.env):
                    client.request(home, "remind", ("claude", "prompt", warming.encode()), silence_s=60)
            yield [_run(machine, hook, payload) for hook in hooks]
    finally:
        stop_service(Path(home))


def _run(machine: Machine, hook: list[object], payload: str) -> Run:
    began = time.perf_counter()
    reply = machine.call(*hook, stdin=payload)
    return Run(time.perf_counter() - began, _context(reply))


def _replayed(bench: Bench, machine: Machine, embedded: Memory, prompts: list[Prompt]) -> Iterator[str]:
    """Each prompt's payload, once what came before it is indexed as the worker does it. The vectors are copied."""
    history, model = GrowingHistory(bench.transcripts, machine.home), embedded.state.model
    memory = Memory(machine.settings.memory_dir)
    for prompt in prompts:
        history.advance(prompt.block.ts_ms)
        with mock.patch.dict(os.environ, machine.env):
            ingest(machine.settings)
        write_state(memory.folder, embedded.state)
        pending = pending_chunks(memory, model, tools=False)
        put_vectors(memory, model, vectors_by_text(embedded, model, pending["text_hash"].to_pylist()), pending)
        compact(memory, mid_session=True)
        yield _payload(prompt)


def _payload(prompt: Prompt) -> str:
    return json.dumps({"session_id": prompt.block.session_id, "cwd": prompt.block.cwd, "prompt": prompt.block.text})


def _context(reply: str) -> str:
    return json.loads(reply).get("hookSpecificOutput", {}).get("additionalContext", "") if reply.strip() else ""
