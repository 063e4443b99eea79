"""The one rule for choosing among a task's runs, which `report`, `submit`, ensembles and `tune` share.

Scores compete only if their `dev_key` is the same. Otherwise the standing of the dev set decides, and never the score.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from clue_ft.data.splits import LIMITED
from clue_ft.results.finished import FinishedRun, SeedGroup, show_share
from clue_ft.utils.errors import some
from clue_ft.utils.values import group_by


class Standing(NamedTuple):
    """How far a dev score can be trusted. The greater is the better, and the earlier field counts for more."""

    honesty: float  # minus the share of dev that has leaked into training
    is_official: bool  # or a sample of the official set
    is_from_data_dir: bool
    has_usual_metric: bool
    size: int  # a score on a small sample is mostly luck


def standing(run: FinishedRun) -> Standing:
    if run.score is None:
        return Standing(0, False, False, False, 0)
    is_official = (run.splits["dev"].unofficial or LIMITED).startswith(LIMITED)
    is_replaced = run.config["data.dev_file"] or run.config["data.folds"]
    return Standing(-run.leak, is_official, is_official or not is_replaced, run.has_usual_metric, run.size("dev"))


def ranked(configs: Iterable[SeedGroup], first: Callable[[SeedGroup], object] = bool) -> list[SeedGroup]:
    """From best to worst, and before all others those for which `first` holds."""
    configs = list(configs)
    places: dict[SeedGroup, tuple[Any, ...]] = {}
    for key, rivals in group_by(configs, _contest).items():
        trust = max(standing(config.best) for config in rivals), sum(len(config.runs) for config in rivals), str(key)
        places |= {config: (bool(first(config)), trust, merit) for config, merit in _merits(rivals).items()}
    return sorted(configs, key=places.__getitem__, reverse=True)


def _merits(rivals: Sequence[SeedGroup]) -> dict[SeedGroup, tuple[float, int]]:
    """Each config's mean, but below any config that beat it on its own seeds and then went on to more.

    Fresh seeds take the luck out of a winner's mean, while the runner-up of a search keeps its own.
    """
    scores = {config: {run.draw: run.score or 0.0 for run in config.runs} for config in rivals}
    merits: dict[SeedGroup, tuple[float, int]] = {}
    for config in sorted(rivals, key=lambda config: -len(scores[config])):
        own = scores[config]
        winners = [
            merit
            for other, merit in merits.items()
            if own.keys() < scores[other].keys() and sum(scores[other][draw] for draw in own) >= sum(own.values())
        ]
        merits[config] = min([(config.mean or 0.0, 0), *((mean, place - 1) for mean, place in winners)])
    return merits


def can_compare(one: SeedGroup, other: SeedGroup) -> bool:
    return _contest(one) == _contest(other)


def passed_over(chosen: SeedGroup, configs: Iterable[SeedGroup]) -> list[str]:
    """A phrase for each reason why some of the configs could not compete with the chosen one."""

    def name(config: SeedGroup) -> str:
        return config.best.folder.path.name + ("" if config.mean is None else f" ({config.mean:.2f})")

    apart = sorted((c for c in configs if not can_compare(c, chosen)), key=lambda c: c.mean or 0.0, reverse=True)
    reasons = group_by(apart, lambda config: why_apart(config.best, chosen.best))
    return [f"{some(map(name, alike))}: {reason}" for reason, alike in reasons.items() if reason]


def why_apart(run: FinishedRun, chosen: FinishedRun) -> str | None:
    """None where that needs no saying."""
    if run.score is None:
        return "trained on dev too, with no score of its own" if run.config["data.train_on_dev"] else None
    if run.leak != chosen.leak:
        cure = "honest, but without predictions for the official test set, which `clue-ft predict` makes"
        return f"{show_share(run.leak)} of its dev was trained on" if run.leak else cure
    if run.missing_folds:
        return run.splits["dev"].unofficial
    if run.fingerprint("dev") == chosen.fingerprint("dev"):
        return "scored by another metric"
    return "scored on another dev set" if run.split == chosen.split else None


def _contest(config: SeedGroup) -> Hashable:
    """FewCLUE's numbered splits are draws from one set, each with a dev of its own."""
    run = config.best
    if run.split and not (run.config["data.dev_file"] or run.config["data.folds"]):
        return run.result.metric, run.size("dev"), run.leak
    return run.dev_key
