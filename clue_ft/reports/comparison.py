"""The difference between two configs, with its bootstrap interval, in words."""

from collections.abc import Sequence
from pathlib import Path

from clue_ft.data.examples import Example
from clue_ft.reports.analysis import RESAMPLES, over_seeds, paired_bootstrap
from clue_ft.reports.table import Study
from clue_ft.results.finished import SeedGroup
from clue_ft.results.folder import find_runs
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


def describe_difference(study: Study, pair: Pair, examples: Sequence[Example]) -> str:
    gap = paired_bootstrap(over_seeds(pair[0], examples), over_seeds(pair[1], examples), examples)
    first, second = (f"{study.label(c)} ({len(c.seeds)} seed{'s' * (len(c.seeds) > 1)})" for c in pair)
    verdict = "includes" if gap.low <= 0 <= gap.high else "excludes"
    run = pair[0].best
    stand_in = "" if run.has_builtin_metric else f" in {run.stored_metric[0]} ({run.result['metric']} needs its code)"
    return (
        f"On {pair[0].task}{stand_in}, {first} minus {second} is {gap.mean:+.2f}, with a 95% interval of "
        f"{gap.low:+.2f} to {gap.high:+.2f}, which {verdict} zero. This is a paired bootstrap of {RESAMPLES:,} "
        f"draws over {len(examples):,} dev examples. It covers the choice of examples, and not that of seeds."
    )
