"""Precision, recall and F1 over mentions, for named entities and word segmentation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clue_ft.answers.metrics.base import CountedMetric, WeightedMetric
from clue_ft.data.examples import Example, Mentions


class MentionMetric(CountedMetric):
    """`f1`, `precision` and `recall` are micro averages over exact spans.

    `macro_f1` is CLUENER's official metric: it compares a text's sets of strings, and takes the mean over the labels.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def example_scores(self, answers: Sequence[Any], examples: Sequence[Example]) -> np.ndarray:
        """Each text's own F1. Finding nothing where there is nothing is right."""
        right, predicted, gold = _count(answers, examples, by_text=False).sum(axis=1).astype(float).T
        return np.where(predicted + gold > 0, 2 * right / np.maximum(predicted + gold, 1), 1.0)

    def weighted(self, answers: Sequence[Any], examples: Sequence[Example]) -> WeightedMetric:
        counts = _count(answers, examples, by_text=self._name == "macro_f1")

        def metric(weights: np.ndarray) -> float:
            by_label = np.tensordot(weights.astype(np.float32), counts, 1).astype(float)
            if self._name == "macro_f1":
                each = [_percent(2 * row[0], row[1] + row[2]) for row in by_label.tolist() if any(row)]
                return sum(each) / max(1, len(each))
            right, predicted, gold = by_label.sum(axis=0).tolist()
            return _percent(right, {"precision": predicted, "recall": gold, "f1": (predicted + gold) / 2}[self._name])

        return metric


def _count(answers: Sequence[Mentions], examples: Sequence[Example], by_text: bool) -> np.ndarray:
    """[examples, labels, right / predicted / gold]"""
    golds = [example.gold for example in examples]
    labels = sorted({mention.label for mentions in (*answers, *golds) for mention in mentions})
    counts = np.zeros((len(golds), len(labels), 3), dtype=np.float32)
    for row, *sides in zip(counts, answers, golds, strict=True):
        predicted, gold = ({(m.label, m.text if by_text else (m.start, m.end)) for m in side} for side in sides)
        for column, mentions in enumerate((predicted & gold, predicted, gold)):
            for label, _ in mentions:
                row[labels.index(label), column] += 1
    return counts


def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0
