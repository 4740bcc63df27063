"""Fit the weights that decide on a prompt's reminder: python -m benchmarks.fit_reminders DATA

It prints `WEIGHTS` for recall_service/agents/reminders/weighing.py. Only the prompts to tune on are read.
"""

import shutil
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import scratch_bench
from benchmarks.replay import Prompt, labelled_prompts, scores
from recall_service.agents.reminders.prompts import passages_reminder
from recall_service.agents.reminders.subjects import read_subject
from recall_service.agents.reminders.weighing import WEIGHTS, Weighing, weigh
from recall_service.search.recall import Recaller

SILENT_SHARE = 0.86
SHRINKAGE = 3.0


def fit(prompts: list[Prompt], weighed: list[Weighing], names: list[str]) -> dict[str, float]:
    """A logistic regression on standardised signals. The constant is then moved to give the wanted silence."""
    helped = np.array([bool(prompt.helps) for prompt in prompts])
    on_subject = np.array([bool(weighing.signals) for weighing in weighed])
    values = np.array([[weighing.signals.get(name, 0) for name in names] for weighing in weighed], float)
    known, spread = values[on_subject], values[on_subject].std(axis=0)
    inputs = np.column_stack([(known - known.mean(axis=0)) / spread, np.ones(len(known))])
    weights, penalty = np.zeros(len(names) + 1), np.diag([SHRINKAGE] * len(names) + [0])
    for _ in range(25):
        odds = 1 / (1 + np.exp(-inputs @ weights))
        slope = inputs.T @ (odds - helped[on_subject]) + penalty @ weights
        weights -= np.linalg.solve((inputs.T * odds * (1 - odds)) @ inputs + penalty, slope)
    weights = (weights[:-1] / spread).round(2)
    sums = np.where(on_subject, values @ weights, -1e9)
    constant = -round(float(np.quantile(sums[~helped], SILENT_SHARE)), 2)
    return {"constant": constant, **dict(zip(names, weights.tolist(), strict=True))}


def report(recaller: Recaller, basis: str) -> None:
    """A filter on time stands in for a memory that grows, which is many times quicker."""
    prompts = labelled_prompts(recaller.memory, "tune")
    blocks = [prompt.block for prompt in prompts]
    subjects = [read_subject(recaller.memory, one.project, one.session_id, one.text, one.ts_ms) for one in blocks]
    weighed = [weigh(recaller, subject, set()) for subject in subjects]
    WEIGHTS[basis] = fit(prompts, weighed, [name for name in WEIGHTS[basis] if name != "constant"])
    print(f"{basis!r}: {WEIGHTS[basis]},")
    pairs = zip(subjects, weighed, strict=True)
    given = (weighing.speaks and passages_reminder(recaller, subject, weighing, set()) for subject, weighing in pairs)
    print(scores(prompts, [reminder.text if reminder else "" for reminder in given]))


if __name__ == "__main__":
    with scratch_bench(Path(sys.argv[1])) as bench:
        report(Recaller(bench.indexed.settings), "meaning")
        without_vectors = bench.machine(like=bench.indexed.home).settings
        for table in without_vectors.memory_dir.glob("vectors_*"):
            shutil.rmtree(table)
        report(Recaller(without_vectors), "words")
