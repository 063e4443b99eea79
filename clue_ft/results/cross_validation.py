"""The folds of a cross-validation as one run, whose dev set is all of theirs and whose score is out of fold."""

import logging
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from clue_ft.answers.metrics.base import MeanMetric
from clue_ft.data.examples import Example
from clue_ft.results.dev import dev_answers, dev_examples
from clue_ft.results.finished import FinishedRun
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import digest
from clue_ft.utils.values import group_by

log = logging.getLogger(__name__)


class CrossValidation(FinishedRun):
    """Its scores are the means of its folds', by their sizes, until `merge_folds` has a better one."""

    def __init__(self, folds: Sequence[FinishedRun]) -> None:
        super().__init__(folds[0].folder)
        self._folds = folds
        sizes = [fold.size("dev") for fold in folds]
        self.config = folds[0].config | {"data.fold": None}

        def mean(values: list[Any]) -> Any:
            if isinstance(values[0], dict):
                return {name: mean([value.get(name) for value in values]) for name in values[0]}
            return None if None in values else fmean(values, sizes)

        for key in ("score", "dev", "test_public", "majority", "baselines"):
            setattr(self.result, key, mean([getattr(fold.result, key) for fold in folds]))
        self.result.warnings = list(dict.fromkeys(text for fold in folds for text in fold.result.warnings))
        self.score = self.result.score
        self.leak = mean([fold.leak for fold in folds])
        self.public_leak = mean([fold.public_leak for fold in folds])
        self.public_in_dev = mean([fold.public_in_dev for fold in folds])
        for name in self.splits.keys() & {"train", "dev"}:
            self.splits[name].fingerprint = digest([fold.fingerprint(name) for fold in folds])
        self.splits["dev"].examples = sum(sizes)
        self.missing_folds = self.config["data.folds"] - len(folds)
        if self.missing_folds:
            self.splits["dev"].unofficial = f"only {len(folds)} of {self.config['data.folds']} folds"

    @property
    def parts(self) -> Sequence[FinishedRun]:
        return self._folds


def merge_folds(runs: Iterable[FinishedRun], data_dir: str | None = None) -> list[FinishedRun]:
    """Each seed's folds become one run. Other runs stay as they are."""
    merged: list[FinishedRun] = []
    devs: dict[str, list[Example]] = {}
    for first, *others in group_by(runs, _identity).values():
        if not _is_fold(first):
            merged.append(first)
            continue
        by_number = {fold.config["data.fold"]: fold for fold in (first, *others)}
        merged.append(run := CrossValidation([by_number[number] for number in sorted(by_number)]))
        if run.has_builtin_metric and not isinstance(metric := run.stored_metric[1], MeanMetric):
            try:  # an F1 or a correlation is not the mean of its parts'
                devs[run.dev_key] = devs.get(run.dev_key) or dev_examples(run, data_dir)
                run.score = metric(dev_answers(run), devs[run.dev_key])
            except UserError as error:
                run.why_mean_of_folds = str(error)
                log.warning("Using the mean of the folds' scores for the out-of-fold score. %s", error)
    return merged


def _is_fold(run: FinishedRun) -> bool:
    return "dev" in run.splits and run.splits["dev"].fold_of is not None


def _identity(run: FinishedRun) -> object:
    """What all folds share. Each may have its own pretrained stage, and its own teacher."""
    if not _is_fold(run):
        return run
    settings = run.settings | {"data.fold": None, "train.teacher": run.config["train.teacher"]}
    data = [run.splits["dev"].fold_of, run.config["data.limit_train"], run.config["data.limit_dev"]]
    return digest([run.task, run.seed, run.origin, settings, data, run.fingerprint("test")])
