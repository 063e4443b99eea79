"""F1 for multi-label classification."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clue_ft.answers.metrics.base import CountedMetric, WeightedMetric
from clue_ft.data.examples import Example


class LabelF1(CountedMetric):
    """Micro F1 pools all labels' counts. Macro F1 is the mean over the labels that are predicted or gold anywhere."""

    def __init__(self, macro: bool) -> None:
        self._macro = macro

    def example_scores(self, answers: Sequence[Any], examples: Sequence[Example]) -> np.ndarray:
        """Each text's own F1. No label where there is none is right."""
        pairs = [(set(answer), set(example.gold)) for answer, example in zip(answers, examples, strict=True)]
        return np.array([2 * len(own & gold) / (len(own) + len(gold)) if own or gold else 1.0 for own, gold in pairs])

    def weighted(self, answers: Sequence[Any], examples: Sequence[Example]) -> WeightedMetric:
        numbers: dict[str, int] = {}
        marks = [  # for each label that an example has on either side
            (row, numbers.setdefault(label, len(numbers)), label in answer, label in example.gold)
            for row, (answer, example) in enumerate(zip(answers, examples, strict=True))
            for label in sorted({*answer, *example.gold})
        ]
        rows, labels, predicted, gold = np.array(marks, dtype=int).reshape(-1, 4).T
        pools, counts = labels if self._macro else 0 * labels, (2 * predicted * gold, predicted + gold)

        def metric(weights: np.ndarray) -> float:
            right, total = (np.bincount(pools, count * weights[rows]) for count in counts)
            return 100 * float(np.mean(right[total > 0] / total[total > 0])) if total.any() else 0.0

        return metric
