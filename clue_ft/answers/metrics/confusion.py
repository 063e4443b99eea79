"""Metrics of the confusion matrix: macro F1, weighted F1 and the Matthews correlation coefficient (MCC)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clue_ft.answers.metrics.base import CountedMetric, WeightedMetric
from clue_ft.data.examples import Example


class ConfusionMetric(CountedMetric):
    """As scikit-learn defines them: over the classes that occur among the answers or the gold labels."""

    def __init__(self, formula: Callable[[np.ndarray, np.ndarray, np.ndarray], float]) -> None:
        """`formula` takes each class's number of right, predicted and gold examples."""
        self._formula = formula

    def weighted(self, answers: Sequence[Any], examples: Sequence[Example]) -> WeightedMetric:
        classes, indices = np.unique([*map(str, answers), *(str(e.gold) for e in examples)], return_inverse=True)
        predicted, gold = indices.reshape(2, -1)

        def metric(weights: np.ndarray) -> float:
            sides = (gold, weights * (predicted == gold)), (predicted, weights), (gold, weights)
            counts = np.array([np.bincount(side, counted, len(classes)) for side, counted in sides])
            return 100 * float(self._formula(*counts[:, counts.any(axis=0)]))

        return metric


def macro_f1(right: np.ndarray, predicted: np.ndarray, gold: np.ndarray) -> float:
    return np.mean(2 * right / (predicted + gold))


def weighted_f1(right: np.ndarray, predicted: np.ndarray, gold: np.ndarray) -> float:
    return np.average(2 * right / (predicted + gold), weights=gold)


def mcc(right: np.ndarray, predicted: np.ndarray, gold: np.ndarray) -> float:
    total = gold.sum()
    spread = (total**2 - predicted @ predicted) * (total**2 - gold @ gold)
    return (right.sum() * total - predicted @ gold) / np.sqrt(spread) if spread else 0.0
