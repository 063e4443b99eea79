"""The difference between two configs, with its interval, in words."""

from collections.abc import Sequence
from pathlib import Path

from clue_ft.reports import significance
from clue_ft.reports.gaps import effect_between
from clue_ft.reports.table import Study
from clue_ft.results.finished import SeedGroup
from clue_ft.results.folder import find_runs
from clue_ft.results.resampled import Resampler
from clue_ft.utils.errors import UserError

Pair = tuple[SeedGroup, SeedGroup]


def find_pair(study: Study, paths: Sequence[Path]) -> Pair:
    """Each path is a run, or a folder of one config's runs. The config's other seeds count too."""
    owners = {part.folder.path.resolve(): c for c in study.models for run in c.runs for part in run.parts}
    pair = []
    for path in paths:
        configs = {owners.get(folder.path.resolve()) for folder in find_runs([path])}
        if len(configs) > 1 or (config := configs.pop()) is None:
            raise UserError(f"--compare takes a run with a dev score, or a folder of one config's. {path} is neither.")
        pair.append(config)
    first, second = pair
    if first is second:
        raise UserError("Both runs of --compare are of one config, and differ in their seed at most. Name another.")
    if first.best.leak != second.best.leak:
        raise UserError("One run of --compare has trained on more of dev than the other, so its score is inflated.")
    if first.best.dev_key != second.best.dev_key:
        raise UserError("The runs of --compare were scored on different dev sets, so their answers cannot be paired.")
    return first, second


def describe_difference(study: Study, pair: Pair, data_dir: str | None) -> str:
    """By the test of the baseline table. With one seed on a side, it can cover the examples alone."""
    run = pair[0].best
    effect = effect_between(pair[0].seeds, pair[1].seeds, Resampler(data_dir))
    covers = f"the choice of seeds, and that of the {run.size('dev'):,} dev examples"
    if min(len(config.seeds) for config in pair) == 1:
        effect = effect.of_these_seeds()
        covers = f"the choice of the {run.size('dev'):,} dev examples, and not that of seeds"
    low, high, _ = significance.test(effect)
    first, second = (f"{study.label(c)} ({len(c.seeds)} seed{'s' * (len(c.seeds) > 1)})" for c in pair)
    verdict = "includes" if low <= 0 <= high else "excludes"
    text = (
        f"On {run.task}, {first} minus {second} is {effect.delta:+.2f}, with a 95% interval of "
        f"{low:+.2f} to {high:+.2f}, which {verdict} zero. It covers {covers}."
    )
    return f"{text} Both scores are leaked." if run.leak else text
