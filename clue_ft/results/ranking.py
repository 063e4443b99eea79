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


def ranked(groups: Iterable[SeedGroup], first: Callable[[SeedGroup], object] = bool) -> list[SeedGroup]:
    """From best to worst, and before all others those for which `first` holds."""
    groups = list(groups)
    places: dict[SeedGroup, tuple[Any, ...]] = {}
    for key, rivals in group_by(groups, _contest).items():
        trust = max(standing(group.best) for group in rivals), sum(len(group.runs) for group in rivals), str(key)
        places |= {group: (bool(first(group)), trust, merit) for group, merit in _merits(rivals).items()}
    return sorted(groups, key=places.__getitem__, reverse=True)


def _merits(rivals: Sequence[SeedGroup]) -> dict[SeedGroup, tuple[float, int]]:
    """Each config's mean, but below any config that beat it on its own seeds and then went on to more.

    Fresh seeds take the luck out of a winner's mean, while the runner-up of a search keeps its own.
    """
    scores = {group: {run.draw: run.score or 0.0 for run in group.runs} for group in rivals}
    merits: dict[SeedGroup, tuple[float, int]] = {}
    for group in sorted(rivals, key=lambda group: -len(scores[group])):
        own = scores[group]
        winners = [
            merit
            for other, merit in merits.items()
            if own.keys() < scores[other].keys() and sum(scores[other][draw] for draw in own) >= sum(own.values())
        ]
        merits[group] = min([(group.mean or 0.0, 0), *((mean, place - 1) for mean, place in winners)])
    return merits


def can_compare(one: SeedGroup, other: SeedGroup) -> bool:
    return _contest(one) == _contest(other)


def passed_over(chosen: SeedGroup, groups: Iterable[SeedGroup]) -> list[str]:
    """A phrase for each reason why some of the configs could not compete with the chosen one."""

    def name(group: SeedGroup) -> str:
        return group.best.folder.path.name + ("" if group.mean is None else f" ({group.mean:.2f})")

    apart = sorted(
        (group for group in groups if not can_compare(group, chosen)), key=lambda group: group.mean or 0.0, reverse=True
    )
    reasons = group_by(apart, lambda group: why_apart(group.best, chosen.best))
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


def _contest(group: SeedGroup) -> Hashable:
    """FewCLUE's numbered splits are draws from one set, each with a dev of its own."""
    run = group.best
    if run.split and not (run.config["data.dev_file"] or run.config["data.folds"]):
        return run.result.metric, run.size("dev"), run.leak
    return run.dev_key
