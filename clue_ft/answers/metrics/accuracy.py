"""Accuracy."""

from clue_ft.answers.metrics.base import MeanMetric


class Accuracy(MeanMetric):
    """The share of answers that equal the gold one. A missing answer is wrong."""
