"""Fit the ranker and its confidence, and write recall_service/search/ranker.json: python -m benchmarks.fit_ranking DATA

It prints the scores under cross-validation, each question ranked by a fit that saw nothing of its project.
"""

import statistics
import sys
from collections import Counter, defaultdict
from pathlib import Path

import msgspec
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.boosting import fit
from benchmarks.examples import Example, examples
from benchmarks.harness import scratch_bench
from recall_service.search.judging import SHOWN, signs_of_an_answer
from recall_service.search.ranker import RANKER_FILE, Fitted, Ranker
from recall_service.search.signals import read_signals

COUNTS = {"written": 1.0, "copied": 0.3, "small": 0.3, "without vectors": 0.2, "chat": 0.3}
"""How much one question of each source counts, so that the many cheap ones do not drown the written ones."""
FOLDS = 5
FALSE_ALARMS = 0.08
"""The share of the answered written questions that may be called weak."""
SHRINKAGE = 0.05


def fitted_on(found: list[Example]) -> Fitted:
    signals = [read_signals(example.query, example.terms, example.pool) for example in found]
    lessons = [(read.values, each.right, COUNTS[each.source]) for read, each in zip(signals, found, strict=True)]
    folds, unseen = _folds(found), {}
    for fold in range(FOLDS):
        ranker = Ranker(fit([lesson for lesson, own in zip(lessons, folds, strict=True) if own != fold]))
        unseen |= {at: ranker.points(lessons[at][0]) for at, own in enumerate(folds) if own == fold}
    ranks = [_rank(unseen[at], example.right) for at, example in enumerate(found)]
    _report(found, ranks)
    judged = [at for at, example in enumerate(found) if example.pool.closeness.any() and example.source != "copied"]
    confidence = _confidence(
        [signs_of_an_answer(signals[at], unseen[at], found[at].pool) for at in judged],
        np.array([ranks[at] > 0 for at in judged]),
        [found[at].source for at in judged],
    )
    return msgspec.structs.replace(fit(lessons), confidence=confidence)


def _folds(found: list[Example]) -> list[int]:
    """The largest group goes first, each to the fold that has least."""
    sizes, fold_of = [0] * FOLDS, {}
    for group, size in Counter(groups := list(map(_group, found))).most_common():
        fold_of[group] = sizes.index(min(sizes))
        sizes[fold_of[group]] += size
    return [fold_of[group] for group in groups]


def _group(example: Example) -> str:
    if example.source == "chat":
        return example.question["conversation"]
    if "said_by" in example.question or not example.right.any():
        return example.question["query"]
    project = example.pool.rows["project"].filter(example.right)[0].as_py()
    return project.rpartition("/")[2].replace("-", "")


def _rank(points: np.ndarray, right: np.ndarray) -> int:
    return next((rank for rank, at in enumerate(np.argsort(-points)[:SHOWN], 1) if right[at]), 0)


def _report(found: list[Example], ranks: list[int]) -> None:
    by_kind = defaultdict(list)
    for example, rank in zip(found, ranks, strict=True):
        if example.source in ("chat", "copied") or "evidence" in example.question:
            by_kind[example.source].append(rank)
            if example.source == "written":
                by_kind[f"written, {example.question['kind']}"].append(rank)
    for name, own in sorted(by_kind.items()):
        reciprocal = statistics.fmean(1 / rank if rank else 0 for rank in own)
        print(f"{name} ({len(own)}): hit@8 {statistics.fmean(map(bool, own)):.2f}, MRR@8 {reciprocal:.3f}")


def _confidence(signs: list[dict[str, float]], answered: np.ndarray, sources: list[str]) -> dict[str, float]:
    """A logistic regression, moved so that its zero gives the false alarms allowed."""
    values = np.array([list(each.values()) for each in signs])
    counts = np.array([COUNTS["chat"] if source == "chat" else 1 for source in sources])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        sums = values @ weights
        total = counts @ (np.logaddexp(0, sums) - answered * sums) + SHRINKAGE * weights @ weights
        return total, (counts * (expit(sums) - answered)) @ values + 2 * SHRINKAGE * weights

    weights = minimize(loss, np.zeros(values.shape[1]), jac=True, method="L-BFGS-B").x
    least = np.quantile(values[answered & (np.array(sources) == "written")] @ weights, FALSE_ALARMS)
    weights[list(signs[0]).index("constant")] -= least
    return dict(zip(signs[0], np.round(weights, 2).tolist(), strict=True))


def save(fitted: Fitted) -> None:
    """A tree to a line."""
    head = msgspec.json.format(msgspec.json.encode({"weights": fitted.weights, "confidence": fitted.confidence}))
    trees = b",\n".join(b"    " + msgspec.json.encode(tree) for tree in fitted.trees)
    RANKER_FILE.write_bytes(head.removesuffix(b"\n}") + b',\n  "trees": [\n' + trees + b"\n  ]\n}\n")


if __name__ == "__main__":
    with scratch_bench(Path(sys.argv[1])) as bench:
        save(fitted_on(examples(bench)))
