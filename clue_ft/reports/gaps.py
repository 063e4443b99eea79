"""The difference between two configs on one labelled set, ready for a test of significance."""

from collections.abc import Sequence

import numpy as np

from clue_ft.reports import significance
from clue_ft.reports.significance import Arm, Effect, Evidence
from clue_ft.results.dev import saved_scores
from clue_ft.results.finished import FinishedRun
from clue_ft.results.resampled import Resampler
from clue_ft.utils.values import group_by

Runs = Sequence[FinishedRun]  # a config's, one for each seed


def are_comparable(first: Runs, second: Runs, split: str) -> bool:
    """Whether both were scored on the same examples, by one metric, equally free of leaks."""
    return {run.key_on(split) for run in first} == {run.key_on(split) for run in second}  # FewCLUE has several


def effect_between(treated: Runs, baseline: Runs, resample: Resampler) -> Effect:
    sides = [sorted(runs, key=lambda run: run.draw) for runs in (treated, baseline)]
    count = min(len(resample(run)) for runs in sides for run in runs)  # a slow metric of a user's has fewer

    def arm(runs: Runs) -> Arm:
        scores = [run.score_on(resample.split) for run in runs]
        return Arm(np.array(scores), np.array([resample(run)[:count] for run in runs]))

    paired = {run.draw for run in treated} == {run.draw for run in baseline}
    return significance.effect(arm(sides[0]), arm(sides[1]), paired, _evidence([*treated, *baseline], resample))


def _evidence(runs: Runs, resample: Resampler) -> Evidence:
    examples = disputed = 0
    answerers = [answerer for run in runs for answerer in resample.answerers(run)]
    for alike in group_by(answerers, lambda run: run.fingerprint(resample.split)).values():
        rows = zip(*map(resample.answers, alike), strict=True)
        is_disputed = np.array([any(answer != first for answer in others) for first, *others in rows])
        groups = saved_scores(alike[0], resample.split).groups
        units = np.arange(len(is_disputed)) if groups is None else groups
        examples += len(np.unique(units))
        disputed += len(np.unique(units[is_disputed]))
    return Evidence(examples, disputed)
