"""A dry run of a training command: its jobs, what has become of each, and what the rest will cost.

Composing a config takes Hydra a tenth of a second, so jobs that differ in plain values, such as the seed, share one.
"""

import itertools
import logging
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

from hydra import compose
from omegaconf import DictConfig, OmegaConf, ValidationError

from clue_ft.config.overrides import hydra_session, parse
from clue_ft.config.schema import Config, DataConfig, TaskConfig, TrainConfig
from clue_ft.config.validation import validate
from clue_ft.data.splits import Split, load_split
from clue_ft.pipeline.configure import to_config
from clue_ft.pipeline.inputs import Inputs, load_inputs
from clue_ft.pipeline.placement import choose_folder
from clue_ft.pipeline.stages import STAGE_KEYS, through_stages
from clue_ft.results.folder import RunFolder
from clue_ft.results.status import saved_step, status_of
from clue_ft.sweeps.cost import Cost, Workload
from clue_ft.sweeps.grid import compose_sweep, dimensions, products
from clue_ft.training.precision import device_type, resolve_precision
from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.values import flatten

_NOT_PLAIN = {*STAGE_KEYS, "train.teacher", "train.class_weights", "train.label_smoothing"}
_PLAIN = {"seed", "variant", *(f"train.{field.name}" for field in fields(TrainConfig))} - _NOT_PLAIN
_LONG_ENOUGH = 5  # seconds of training, for a finished run to tell the speed


@dataclass
class Job:
    name: str
    state: str  # as `status` has it; or new, waiting (for a first stage) or invalid
    folder: RunFolder | None = None
    cost: Cost | None = None
    left: float = 1  # the share that is still to do
    slowness: float | None = None  # of a finished run on this kind of device: its time over the estimate
    cause: str = ""

    def seconds(self, slowness: float) -> float:
        if self.cost is None or not self.left:
            return 0
        return (self.cost.train_seconds * self.left + self.cost.other_seconds) * slowness


def plan(overrides: list[str]) -> list[Job]:
    logger = logging.getLogger("clue_ft")
    level, planner = logger.level, _Planner()
    logger.setLevel(logging.WARNING)  # each split would be announced for each config
    try:
        with hydra_session():
            whole = compose_sweep(overrides)
            for product in products(whole, overrides):
                planner.add(dimensions(whole, product))
    finally:
        logger.setLevel(level)
    return list(planner.jobs.values())


def measured_slowness(jobs: list[Job]) -> tuple[float, int]:
    """The factor by which finished jobs correct the estimates, and their number."""
    factors = [job.slowness for job in jobs if job.slowness]
    return median(factors or [1.0]), len(factors)


class _Planner:
    def __init__(self) -> None:
        self.jobs: dict[object, Job] = {}  # by folder where that is known, since several may lead to one
        self._splits: dict[str, Split | None] = {}

    def add(self, choices: dict[str, list[str]]) -> None:
        swept = {key for key, words in choices.items() if len(words) > 1 or key == "task"}
        shared = {key: words for key, words in choices.items() if key not in _PLAIN or len(words) == 1}
        for words in itertools.product(*shared.values()):
            name = [word.lstrip("+") for key, word in zip(shared, words, strict=True) if key in swept]
            plain = {key: choices[key] for key in choices if key not in shared}
            composed = compose("config", [*words, *(own[0] for own in plain.values())])
            if plain and not _are_independent(composed, set(plain)):
                for more in itertools.product(*plain.values()):
                    self._add_family([*name, *more], compose("config", [*words, *more]), {})
            else:
                self._add_family(name, composed, plain)

    def _add_family(self, name: list[str], composed: DictConfig, plain: dict[str, list[str]]) -> None:
        """The jobs that differ from `composed` in the plain values alone."""
        stages_done = True

        def stage_folder(stage: Config, title: str) -> Path | None:
            nonlocal stages_done
            inputs = self._inputs(stage)
            job = _job(f"first stage {title}", stage, inputs, Workload(stage, inputs), stages_done)
            if job.folder and job.state == "finished" and not job.folder.model.is_dir():
                job.state, job.left, job.cause = "new", 1, "its weights were removed"
            self.jobs.setdefault(job.folder.path if job.folder else repr(stage), job)
            stages_done = job.state == "finished"
            return job.folder.path if job.folder and stages_done else None

        try:
            base = through_stages(to_config(composed), stage_folder)
            inputs = self._inputs(base)
            workload = Workload(base, inputs)
        except UserError as error:
            for words in itertools.product(*plain.values()):
                self._note(Job(" ".join([*name, *words]), "invalid", cause=str(error)))
            return
        for words in itertools.product(*plain.values()):
            title, config = " ".join([*name, *words]) or f"task={base.task.name}", _with_values(base, words)
            try:
                validate(config)
                self._note(_job(title, config, inputs, workload, stages_done))
            except UserError as error:
                self._note(Job(title, "invalid", cause=str(error)))

    def _note(self, job: Job) -> None:
        self.jobs.setdefault(job.folder.path if job.folder else len(self.jobs), job)

    def _inputs(self, config: Config) -> Inputs:
        def load(task: TaskConfig, data: DataConfig, name: str) -> Split | None:
            if (key := repr((task, data, name))) not in self._splits:
                self._splits[key] = load_split(task, data, name)
            return self._splits[key]

        return load_inputs(config, load=load)


def _job(name: str, config: Config, inputs: Inputs, workload: Workload, has_weights: bool) -> Job:
    """A run is named by the weights that it starts from, so it has no folder until its first stage has finished."""
    cost = workload.cost(config.train)
    if not has_weights:
        return Job(name, "waiting", cost=cost)
    folder = choose_folder(config, inputs)
    if not folder.config_file.is_file():
        return Job(name, "new", folder, cost)
    status = status_of(folder)
    job = Job(name, status.state, folder, cost, cause=status.cause)
    if status.state == "finished":
        result, job.left = folder.result(), 0
        same_kind = (result["device"] == "cpu", result["precision"]) == (
            device_type() == "cpu",
            resolve_precision(config.train.precision),
        )
        if same_kind and result["train_seconds"] >= _LONG_ENOUGH:
            job.slowness = cost.tokens / result["tokens_per_second"] / cost.train_seconds
    elif status.total:
        job.left = max(1e-9, 1 - (status.step or 0 if status.state == "running" else saved_step(folder)) / status.total)
    return job


def _are_independent(composed: DictConfig, keys: set[str]) -> bool:
    """Whether nothing in the config refers to these keys or overrides them."""
    raw: Any = OmegaConf.to_container(composed)
    return "${" not in str(raw) and not any(key.partition(".")[2] in keys for key in flatten(raw["per_task"]))


def _with_values(base: Config, words: tuple[str, ...]) -> Config:
    values = dict(map(_typed, words))
    train = {key.removeprefix("train."): values.pop(key) for key in list(values) if key.startswith("train.")}
    return replace(base, train=replace(base.train, **train), **values)


@cache
def _typed(word: str) -> tuple[str, Any]:
    """The value as the schema converts it."""
    (override,) = parse([word])
    try:
        OmegaConf.update(_schema(), override.key_or_group, override.value())
    except ValidationError as error:
        raise UserError(f"{word}: {first_line(error)}.") from error
    return override.key_or_group, OmegaConf.select(_schema(), override.key_or_group)


@cache
def _schema() -> DictConfig:
    return OmegaConf.structured(Config)
