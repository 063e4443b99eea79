"""Pearson's and Spearman's correlation, for regression."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from clue_ft.answers.metrics.base import CountedMetric, WeightedMetric
from clue_ft.data.examples import Example


class Correlation(CountedMetric):
    def __init__(self, function: Literal["pearsonr", "spearmanr"]) -> None:
        self._function = function

    def example_scores(self, answers: Sequence[Any], examples: Sequence[Example]) -> np.ndarray:
        """1 less the error, as a share of the gold numbers' range."""
        golds = [example.gold for example in examples]
        return (1 - np.abs(np.subtract(answers, golds)) / (np.ptp(golds) or 1)).clip(0)

    def weighted(self, answers: Sequence[Any], examples: Sequence[Example]) -> WeightedMetric:
        from scipy import stats  # slow to import

        pairs, correlate = np.array([answers, [e.gold for e in examples]], float), getattr(stats, self._function)

        def metric(weights: np.ndarray) -> float:
            sample = pairs.repeat(weights, axis=1)
            # A constant is correlated with nothing.
            return 100 * float(correlate(*sample).statistic) if np.ptp(sample, axis=1).all() else 0.0

        return metric
