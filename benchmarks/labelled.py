"""Questions with known answers, and scoring a ranking against them."""

import hashlib
import json
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from benchmarks.harness import Bench, Machine, json_lines
from funes_assets.curate.notes import save_note

_SPAN_TEXTS: dict[str, str] = {}
"""By digest, the spans that have been met, as hashing every window of a passage is slow."""


def our_questions(name: str) -> list[dict]:
    """Model-labelled questions over the corpus. Those named `check` are never fitted on, nor their misses read."""
    return json_lines((Path(__file__).with_name("questions") / f"{name}.jsonl").read_text(encoding="utf-8"))


def with_statements(machine: Machine, *more_sets: str) -> Machine:
    """Add the one-line statements that some questions ask for: as notes, or each in a short session of its own."""
    asked = [asked for name in ("situations-tune", "situations-check", *more_sets) for asked in our_questions(name)]
    turns = []
    for number, question in enumerate(question for question in asked if question["kind"] == "statement"):
        [statement], role = question["evidence"], question["said_by"]
        if role == "note":
            save_note(machine.settings, statement, project="handbook")
            continue
        said = [(role, statement), ("assistant", "Understood.")] if role == "user" else [(role, statement)]
        labels = {"session_id": f"statement-{number}", "ts": f"2026-03-{1 + number % 28:02}T09:00:00Z"}
        for seq, (speaker, text) in enumerate(said):
            turn = {"turn_uuid": f"{number}-{seq}", "seq": seq, "role": speaker, "harness": "claude"}
            turns.append(labels | turn | {"blocks": [{"block_type": "text", "text": text}]})
    _index_turns(machine, turns)
    return machine


def _index_turns(machine: Machine, turns: list[dict]) -> None:
    path = machine.home / "turns.funes.jsonl"
    path.write_text("".join(json.dumps(turn) + "\n" for turn in turns), encoding="utf-8")
    machine.funes("index", path)


def answers(passage: str, question: dict, label: str = "evidence") -> bool:
    """Evidence is a span's text, or its length and SHA-1, which keeps other people's words out of this project."""
    return any(_holds(passage, span) for span in question[label])


def _holds(passage: str, span: str | dict) -> bool:
    if isinstance(span, str):
        return span in passage
    if (digest := span["sha1"]) not in _SPAN_TEXTS:
        windows = (passage[at : at + span["len"]] for at in range(len(passage) - span["len"] + 1))
        _SPAN_TEXTS.update((digest, text) for text in windows if hashlib.sha1(text.encode()).hexdigest() == digest)
    return digest in _SPAN_TEXTS and _SPAN_TEXTS[digest] in passage


def rank_of_answer(passages: list[str], question: dict, label: str = "evidence") -> int:
    """From 1, or 0 if none of the first eight answers it."""
    return next((rank for rank, text in enumerate(passages[:8], 1) if answers(text, question, label)), 0)


def recall_all(machine: Machine, questions: list[dict], *flags: str) -> list[dict]:
    lines = "".join(" ".join(question["query"].split()) + "\n" for question in questions)
    return json_lines(machine.funes("recall", "-", "--json", *flags, stdin=lines))


def locomo(bench: Bench) -> Iterator[tuple[Machine, list[dict]]]:
    """Each LoCoMo conversation as a memory of its own, with the questions that name their evidence."""
    for entry in json.loads((bench.data / "locomo10.json").read_text(encoding="utf-8")):
        machine, conversation = bench.machine(), entry["conversation"]
        turns = []
        for name in filter(re.compile(r"session_\d+").fullmatch, conversation):
            when = datetime.strptime(conversation[f"{name}_date_time"], "%I:%M %p on %d %B, %Y")
            labels = {"session_id": f"D{name.removeprefix('session_')}", "ts": f"{when.isoformat()}Z", "role": "user"}
            for seq, turn in enumerate(conversation[name]):
                blocks = [{"block_type": "text", "text": f"{turn['speaker']}: {turn['text']}"}]
                turns.append(labels | {"turn_uuid": f"t{seq}", "seq": seq, "harness": "locomo", "blocks": blocks})
        _index_turns(machine, turns)
        cited = ((qa["question"], re.findall(r"(D\d+):(\d+)", " ".join(qa["evidence"]))) for qa in entry["qa"])
        yield machine, [{"query": query, "turns": {(s, int(n) - 1) for s, n in ids}} for query, ids in cited if ids]
