"""Whether confidence can be trusted: the expected calibration error (ECE), and accuracy against coverage."""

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
    return Calibration(100 * float(ece), reliability, _coverage(confidence.ravel(), is_right.ravel()))


def _coverage(confidence: np.ndarray, is_right: np.ndarray) -> Rows:
    """Each row is what one threshold gives, so answers of equal confidence stay together."""
    shares = [1 - coverage / 100 for coverage in _COVERAGES]
    return [
        {
            "coverage": 100 * float((confidence >= threshold).mean()),
            "accuracy": 100 * float(is_right[confidence >= threshold].mean()),
            "threshold": float(threshold),
        }
        for threshold in np.unique(np.quantile(confidence, shares, method="lower"))
    ]
