"""The difference between two configs on one labelled set, and its test of significance."""

from collections.abc import Sequence

import numpy as np

from clue_ft.reports import significance
from clue_ft.reports.significance import Arm, Effect, Evidence
from clue_ft.reports.table import Study, counted
from clue_ft.results.finished import FinishedRun, SeedGroup
from clue_ft.results.resampled import Resampler
from clue_ft.utils.values import group_by

Runs = Sequence[FinishedRun]  # a config's, one for each seed

ONE_SEED = "With one seed, a difference cannot be told from that seed's luck, so it has no interval or p-value."


def are_comparable(first: Runs, second: Runs, split: str) -> bool:
    """Whether both were scored on the same examples, by one metric, equally free of leaks."""
    return {run.key_on(split) for run in first} == {run.key_on(split) for run in second}  # FewCLUE has several


def effect_between(treated: Runs, baseline: Runs, resample: Resampler) -> Effect:
    count = min(len(resample(run)) for run in (*treated, *baseline))  # a slow metric of a user's has fewer

    def arm(runs: Runs) -> Arm:
        runs = sorted(runs, key=lambda run: run.draw)
        scores = [run.score_on(resample.split) for run in runs]
        return Arm(np.array(scores), np.array([resample(run)[:count] for run in runs]))

    paired = {run.draw for run in treated} == {run.draw for run in baseline}
    return significance.effect(arm(treated), arm(baseline), paired, _evidence([*treated, *baseline], resample))


def describe_gap(study: Study, first: SeedGroup, second: SeedGroup, data_dir: str | None) -> str:
    """Put the difference on dev into words, with the interval that a table against a baseline would give."""
    assert first.mean is not None and second.mean is not None
    names = [f"{study.label(group)} ({counted(len(group.seeds), 'seed')})" for group in (first, second)]
    text = f"On {first.task}, {' minus '.join(names)} is {first.mean - second.mean:+.2f}"
    if min(len(first.seeds), len(second.seeds)) == 1:
        text += f". {ONE_SEED}"
    else:
        low, high, _ = significance.test(effect_between(first.seeds, second.seeds, Resampler(data_dir)))
        verdict = "includes" if low <= 0 <= high else "excludes"
        text += (
            f", with a 95% interval of {low:+.2f} to {high:+.2f}, which {verdict} zero. "
            f"It covers the choice of seeds, and that of the {first.best.size('dev'):,} dev examples."
        )
    return f"{text} Both scores are leaked." if first.best.leak else text


def _evidence(runs: Runs, resample: Resampler) -> Evidence:
    examples = disputed = 0
    answerers = [answerer for run in runs for answerer in resample.answerers(run)]
    for alike in group_by(answerers, lambda run: run.fingerprint(resample.split)).values():
        rows = zip(*map(resample.answers, alike), strict=True)
        is_disputed = np.array([any(answer != first for answer in others) for first, *others in rows])
        units = resample.units(alike[0])
        examples += len(np.unique(units))
        disputed += len(np.unique(units[is_disputed]))
    return Evidence(examples, disputed)
