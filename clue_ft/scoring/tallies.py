"""Metrics that are not a mean over examples, from 0 to 100. `weights` says how often each example counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clue_ft.data.examples import Mentions


def correlations(predicted: np.ndarray, gold: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    from scipy.stats import rankdata

    first, second = np.repeat(predicted, weights), np.repeat(gold, weights)
    return {"pearson": _pearson(first, second), "spearman": _pearson(rankdata(first), rankdata(second))}


def _pearson(first: np.ndarray, second: np.ndarray) -> float:
    """A constant is correlated with nothing."""
    return 100 * float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0


class MentionCounts:
    """How many mentions of each label are right, predicted and gold in each example."""

    def __init__(self, predicted: Sequence[Mentions], gold: Sequence[Mentions]) -> None:
        labels = sorted({mention.label for mentions in (*predicted, *gold) for mention in mentions})
        # [examples, by place or by text, labels, right / predicted / gold]
        self.counts = np.zeros((len(gold), 2, len(labels), 3), dtype=np.float32)
        for counts, *sides in zip(self.counts, predicted, gold, strict=True):
            by_place: list[set[tuple[Any, ...]]] = [{(m.label, m.start, m.end) for m in side} for side in sides]
            by_text: list[set[tuple[Any, ...]]] = [{(m.label, m.text) for m in side} for side in sides]
            for own, (given, true) in zip(counts, (by_place, by_text), strict=True):
                for column, mentions in enumerate((given & true, given, true)):
                    for label, *_ in mentions:
                        own[labels.index(label), column] += 1

    def metrics(self, weights: np.ndarray) -> dict[str, float]:
        """`macro_f1` is CLUENER's own: it compares a text's sets of strings, and takes the mean over the labels."""
        by_place, by_text = np.tensordot(weights.astype(np.float32), self.counts, 1).astype(float)
        right, given, true = by_place.sum(axis=0).tolist()
        each = [_share(2 * own[0], own[1] + own[2]) for own in by_text.tolist() if any(own)]
        return {
            "f1": _share(2 * right, given + true),
            "precision": _share(right, given),
            "recall": _share(right, true),
            "macro_f1": sum(each) / max(1, len(each)),
        }

    def marks(self) -> np.ndarray:
        """Each example's own F1, from 0 to 1. Finding nothing where there is nothing is right."""
        right, given, true = self.counts[:, 0].sum(axis=1).astype(float).T
        return np.where(given + true > 0, 2 * right / np.maximum(given + true, 1), 1.0)


def _share(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0
