"""A slice's score with its 95% interval, and its difference from a baseline's."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from clue_ft.answers.metrics.base import MeanMetric
from clue_ft.answers.metrics.bootstrap import independent_units
from clue_ft.reports import significance
from clue_ft.reports.analysis.subject import Subject
from clue_ft.reports.significance import LEVEL, Arm, Evidence

_SAMPLES = 300


class SliceScorer:
    def __init__(self, subject: Subject, baseline: Subject | None) -> None:
        self._subject = subject
        self._baseline = baseline
        self._units = independent_units(subject.examples)

    def __call__(self, rows: np.ndarray) -> dict[str, float | None]:
        """The score is the mean over the seeds, and its interval is over the choice of examples."""
        subject, baseline = self._subject, self._baseline
        units = np.unique(self._units[rows], return_inverse=True)[1]
        is_mean = isinstance(subject.metric, MeanMetric)
        has_seeds = bool(baseline and subject.runs[1:] and baseline.runs[1:])
        weights = _resamples(units) if has_seeds or not is_mean else None
        arm = _arm(subject, rows, weights)
        score = float(arm.scores.mean())
        if is_mean:
            low, high = _wilson(score, units.max() + 1)
        else:
            low, high = np.quantile(arm.resampled.mean(axis=0), [LEVEL / 2, 1 - LEVEL / 2]).tolist()
        scored = {"examples": len(rows), "score": score, "low": min(low, score), "high": max(high, score)}
        if baseline is None:
            return dict(scored)
        other = _arm(baseline, rows, weights)
        test = self._test(arm, other, rows, units) if has_seeds else None
        return scored | {
            "baseline": float(other.scores.mean()),
            "difference": score - float(other.scores.mean()),
            "difference_low": test and test.low,
            "difference_high": test and test.high,
        }

    def _test(self, arm: Arm, other: Arm, rows: np.ndarray, units: np.ndarray) -> significance.Test:
        """As `report --baseline` tests a whole set."""
        assert self._baseline is not None
        marks = np.concatenate([self._subject.marks, self._baseline.marks])[:, rows]
        disputed = len(np.unique(units[np.ptp(marks, axis=0) > 0]))
        is_paired = [run.draw for run in self._subject.runs] == [run.draw for run in self._baseline.runs]
        test = significance.test(significance.effect(arm, other, is_paired, Evidence(units.max() + 1, disputed)))
        is_mean = isinstance(self._subject.metric, MeanMetric)  # and so lies between 0 and 100
        return test._replace(low=max(test.low, -100), high=min(test.high, 100)) if is_mean else test


def _resamples(units: np.ndarray) -> np.ndarray:
    """[samples, examples]: how often each is drawn. Those of one unit are drawn together."""
    count = units.max() + 1
    random = np.random.RandomState(0)
    draws = (np.bincount(random.randint(count, size=count), minlength=count) for _ in range(_SAMPLES))
    return np.stack([drawn.astype(np.float32)[units] for drawn in draws])


def _arm(subject: Subject, rows: np.ndarray, weights: np.ndarray | None) -> Arm:
    def part(values: Sequence[Any]) -> list[Any]:
        return [values[row] for row in rows.tolist()]

    if isinstance(subject.metric, MeanMetric):  # whose marks may have been slow to compute
        marks = 100 * subject.marks[:, rows]
        resampled = np.empty(0) if weights is None else marks.astype(np.float32) @ weights.T / weights.sum(axis=1)
        return Arm(marks.mean(axis=1), resampled.astype(float))
    examples, by_seed = part(subject.examples), list(map(part, subject.answers))
    assert weights is not None
    scores = [subject.metric(answers, examples) for answers in by_seed]
    return Arm(np.array(scores), np.array([subject.metric.resampled(own, examples, weights) for own in by_seed]))


def _wilson(score: float, count: int) -> tuple[float, float]:
    """Unlike the bootstrap's, this interval is not empty when a few examples are all right."""
    share, z = score / 100, NormalDist().inv_cdf(1 - LEVEL / 2)
    centre = (count * share + z**2 / 2) / (count + z**2)
    margin = z * (count * share * (1 - share) + z**2 / 4) ** 0.5 / (count + z**2)
    return 100 * max(0, centre - margin), 100 * min(1, centre + margin)
