"""Finished runs, read quickly enough for thousands, and grouped into the repeats of one config."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, TypeVar

from clue_ft import catalog
from clue_ft.config import AUTO, read_flat
from clue_ft.errors import UserError
from clue_ft.files import digest
from clue_ft.naming import DEFAULTS, chosen_settings
from clue_ft.run_folder import RunFolder, find_runs

T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)

# Not among a run's settings: the first two are the task's, and the test set has no part in training.
_NOT_SETTINGS = ("task.name", "task.labels", "seed", "data.test_version")


class FinishedRun:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.result = folder, folder.result()
        try:
            self.task: str = self.result["task"]
            self.model: str = self.result["model"]
            self.seed: int = self.result["seed"]
            self.score: float | None = self.result["score"]
            self.splits: dict[str, dict[str, Any]] = self.result["data"]
            self.checkpoint: str = self.result["model_fingerprint"]
        except KeyError as error:
            raise UserError(f"{folder.result_file} lacks {error}. Delete it and run the run's command again.") from None

    @cached_property
    def config(self) -> dict[str, Any]:
        """Flat, and not put through the schema, which is too slow for many runs."""
        values = DEFAULTS | read_flat(self.folder.config_file)
        if values["task.name"] == DEFAULTS["task.name"]:
            raise UserError(f"{self.folder.config_file} is damaged: it names no task. Leave this run out.")
        return values

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What decides the dev score, besides the checkpoint, the data and the seed."""
        own = {key: value for key, value in chosen_settings(self.config).items() if key not in _NOT_SETTINGS}
        teacher = self.result.get("teacher_fingerprint")
        return own | ({"train.teacher": teacher} if teacher else {})

    @cached_property
    def dev_key(self) -> str:
        """Runs with the same one have scores that can be compared."""
        return digest([self.task, self.config["task.metric"], self.fingerprint("dev")])

    @cached_property
    def data_key(self) -> str:
        """Runs with the same one learnt and were scored on the same examples."""
        return digest([self.dev_key, self.config["task.labels"], self.fingerprint("train")])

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
        """Why the dev score is not the task's own metric, from the official train and dev sets in full."""
        splits = {name: split for name, split in self.splits.items() if name in ("train", "dev")}
        reasons = [f"{name}: {split['unofficial']}" for name, split in splits.items() if split["unofficial"]]
        return reasons + [f"metric: {self.result['metric']}"] * (not self.has_usual_metric)

    def fingerprint(self, split: str) -> str | None:
        return self.splits.get(split, {}).get("fingerprint")

    def size(self, split: str) -> int:
        return self.splits.get(split, {}).get("examples", 0)


class Repeats:
    """The runs of one config. Runs that differ in their test set alone count as one seed."""

    def __init__(self, runs: Sequence[FinishedRun]) -> None:
        self.runs = runs
        self.seeds = list({(run.seed, run.split): run for run in runs}.values())
        self.best = max(runs, key=lambda run: run.score or 0)
        self.task, self.model = self.best.task, self.best.model
        scores = [run.score for run in self.seeds if run.score is not None]
        self.mean = fmean(scores) if scores else None
        self.sd = stdev(scores) if len(scores) > 1 else None

    @property
    def rank(self) -> tuple[bool, int, float]:
        """A score on a small sample of dev is mostly luck, so it never beats one on more of dev."""
        return self.best.has_usual_metric, self.best.size("dev"), self.mean or 0.0


def read_runs(roots: Iterable[Path]) -> list[FinishedRun]:
    return [FinishedRun(folder) for folder in find_runs(roots)]


def group_by(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def group_repeats(runs: Iterable[FinishedRun]) -> list[Repeats]:
    groups = group_by(runs, lambda run: digest([run.data_key, run.checkpoint, run.settings]))
    return [Repeats(group) for group in groups.values()]


def swept_values(runs: Sequence[FinishedRun]) -> dict[str, list[Any]]:
    """Each setting in which these runs of one task differ, with every run's value."""
    keys = {key for run in runs for key in run.settings}
    # Data counts by its content, so these tell runs apart only where that differs.
    for split in ("train", "dev"):
        if len({run.fingerprint(split) for run in runs}) > 1:
            keys |= {f"data.limit_{split}", f"data.{split}_file", "data.dir"}
    values = {key: [run.config.get(key) for run in runs] for key in sorted(keys)}
    by_head = group_by(range(len(runs)), lambda place: runs[place].config.get("head.name")).values()

    def varies(key: str, own: list[Any]) -> bool:
        """A head's own settings say no more than its name, unless they vary under that name."""
        groups = by_head if key.startswith("head.") and key != "head.name" else [range(len(own))]
        return any(own[place] != own[places[0]] for places in groups for place in places)

    return {key: own for key, own in values.items() if varies(key, own)}


def differing_settings(groups: Sequence[Repeats]) -> list[str]:
    """For each config, the `key=value` words that tell it from the others of its task."""
    words = {}
    for own in group_by(groups, lambda group: group.task).values():
        swept = swept_values([group.best for group in own])
        for place, group in enumerate(own):
            words[group] = " ".join(f"{key}={show_value(values[place])}" for key, values in swept.items())
    return [words[group] for group in groups]


def show_value(value: Any) -> str:
    """As it would be typed."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, list):
        return f"[{','.join(map(show_value, value))}]"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


@cache
def _usual_metric(task: str) -> str | None:
    return catalog.load_task(task).metric if task in catalog.options("task") else None
