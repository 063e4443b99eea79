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
from clue_ft.config.schema import AUTO, TARGET, UNLABELED, TaskConfig, TrainConfig
from clue_ft.config.serialization import read_flat
from clue_ft.data.leaks import Leak
from clue_ft.results.folder import RunFolder, find_runs
from clue_ft.results.migrations import upgrade_answer
from clue_ft.results.naming import DEFAULTS, chosen_settings
from clue_ft.results.result import read_result
from clue_ft.results.tuned import search_size
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import digest
from clue_ft.utils.values import group_by, show_value

# Not among a run's settings: the first two are the task's, and the test set has no part in training.
_NOT_SETTINGS = ("task.name", "task.labels", "seed", "data.test_version")
_SOURCE = "_source_"
_AUXILIARY = f"train.auxiliary.{_SOURCE}"
DEV, PUBLIC = "dev", "test_public"  # the splits that are scored

log = logging.getLogger(__name__)


class FinishedRun:
    missing_folds = 0  # of a cross-validation
    why_mean_of_folds: str | None = None  # where its score could not be computed over all its folds' answers

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.result = result = read_result(folder)
        self.task = result.task
        self.model = result.model
        self.seed = result.seed
        self.score = result.score
        self.splits = result.data
        self.model_fingerprint = result.model_fingerprint
        self.variant = result.variant
        self.plugins = result.plugins
        self.sources = result.sources
        self.leak = _leaked_share(result.dev_in_train)
        self.public_leak = _leaked_share(result.test_public_in_train)
        self.public_in_dev = _leaked_share(result.test_public_in_dev)
        if self.fingerprint(PUBLIC) and self.fingerprint(PUBLIC) == self.fingerprint(DEV):
            self.public_in_dev = 1.0  # also for a run that did not count it
        self.search_size = search_size(folder)  # 0 unless it was a trial of `tune`

    @property
    def parts(self) -> Sequence["FinishedRun"]:
        """The runs whose folders hold its scores: itself, or the folds of a cross-validation."""
        return [self]

    @cached_property
    def config(self) -> dict[str, Any]:
        """Flat, and not put through the schema, which is too slow for many runs."""
        saved = read_flat(self.folder.config_file)
        if not saved.keys() >= {"task.name", "output_dir"}:  # its first key, and one of its last
            raise UserError(f"{self.folder.config_file} is damaged: a part of it is missing. Leave this run out.")
        values = DEFAULTS | saved
        values["task.answer"] = upgrade_answer(values["task.reader"], values["task.answer"])
        methods = [key.removeprefix("methods.") for key in self.plugins if key.startswith("methods.")]
        # Not keys that can be set, but they tell runs apart as keys do.
        values |= {f"{key}.{_SOURCE}": fingerprint[:8] for key, fingerprint in self.plugins.items()}
        if generation := self.result.generation_fingerprint:  # of the chat template and generation settings
            values[f"model.generation.{_SOURCE}"] = generation[:8]
        if auxiliary := self.result.auxiliary:
            values[_AUXILIARY] = digest([other.fingerprint for other in auxiliary.values()])[:8]
        if files := self.sources.get("files"):  # that its plug-ins read
            values["_files_"] = files[:8]
        return values | ({"methods": methods} if len(methods) > 1 else {})

    @cached_property
    def answer_type(self) -> AnswerType:
        keys = ("name", "reader", "answer", "labels", "typed_as", "metric")
        return answer_type_of(TaskConfig(**{key: self.config[f"task.{key}"] for key in keys}))

    @property
    def has_builtin_metric(self) -> bool:
        """Any other takes the user's code to compute, which reading a run never imports."""
        name = self.result.metric
        return f"metrics.{name}" not in self.plugins and self.answer_type.metric(name) is not None

    @property
    def stored_metric(self) -> tuple[str, Metric]:
        """The run's metric if it can be computed from stored scores alone, and else its answer type's default."""
        name = self.result.metric if self.has_builtin_metric else next(iter(self.answer_type.metrics))
        return name, (self.answer_type.metrics | self.answer_type.optional_metrics)[name]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What decides the dev score, besides the checkpoint, the data and the seed."""
        chosen = {key: value for key, value in chosen_settings(self.config).items() if key not in _NOT_SETTINGS}
        # For a plug-in's argument, null is a value like any other.
        arguments = tuple(f"{key}." for key in self.plugins)
        chosen |= {key: value for key, value in self.config.items() if key.startswith(arguments)}
        by_content = {
            "train.teacher": self.result.teacher_fingerprint,
            "train.auxiliary": {name: other.fingerprint for name, other in self.result.auxiliary.items()},
            "data.unlabeled_file": self.fingerprint(UNLABELED),
        }
        return chosen | {key: fingerprint for key, fingerprint in by_content.items() if fingerprint}

    @property
    def other_tasks(self) -> list[str]:
        """Those that it has learnt from, which an older run's config alone tells."""
        first = TrainConfig(transfer=self.config["train.transfer"]).first_tasks
        return [name for name in dict.fromkeys([*first, *self.result.other_tasks]) if name != self.task]

    def unlabeled_caveat(self, split: str) -> str | None:
        count = self.result.unlabeled_in.get(split)
        return f"{count:,} of its examples are in the unlabelled text" if count else None

    @cached_property
    def dev_key(self) -> str:
        """Runs with the same one have scores that can be compared: of one dev set, by one metric, equally honest."""
        return self.key_on(DEV)

    def key_on(self, split: str) -> str:
        metric = self.config["task.metric"]
        definition = {key: value for key, value in self.settings.items() if key.startswith(f"metrics.{metric}.")}
        return digest([self.task, metric, definition, self.fingerprint(split), self.leak_on(split)])

    def score_on(self, split: str) -> float | None:
        return self.score if split == DEV else self.public_score

    def leak_on(self, split: str) -> float:
        """The share of a split that was trained on or, for a test set, that is in dev and so helped to choose."""
        return self.leak if split == DEV else max(self.public_leak, self.public_in_dev)

    @cached_property
    def data_key(self) -> str:
        """Runs with the same one learnt and were scored on the same examples."""
        return digest([self.dev_key, self.config["task.labels"], self.fingerprint("train")])

    @property
    def origin(self) -> object:
        """The checkpoint, but alike for runs that each first pretrained it on their own training text."""
        tapt = self.config["train.tapt"]
        more_text = [self.config["data.unlabeled_file"], self.config["data.limit_unlabeled"]]
        return [self.model, tapt, self.config["train.tapt_lr"], more_text] if tapt else self.model_fingerprint

    @property
    def public_score(self) -> float | None:
        """On the test set whose labels are published. No run is chosen by it."""
        return self.result.test_public.get(self.result.metric)

    @property
    def public_caveat(self) -> str | None:
        if self.public_leak:
            return f"{show_share(self.public_leak)} of it was trained on"
        if self.public_in_dev:
            return f"{show_share(self.public_in_dev)} of it is in dev"
        return self.unlabeled_caveat(PUBLIC) or (self.splits[PUBLIC].unofficial if PUBLIC in self.splits else None)

    @property
    def draw(self) -> tuple[int, str]:
        """What tells it from the other runs of its config."""
        return self.seed, self.split or ""

    @property
    def split(self) -> str | None:
        return self.config["data.split"]

    @property
    def has_usual_metric(self) -> bool:
        return _usual_metric(self.task) in (None, AUTO, self.result.metric)

    @property
    def caveats(self) -> list[str]:
        """Why the dev score is not the task's own metric, honestly won on the official train and dev sets in full."""
        splits = {name: split for name, split in self.splits.items() if name in ("train", "dev")}
        reasons = [f"{name}: {split.unofficial}" for name, split in splits.items() if split.unofficial]
        if self.leak:
            reasons.append(f"dev: {show_share(self.leak)} of it was trained on")
        if seen := self.unlabeled_caveat(DEV):
            reasons.append(f"dev: {seen}")
        if not self.has_usual_metric:
            reasons.append(f"metric: {self.result.metric}")
        return reasons

    def fingerprint(self, split: str) -> str | None:
        return self.splits[split].fingerprint if split in self.splits else None

    def size(self, split: str) -> int:
        return self.splits[split].examples if split in self.splits else 0


class SeedGroup:
    """The runs of one config. Runs that differ in their test set alone count as one seed.

    A seed that `tune` chose the config on counts only as long as there is no other.
    """

    def __init__(self, runs: Sequence[FinishedRun]) -> None:
        self.runs = runs
        tuned_on = {run.draw for run in runs if run.search_size}
        self._counted = [run for run in runs if run.draw not in tuned_on] or runs
        self.set_aside = _one_a_seed(run for run in runs if run not in self._counted)
        self.seeds = _one_a_seed(self._counted)
        self.search_size = max(run.search_size for run in runs)
        self.best = max(runs, key=lambda run: run.score or 0)
        self.task = self.best.task
        self.model = self.best.model
        scores = [run.score for run in self.seeds if run.score is not None]
        self.mean = fmean(scores) if scores else None
        self.sd = stdev(scores) if len(scores) > 1 else None

    def scored_on(self, split: str) -> list[FinishedRun]:
        """A run for each seed. Of several labelled test sets, only the cleanest and then the largest counts."""
        if split == DEV:
            return self.seeds
        scored = [run for run in self._counted if run.public_score is not None]
        sets = group_by(scored, lambda run: run.key_on(split)).values()
        return _one_a_seed(max(sets, key=lambda runs: (-runs[0].leak_on(split), runs[0].size(split)), default=[]))


def _one_a_seed(runs: Iterable[FinishedRun]) -> list[FinishedRun]:
    return list({run.draw: run for run in runs}.values())


def _leaked_share(overlap: Leak | None) -> float:
    """The share of a split that was trained on, if that is too high, and else 0."""
    return overlap.share if overlap and overlap.leaked else 0.0


def show_share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else f"{share:.1%}"


def read_runs(roots: Iterable[Path]) -> list[FinishedRun]:
    return sound_runs(find_runs(roots))


def sound_runs(folders: Iterable[RunFolder]) -> list[FinishedRun]:
    return sift_runs(folders)[0]


def sift_runs(
    folders: Iterable[RunFolder], check: Callable[[FinishedRun], object] | None = None
) -> tuple[list[FinishedRun], list[Path]]:
    """The sound runs, and the folders of those that are damaged or fail `check`.

    Each of those is named with its fault. If no run is sound, the first fault is raised.
    """
    runs, faults = [], {}
    for folder in folders:
        try:
            run = FinishedRun(folder)
            _ = run.config
            if check:
                check(run)
            runs.append(run)
        except UserError as error:
            faults[folder.path] = error
    _tell_retrained_apart(runs)
    if faults and not runs:
        raise next(iter(faults.values()))
    for path, fault in faults.items():
        log.warning("Leaving out %s: %s", path, fault)
    return runs, list(faults)


def _tell_retrained_apart(runs: Sequence[FinishedRun]) -> None:
    """Where a run was trained again after an edit of clue_ft, its code becomes a setting of all that config's runs.

    Otherwise it is none, since a harmless edit between two seeds must not part them.
    """
    if len({run.sources.get("library") for run in runs}) < 2:
        return
    for alike in group_by(
        runs, lambda run: digest([run.task, run.origin, run.settings | {"data.fold": None}])
    ).values():
        repeats = group_by(alike, lambda run: (run.draw, run.data_key, run.fingerprint("test"))).values()
        if any(len({run.sources.get("library") for run in same}) > 1 for same in repeats):
            for run in alike:
                code = (run.sources.get("library") or "earlier")[:8]
                run.config[f"clue_ft.{_SOURCE}"] = run.settings[f"clue_ft.{_SOURCE}"] = code


def group_seeds(runs: Iterable[FinishedRun]) -> list[SeedGroup]:
    groups = group_by(runs, lambda run: digest([run.data_key, run.model_fingerprint, run.settings]))
    return [SeedGroup(group) for group in groups.values()]


def swept_values(runs: Sequence[FinishedRun]) -> dict[str, list[Any]]:
    """Each setting in which these runs of one task differ, with every run's value."""
    keys = {key for run in runs for key in run.settings}
    # Data counts by its content, so these tell runs apart only where that differs.
    for split in ("train", "dev"):
        if len({run.fingerprint(split) for run in runs}) > 1:
            keys |= {f"data.limit_{split}", f"data.{split}_file", "data.dir"}
    if len({run.fingerprint(UNLABELED) for run in runs}) > 1:
        keys.add("data.limit_unlabeled")
    keys = (keys - {_AUXILIARY}) | _auxiliary_keys(runs)
    values = {key: [run.config.get(key) for run in runs] for key in sorted(keys)}

    def varies(key: str, column: list[Any]) -> bool:
        """A plug-in's arguments and source say no more than its name, unless they vary under that name."""
        section = key.rpartition(".")[0]
        names = [f"{section}.{TARGET}", f"{section}.name"] if section == "head" else [f"{section}.{TARGET}"]
        names = [] if key == "head.name" else [name for name in names if name != key]
        groups = group_by(range(len(runs)), lambda row: tuple(map(runs[row].config.get, names))).values()
        return any(column[row] != column[rows[0]] for rows in groups for row in rows)

    return {key: column for key, column in values.items() if varies(key, column)}


def _auxiliary_keys(runs: Sequence[FinishedRun]) -> set[str]:
    """What tells apart the runs that have the same auxiliary tasks: their keys, or else a hash of their content."""
    keys: set[str] = set()
    for alike in group_by(runs, lambda run: tuple(run.result.auxiliary)).values():
        if (count := len({run.config.get(_AUXILIARY) for run in alike})) > 1:
            named = {key for run in alike for key in run.config if key.startswith("per_task.")}
            are_enough = len({digest([run.config.get(key) for key in sorted(named)]) for run in alike}) >= count
            keys |= named if are_enough else named | {_AUXILIARY}
    return keys


def differing_settings(groups: Sequence[SeedGroup]) -> list[str]:
    """For each config, the overrides that tell it from the others of its task, less those of plug-ins that it lacks."""
    overrides = {}
    for of_task in group_by(groups, lambda group: group.task).values():
        swept = swept_values([group.best for group in of_task])
        for row, group in enumerate(of_task):
            own = {key: values[row] for key, values in swept.items()}
            absent = tuple(key.removesuffix(TARGET) for key in own if key.endswith(TARGET) and own[key] is None)
            shown = [key for key in own if own[key] is not None or not key.startswith(absent)]
            overrides[group] = " ".join(f"{key}={show_value(own[key])}" for key in shown)
    return [overrides[group] for group in groups]


@cache
def _usual_metric(task: str) -> str | None:
    return catalog.load_task(task).metric if task in catalog.options("task") else None
