"""The fitted ranker: a weighted sum of the signals, corrected by small trees.

Its result is a log of odds: one point more makes a passage e times as likely to be the answer.
`python -m benchmarks.fit_ranking` writes ranker.json.
"""

import functools
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from recall_service.search.candidates import Scores

RANKER_FILE = Path(__file__).with_name("ranker.json")


class Tree(msgspec.Struct, frozen=True, array_like=True):
    """It asks every chunk the same questions, so all trees are worked out in one step."""

    signals: list[str]
    thresholds: list[float]
    points: list[float]
    """For each way of answering. A signal above its threshold is a one, and the first is the highest bit."""


class Fitted(msgspec.Struct, frozen=True):
    weights: dict[str, float]
    trees: list[Tree]
    confidence: dict[str, float] = {}
    """A weight for each sign that the answer was found. Where their sum is below 0, the reply is weak."""


class Ranker:
    def __init__(self, fitted: Fitted) -> None:
        self.confidence = fitted.confidence
        self._names = list(fitted.weights)
        self._weights = np.array(list(fitted.weights.values()))
        self._asked = np.array([[self._names.index(name) for name in tree.signals] for tree in fitted.trees])
        self._thresholds = np.array([tree.thresholds for tree in fitted.trees])[:, :, None]
        self._points = np.array([tree.points for tree in fitted.trees])
        self._bits = 2 ** np.arange(self._asked.shape[1])[::-1, None]

    def points(self, signals: Mapping[str, Scores]) -> Scores:
        values = np.array([signals[name] for name in self._names])
        leaves = ((values[self._asked] > self._thresholds) * self._bits).sum(axis=1)
        points: Scores = self._weights @ values + np.take_along_axis(self._points, leaves, axis=1).sum(axis=0)
        return points


@functools.cache
def load_ranker() -> Ranker:
    return Ranker(msgspec.json.decode(RANKER_FILE.read_bytes(), type=Fitted))
