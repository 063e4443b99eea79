"""Is a difference more than chance? The Multi-Bootstrap of Sellam et al. (2022), corrected for few seeds.

It resamples seeds and dev examples together. The variance that this gives has three parts, which are taken apart here:
that of the examples, that of the seeds, and that of their interaction, as when seeds err on different examples.
Resampling counts the interaction three times, and the seeds' part too little. With a handful of seeds both matter, so
here each part counts once, and Student's t allows for a variance that is estimated from so few.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

LEVEL = 0.05


class Arm(NamedTuple):
    """One config's runs on one task."""

    scores: np.ndarray  # [seeds]
    resampled: np.ndarray  # [seeds, samples of dev]; both arms have the same samples


class Effect(NamedTuple):
    """A difference of means, and the parts of its variance."""

    delta: float
    over_examples: float  # holds the interaction once
    over_seeds: float  # and so does this
    interaction: float
    unsureness: float  # half the variance of the estimate `over_seeds`, for Satterthwaite's degrees of freedom


class Test(NamedTuple):
    low: float
    high: float
    p: float


def effect(treated: Arm, baseline: Arm, paired: bool) -> Effect:
    """`paired` arms have the same seeds in the same order, and so share their data order and initial weights."""
    arms = [treated, baseline]
    if paired:
        arms = [Arm(treated.scores - baseline.scores, treated.resampled - baseline.resampled)]
    counts = np.array([len(arm.scores) for arm in arms])
    over_seeds = np.array([arm.scores.var(ddof=1) for arm in arms]) / counts
    noises = (arm.resampled - arm.resampled.mean(axis=1, keepdims=True) for arm in arms)
    return Effect(
        delta=treated.scores.mean() - baseline.scores.mean(),
        over_examples=(treated.resampled.mean(axis=0) - baseline.resampled.mean(axis=0)).var(),
        over_seeds=over_seeds.sum(),
        interaction=(np.array([noise.var(axis=0, ddof=1).mean() for noise in noises]) / counts).sum(),
        unsureness=(over_seeds**2 / (counts - 1)).sum(),
    )


def mean_effect(effects: Sequence[Effect]) -> Effect:
    """Over tasks, each with runs and a dev set of its own. The tasks themselves are not taken for a sample."""
    return Effect(*np.sum(effects, axis=0) / len(effects) ** np.array([1, 2, 2, 2, 4]))


def test(effect: Effect) -> Test:
    """Two-sided. Seeds that agree better than their interaction with the examples allows do so by luck."""
    from scipy.special import stdtr, stdtrit  # slow to import

    variance = effect.over_examples + max(0.0, effect.over_seeds - effect.interaction)
    if variance < 1e-18:
        return Test(effect.delta, effect.delta, float(abs(effect.delta) < 1e-9))
    freedom = max(1.0, variance**2 / effect.unsureness) if effect.unsureness else np.inf
    margin = stdtrit(freedom, 1 - LEVEL / 2) * variance**0.5
    p = 2 * stdtr(freedom, -abs(effect.delta) / variance**0.5)
    return Test(float(effect.delta - margin), float(effect.delta + margin), float(p))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: the chance of any false finding among all these tests stays below the level."""
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return corrected.clip(max=1).tolist()
