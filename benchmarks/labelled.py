"""Questions with known answers, and scoring a ranking against them."""

import hashlib
import json
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from benchmarks.harness import Bench, Machine, json_lines


def our_questions(name: str) -> list[dict]:
    """`tune`, `check` or `unanswerable`: model-labelled questions over the corpus."""
    return json_lines((Path(__file__).with_name("questions") / f"{name}.jsonl").read_text(encoding="utf-8"))


def answers(passage: str, question: dict) -> bool:
    """Evidence is a span's text, or its length and SHA-1, which keeps other people's words out of this project."""
    for span in question["evidence"]:
        if isinstance(span, str):
            if span in passage:
                return True
            continue
        windows = (passage[at : at + span["len"]] for at in range(len(passage) - span["len"] + 1))
        if any(hashlib.sha1(window.encode()).hexdigest() == span["sha1"] for window in windows):
            return True
    return False


def rank_of_answer(passages: list[str], question: dict) -> int:
    """From 1, or 0 if none of the first eight answers it."""
    return next((rank for rank, text in enumerate(passages[:8], 1) if answers(text, question)), 0)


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
        path = machine.home / "conversation.funes.jsonl"
        path.write_text("".join(json.dumps(turn) + "\n" for turn in turns), encoding="utf-8")
        machine.funes("index", path)
        cited = ((qa["question"], re.findall(r"(D\d+):(\d+)", " ".join(qa["evidence"]))) for qa in entry["qa"])
        yield machine, [{"query": query, "turns": {(s, int(n) - 1) for s, n in ids}} for query, ids in cited if ids]
