"""Is a difference more than chance? The Multi-Bootstrap of Sellam et al. (2022), corrected for few seeds and examples.

It resamples seeds and dev examples together. The variance that this gives has three parts, which are taken apart here:
that of the examples, that of the seeds, and that of their interaction, as when seeds err on different examples.
Resampling counts the interaction three times, and the seeds' part too little. Here each part counts once.

For few seeds there is Student's t. For few examples there are the two corrections that bring McNemar's test close to
the exact sign test: the variance is that of equal arms, and the difference loses one example's worth.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

LEVEL = 0.05
_SMALLEST_P = 1e-12
_ROUNDING = 1e-6  # of a score. Bootstrap weights are in single precision.


class Arm(NamedTuple):
    """One config's runs on one task."""

    scores: np.ndarray  # [seeds]
    resampled: np.ndarray  # [seeds, samples of dev]; both arms have the same samples


class Evidence(NamedTuple):
    """How many examples a difference rests on. Copies count as one, and so do blanks that are decoded together."""

    examples: float
    disputed: float  # those that not all the runs answer alike


class Spread(NamedTuple):
    """What the seeds of one arm add to the variance of a difference."""

    variance: float
    freedom: int


class Effect(NamedTuple):
    """A difference of means, and the parts of its variance."""

    delta: float
    grain: float  # one example's part in it
    over_examples: float  # holds the interaction once
    over_seeds: tuple[Spread, ...]  # and so do these
    interaction: float


class Test(NamedTuple):
    low: float
    high: float
    p: float


def effect(treated: Arm, baseline: Arm, paired: bool, evidence: Evidence | None = None) -> Effect:
    """`paired` arms have the same seeds in the same order, and so share their data order and initial weights.

    Without `evidence`, dev is taken to be as small as the steps of its scores allow.
    """
    delta = float(treated.scores.mean() - baseline.scores.mean())
    deltas = treated.resampled.mean(axis=0) - baseline.resampled.mean(axis=0)  # [samples]
    both = np.concatenate([treated.resampled, baseline.resampled])
    noise = _ROUNDING * np.abs(both).max()
    if evidence is None:
        step = _step(both.ravel(), noise)
        fewest = max(1.0, np.abs(both).max() / step) if step else 1.0
        evidence = Evidence(fewest, fewest)

    arms = [treated, baseline]
    if paired:
        arms = [Arm(treated.scores - baseline.scores, treated.resampled - baseline.resampled)]
    return Effect(
        delta=delta if abs(delta) > noise else 0.0,
        grain=max(_step(deltas, noise), abs(delta) / max(1, evidence.disputed)),
        # The bootstrap's variance is about the observed difference. Between equal arms it would be about zero.
        over_examples=float(deltas.var()) + delta**2 / evidence.examples,
        over_seeds=tuple(map(_spread, arms)),
        interaction=sum(map(_interaction, arms)),
    )


def mean_effect(effects: Sequence[Effect]) -> Effect:
    """Over tasks, each with runs and a dev set of its own. The tasks themselves are not taken for a sample."""
    count = len(effects)
    return Effect(
        delta=sum(each.delta for each in effects) / count,
        grain=max(each.grain for each in effects) / count,
        over_examples=sum(each.over_examples for each in effects) / count**2,
        over_seeds=tuple(
            Spread(spread.variance / count**2, spread.freedom) for each in effects for spread in each.over_seeds
        ),
        interaction=sum(each.interaction for each in effects) / count**2,
    )


def test(effect: Effect) -> Test:
    """Two-sided. The p-value is the level at which the interval would just reach zero."""
    from scipy.optimize import brentq  # slow to import

    if any(spread.freedom == 0 for spread in effect.over_seeds):  # one seed does not show how seeds vary
        return Test(-math.inf, math.inf, 1.0)

    def excess(log_level: float) -> float:
        return abs(effect.delta) - _margin(effect, math.exp(log_level))

    lowest = math.log(_SMALLEST_P)
    if excess(0) <= 0:
        p = 1.0
    elif excess(lowest) >= 0:
        p = _SMALLEST_P
    else:
        p = math.exp(brentq(excess, lowest, 0, xtol=1e-6))
    if effect.grain:  # that so many examples all fall one way
        p = max(p, min(1.0, 2 * 0.5 ** (abs(effect.delta) / effect.grain)))
    margin = _margin(effect, LEVEL)
    return Test(effect.delta - margin, effect.delta + margin, p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: the chance of any false finding among all these tests stays below the level."""
    order = np.argsort(p_values)
    corrected = np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return corrected.clip(max=1).tolist()


def _margin(effect: Effect, level: float) -> float:
    """Half the interval. Seeds that agree better than their interaction with the examples allows do so by luck."""
    from scipy.special import ndtri, stdtrit

    margin = -ndtri(level / 2) * effect.over_examples**0.5
    if seeds := [spread for spread in effect.over_seeds if spread.variance]:
        examples = max(0.0, effect.over_examples - effect.interaction)
        variance = examples + sum(spread.variance for spread in seeds)
        margin = max(margin, -stdtrit(_freedom(seeds, examples, level), level / 2) * variance**0.5)
    return float(effect.grain + margin)


def _freedom(seeds: Sequence[Spread], known_variance: float, level: float) -> float:
    """Satterthwaite's degrees of freedom, at their lowest if any one spread came out too small by chance.

    As estimated they are highest just when a few seeds happen to agree, which doubles the false alarms.
    """
    from scipy.special import chdtri

    variances, freedoms = np.array(seeds).T
    upper_bounds = variances * np.maximum(1, freedoms / chdtri(freedoms, 1 - min(0.5, level**0.5)))
    cases = variances + np.diag(upper_bounds - variances)  # [the spread that is doubted, spreads]
    return float(((known_variance + cases.sum(axis=1)) ** 2 / (cases**2 / freedoms).sum(axis=1)).min())


def _spread(arm: Arm) -> Spread:
    seeds = len(arm.scores)
    return Spread(float(arm.scores.var(ddof=1)) / seeds if seeds > 1 else 0.0, seeds - 1)


def _interaction(arm: Arm) -> float:
    seeds = len(arm.scores)
    noise = arm.resampled - arm.resampled.mean(axis=1, keepdims=True)
    return float(noise.var(axis=0, ddof=1).mean()) / seeds if seeds > 1 else 0.0


def _step(values: np.ndarray, noise: float) -> float:
    """The least gap between the values: one example's worth for accuracy, and next to nothing for a smooth metric."""
    gaps = np.diff(np.sort(values))
    gaps = gaps[gaps > noise]
    return float(gaps.min()) if len(gaps) else 0.0
