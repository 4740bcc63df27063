"""Fitting a ranker so that a softmax over each pool gives its answers the most: first the weights, then the trees."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.optimize import minimize

from recall_service.search.ranker import Fitted, Tree

SHRINKAGE = 0.3
LEFT_TO_WEIGHTS = 0.8
"""The weights are scaled by this, which leaves the trees something to say."""
TREES, DEPTH, RATE, LEAF_SHRINKAGE = 200, 4, 0.06, 10.0
THRESHOLDS, SIGNALS_A_TREE = 15, 0.3
IN_REACH_POINTS = 7
"""The trees learn from the candidates this close to the best. The rest are nine tenths of the work."""
Lesson = tuple[Mapping[str, np.ndarray], np.ndarray, float]
"""A pool's signals, which of its rows are right, and how much it counts."""


class _Pools:
    """End to end, so that each step is one operation on all of them."""

    def __init__(self, right: np.ndarray, pool_of: np.ndarray, counts: np.ndarray) -> None:
        self.right, self.pool_of, self.counts = right, pool_of, counts

    def loss(self, points: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """With its slope and its curvature at each row."""
        odds = np.exp(points - self.best(points))
        chances = odds / np.bincount(self.pool_of, odds)[self.pool_of]
        found, counts = np.bincount(self.pool_of, chances * self.right), self.counts[self.pool_of]
        slope = counts * chances * (1 - self.right / found[self.pool_of])
        return -self.counts @ np.log(found), slope, counts * chances * (1 - chances)

    def best(self, points: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(points, np.flatnonzero(np.diff(self.pool_of, prepend=-1)))[self.pool_of]


def fit(lessons: Sequence[Lesson]) -> Fitted:
    lessons = [lesson for lesson in lessons if lesson[1].any()]
    names = list(lessons[0][0])
    values = np.array([np.concatenate([signals[name] for signals, _, _ in lessons]) for name in names], np.float32)
    _, rights, counts = zip(*lessons, strict=True)
    pool_of = np.repeat(np.arange(len(lessons)), [len(right) for right in rights])
    pools = _Pools(np.concatenate(rights), pool_of, np.array(counts))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        total, slope, _ = pools.loss((weights.astype(np.float32) @ values).astype(np.float64))
        return total + SHRINKAGE * weights @ weights, values @ slope.astype(np.float32) + 2 * SHRINKAGE * weights

    best = minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B", options={"ftol": 1e-5}).x
    weights = np.round(LEFT_TO_WEIGHTS * best, 2) + 0
    points = weights @ values
    near = pools.right | (points > pools.best(points) - IN_REACH_POINTS * LEFT_TO_WEIGHTS)
    pools = _Pools(pools.right[near], pool_of[near], pools.counts)
    trees = list(_trees(names, values[:, near], points[near], pools))
    return Fitted(dict(zip(names, weights.tolist(), strict=True)), trees)


def _trees(names: list[str], values: np.ndarray, points: np.ndarray, pools: _Pools) -> Iterator[Tree]:
    rng, thresholds = np.random.default_rng(0), list(map(_thresholds, values))
    bins = [np.searchsorted(cuts, row) for cuts, row in zip(thresholds, values, strict=True)]
    for _ in range(TREES):
        _, slope, curvature = pools.loss(points)
        offered = rng.choice(len(names), round(SIGNALS_A_TREE * len(names)), replace=False)
        leaves, asked = np.zeros(len(points), int), []
        for depth in range(DEPTH):
            gains = [_gains(leaves * (THRESHOLDS + 1) + bins[at], 2**depth, slope, curvature) for at in offered]
            place, cut = np.unravel_index(np.argmax(gains), np.shape(gains))
            signal = offered[place]
            cut = min(cut, len(thresholds[signal]) - 1)
            leaves = 2 * leaves + (bins[signal] > cut)
            asked.append((names[signal], float(thresholds[signal][cut])))
        pull, resistance = (np.bincount(leaves, part, 2**DEPTH) for part in (slope, curvature))
        steps = np.round(-RATE * pull / (resistance + LEAF_SHRINKAGE), 3) + 0
        points = points + steps[leaves]
        yield Tree([name for name, _ in asked], [threshold for _, threshold in asked], steps.tolist())


def _thresholds(values: np.ndarray) -> np.ndarray:
    """Most signals are mostly 0, so the quantiles are those of the other values."""
    others = values[values != 0] if values.any() else values
    quantiles = np.quantile(others, np.linspace(0, 1, THRESHOLDS + 1)[1:-1])
    return np.unique(np.round(np.array([0, *quantiles], np.float64), 3))


def _gains(cells: np.ndarray, leaves: int, slope: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """What splitting every leaf at each threshold would take off the loss, but for a constant."""
    pull, resistance = (
        np.bincount(cells, part, leaves * (THRESHOLDS + 1)).reshape(leaves, -1).cumsum(axis=1)
        for part in (slope, curvature)
    )
    below = pull**2 / (resistance + LEAF_SHRINKAGE)
    above = (pull[:, -1:] - pull) ** 2 / (resistance[:, -1:] - resistance + LEAF_SHRINKAGE)
    return (below + above).sum(axis=0)
