"""Finished runs, read quickly enough for thousands, and grouped by config over their seeds."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from clue_ft.answers.base import AnswerType
from clue_ft.answers.metrics.base import Metric
from clue_ft.answers.registry import answer_type_of
from clue_ft.config import catalog
from clue_ft.config.schema import AUTO, TaskConfig
from clue_ft.config.serialization import read_flat
from clue_ft.results.folder import RunFolder, find_runs
from clue_ft.results.naming import DEFAULTS, chosen_settings
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import digest
from clue_ft.utils.plugins import TARGET
from clue_ft.utils.values import group_by, show_value

# Not among a run's settings: the first two are the task's, and the test set has no part in training.
_NOT_SETTINGS = ("task.name", "task.labels", "seed", "data.test_version")
_SOURCE = "_source_"
_RESULT_TYPES: dict[str, Any] = {
    **dict.fromkeys(("task", "model", "head", "metric", "model_fingerprint"), str),
    **dict.fromkeys(("seed", "steps"), int),
    **dict.fromkeys(("data", "dev"), dict),
    "score": int | float | None,
    "num_layers": int | None,
}

log = logging.getLogger(__name__)


class FinishedRun:
    missing_folds = 0  # of a cross-validation

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.result = folder, folder.result()
        for key, kind in _RESULT_TYPES.items():
            if not isinstance(self.result.get(key, ...), kind):
                raise UserError(
                    f"{folder.result_file} lacks a valid {key!r}. Delete it and run the run's command again."
                )
        self.task: str = self.result["task"]
        self.model: str = self.result["model"]
        self.seed: int = self.result["seed"]
        self.score: float | None = self.result["score"]
        self.splits: dict[str, dict[str, Any]] = self.result["data"]
        self.checkpoint: str = self.result["model_fingerprint"]
        self.variant: str | None = self.result.get("variant")
        self.plugins: dict[str, str] = self.result.get("plugins", {})  # the fingerprint of each one's code, by its key
        overlap = self.result.get("dev_in_train")
        self.leak: float = overlap["share"] if overlap and overlap["leaked"] else 0.0  # the share of dev, if too high

    @property
    def parts(self) -> Sequence["FinishedRun"]:
        """The runs whose folders hold its scores: itself, or the folds of a cross-validation."""
        return [self]

    @cached_property
    def config(self) -> dict[str, Any]:
        """Flat, and not put through the schema, which is too slow for many runs."""
        values = DEFAULTS | read_flat(self.folder.config_file)
        if values["task.name"] == DEFAULTS["task.name"]:
            raise UserError(f"{self.folder.config_file} is damaged: it names no task. Leave this run out.")
        methods = [key.removeprefix("methods.") for key in self.plugins if key.startswith("methods.")]
        # Not keys that can be set, but they tell runs apart as keys do.
        values |= {f"{key}.{_SOURCE}": fingerprint[:8] for key, fingerprint in self.plugins.items()}
        return values | ({"methods": methods} if len(methods) > 1 else {})

    @cached_property
    def answer_type(self) -> AnswerType:
        keys = ("name", "reader", "answer", "labels", "typed_as", "metric")
        return answer_type_of(TaskConfig(**{key: self.config[f"task.{key}"] for key in keys}))

    @property
    def has_builtin_metric(self) -> bool:
        """Any other takes the user's code to compute, which reading a run never imports."""
        name = self.result["metric"]
        return f"metrics.{name}" not in self.plugins and self.answer_type.metric(name) is not None

    @property
    def stored_metric(self) -> tuple[str, Metric]:
        """The run's metric if it can be computed from stored scores alone, and else its answer type's default."""
        name = self.result["metric"] if self.has_builtin_metric else next(iter(self.answer_type.metrics))
        return name, (self.answer_type.metrics | self.answer_type.optional_metrics)[name]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What decides the dev score, besides the checkpoint, the data and the seed."""
        chosen = {key: value for key, value in chosen_settings(self.config).items() if key not in _NOT_SETTINGS}
        # For a plug-in's argument, null is a value like any other.
        arguments = tuple(f"{key}." for key in self.plugins)
        chosen |= {key: value for key, value in self.config.items() if key.startswith(arguments)}
        teacher = self.result.get("teacher_fingerprint")
        return chosen | ({"train.teacher": teacher} if teacher else {})

    @cached_property
    def dev_key(self) -> str:
        """Runs with the same one have scores that can be compared: of one dev set, by one metric, equally honest."""
        metric = self.config["task.metric"]
        definition = {key: value for key, value in self.settings.items() if key.startswith(f"metrics.{metric}.")}
        return digest([self.task, metric, definition, self.fingerprint("dev"), self.leak])

    @cached_property
    def data_key(self) -> str:
        """Runs with the same one learnt and were scored on the same examples."""
        return digest([self.dev_key, self.config["task.labels"], self.fingerprint("train")])

    @property
    def origin(self) -> object:
        """The checkpoint, but alike for runs that each first pretrained it on their own training text."""
        tapt = self.config["train.tapt"]
        return [self.model, tapt, self.config["train.tapt_lr"]] if tapt else self.checkpoint

    @property
    def public_score(self) -> float | None:
        """On the test set whose labels are published. It never chooses among runs."""
        return self.result.get("test_public", {}).get(self.result["metric"])

    @property
    def public_caveat(self) -> str | None:
        return self.splits.get("test_public", {}).get("unofficial")

    @property
    def split(self) -> str | None:
        return self.config["data.split"]

    @property
    def has_usual_metric(self) -> bool:
        return _usual_metric(self.task) in (None, AUTO, self.result["metric"])

    @property
    def caveats(self) -> list[str]:
        """Why the dev score is not the task's own metric, honestly won on the official train and dev sets in full."""
        splits = {name: split for name, split in self.splits.items() if name in ("train", "dev")}
        reasons = [f"{name}: {split['unofficial']}" for name, split in splits.items() if split["unofficial"]]
        reasons += [f"dev: {self.leak:.0%} of it was trained on"] * bool(self.leak)
        return reasons + [f"metric: {self.result['metric']}"] * (not self.has_usual_metric)

    def fingerprint(self, split: str) -> str | None:
        return self.splits.get(split, {}).get("fingerprint")

    def size(self, split: str) -> int:
        return self.splits.get(split, {}).get("examples", 0)


class SeedGroup:
    """The runs of one config. Runs that differ in their test set alone count as one seed."""

    def __init__(self, runs: Sequence[FinishedRun]) -> None:
        self.runs = runs
        self.seeds = list({(run.seed, run.split): run for run in runs}.values())
        self.best = max(runs, key=lambda run: run.score or 0)
        self.task, self.model = self.best.task, self.best.model
        scores = [run.score for run in self.seeds if run.score is not None]
        self.mean = fmean(scores) if scores else None
        self.sd = stdev(scores) if len(scores) > 1 else None


def read_runs(roots: Iterable[Path]) -> list[FinishedRun]:
    return sound_runs(find_runs(roots))


def sound_runs(folders: Iterable[RunFolder], check: Callable[[RunFolder], object] = id) -> list[FinishedRun]:
    """A damaged folder, or one on which `check` fails, is named and left out, unless there is no other."""
    runs, errors = [], []
    for folder in folders:
        try:
            run = FinishedRun(folder)
            _ = run.config, check(folder)
            runs.append(run)
        except UserError as error:
            errors.append((folder, error))
    if errors and not runs:
        raise errors[0][1]
    for folder, cause in errors:
        log.warning("Leaving out %s: %s", folder.path, cause)
    return runs


def group_seeds(runs: Iterable[FinishedRun]) -> list[SeedGroup]:
    groups = group_by(runs, lambda run: digest([run.data_key, run.checkpoint, run.settings]))
    return [SeedGroup(group) for group in groups.values()]


def swept_values(runs: Sequence[FinishedRun]) -> dict[str, list[Any]]:
    """Each setting in which these runs of one task differ, with every run's value."""
    keys = {key for run in runs for key in run.settings}
    # Data counts by its content, so these tell runs apart only where that differs.
    for split in ("train", "dev"):
        if len({run.fingerprint(split) for run in runs}) > 1:
            keys |= {f"data.limit_{split}", f"data.{split}_file", "data.dir"}
    values = {key: [run.config.get(key) for run in runs] for key in sorted(keys)}

    def varies(key: str, column: list[Any]) -> bool:
        """A component's arguments and source say no more than its name, unless they vary under that name."""
        section = key.rpartition(".")[0]
        names = [] if key.endswith(TARGET) or key == "head.name" else [f"{section}.{TARGET}"]
        names += ["head.name"] * (section == "head" and key != "head.name")
        groups = group_by(range(len(runs)), lambda row: tuple(map(runs[row].config.get, names))).values()
        return any(column[row] != column[rows[0]] for rows in groups for row in rows)

    return {key: column for key, column in values.items() if varies(key, column)}


def differing_settings(groups: Sequence[SeedGroup]) -> list[str]:
    """For each config, the `key=value` words that tell it from the others of its task, less the components it lacks."""
    words = {}
    for of_task in group_by(groups, lambda group: group.task).values():
        swept = swept_values([group.best for group in of_task])
        for row, group in enumerate(of_task):
            own = {key: values[row] for key, values in swept.items()}
            absent = tuple(key.removesuffix(TARGET) for key in own if key.endswith(TARGET) and own[key] is None)
            shown = [key for key in own if own[key] is not None or not key.startswith(absent)]
            words[group] = " ".join(f"{key}={show_value(own[key])}" for key in shown)
    return [words[group] for group in groups]


@cache
def _usual_metric(task: str) -> str | None:
    return catalog.load_task(task).metric if task in catalog.options("task") else None
