"""What a metric is: a score for a whole split, for each example, and for a weighted sample of the examples."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clue_ft.data.examples import Example

WeightedMetric = Callable[[np.ndarray], float]  # how often each example counts -> the metric


class Metric(ABC):
    @abstractmethod
    def __call__(self, answers: Sequence[Any], examples: Sequence[Example]) -> float: ...

    def example_scores(self, answers: Sequence[Any], examples: Sequence[Example]) -> np.ndarray:
        """Each answer's own score, from 0 to 1, for error analysis."""
        return np.array([answer == example.gold for answer, example in zip(answers, examples, strict=True)], float)

    def weighted(self, answers: Sequence[Any], examples: Sequence[Example]) -> WeightedMetric:
        """The metric as a function of example weights, for slices and the bootstrap. By default rows are repeated."""

        def metric(weights: np.ndarray) -> float:
            rows = np.repeat(np.arange(len(weights)), weights).tolist()
            return self([answers[row] for row in rows], [examples[row] for row in rows])

        return metric

    def resampled(self, answers: Sequence[Any], examples: Sequence[Example], weights: np.ndarray) -> np.ndarray:
        """The metric under each row of `weights`, which is [samples, examples]."""
        metric = self.weighted(answers, examples)
        return np.array([metric(row.astype(int)) for row in weights])


class MeanMetric(Metric):
    """A metric that is the mean of its example scores."""

    def __call__(self, answers: Sequence[Any], examples: Sequence[Example]) -> float:
        return 100 * sum(self.example_scores(answers, examples).tolist()) / len(examples)

    def weighted(self, answers: Sequence[Any], examples: Sequence[Example]) -> WeightedMetric:
        scores = self.example_scores(answers, examples)
        return lambda weights: 100 * float(scores @ weights / weights.sum())

    def resampled(self, answers: Sequence[Any], examples: Sequence[Example], weights: np.ndarray) -> np.ndarray:
        columns = np.array([self.example_scores(answers, examples), np.ones(len(examples))], weights.dtype)
        totals, counts = (weights @ columns.T).T.astype(float)
        return 100 * totals / counts


class CountedMetric(Metric):
    """A metric whose inputs are prepared once, and then weighted many times."""

    def __call__(self, answers: Sequence[Any], examples: Sequence[Example]) -> float:
        return self.weighted(answers, examples)(np.ones(len(examples), dtype=int))

    @abstractmethod
    def weighted(self, answers: Sequence[Any], examples: Sequence[Example]) -> WeightedMetric: ...
