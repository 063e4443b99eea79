"""Whether confidence can be trusted: the expected calibration error (ECE), and accuracy against coverage."""

import math
from typing import NamedTuple

import numpy as np

from clue_ft.reports.analysis.subject import Absent, Subject

BINS = 15
_COVERAGES = range(100, 0, -5)

Rows = list[dict[str, float]]


class Calibration(NamedTuple):
    """In percent. The ECE is the mean of the seeds' own, and the rows pool the seeds' answers."""

    ece: float
    reliability: Rows  # for each bin of confidence that has answers
    coverage: Rows  # from answering every example to answering only the surest


def calibration(subject: Subject) -> Calibration:
    if subject.answer_type.continuous:
        raise Absent("A number has no confidence.")
    confidence = np.array([subject.answer_type.confidences(scores) for scores in subject.scores])  # [seeds, examples]
    is_right = subject.marks == 1
    bins = (np.ceil(confidence * BINS).astype(int) - 1).clip(0, BINS - 1)  # each holds its upper edge
    gaps = [np.bincount(own, weights=gap) for own, gap in zip(bins, is_right - confidence, strict=True)]
    ece = np.mean([np.abs(gap).sum() for gap in gaps]) / len(subject.examples)
    reliability = [
        {
            "confidence": 100 * float(confidence[chosen].mean()),
            "accuracy": 100 * float(is_right[chosen].mean()),
            "share": 100 * float(chosen.mean()),
        }
        for chosen in (bins == number for number in np.unique(bins))
    ]
    return Calibration(100 * float(ece), reliability, _coverage(confidence, is_right))


def _coverage(confidence: np.ndarray, is_right: np.ndarray) -> Rows:
    """Each seed has its own thresholds, so only a single run's are given. Equal confidences stay together."""
    passed_on = [1 - coverage / 100 for coverage in _COVERAGES]
    thresholds = np.quantile(confidence, passed_on, axis=1, method="lower")  # [coverages, seeds]
    rows = []
    for own in np.unique(thresholds, axis=0):
        is_kept = confidence >= own[:, None]  # [seeds, examples]
        row = {"coverage": 100 * float(is_kept.mean()), "accuracy": 100 * float(is_right[is_kept].mean())}
        if len(own) == 1:
            row["threshold"] = _short_number(float(confidence[~is_kept].max(initial=-1)), float(own[0]))
        rows.append(row)
    return rows


def _short_number(above: float, up_to: float) -> float:
    """It keeps the same answers as `up_to`, and can be typed."""
    rounded_down = (math.floor(up_to * 10**digits) / 10**digits for digits in range(3, 16))
    return next((number for number in rounded_down if above < number <= up_to), up_to)
