"""A command's jobs as they would be run, each with its config, inputs and folder. Nothing is trained or written.

Composing a config takes Hydra a tenth of a second, so jobs that differ in plain values, such as the seed, share one.
"""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from hydra import compose
from omegaconf import DictConfig, OmegaConf, ValidationError

from clue_ft.config.overrides import parse
from clue_ft.config.schema import Config, DataConfig, TaskConfig, TrainConfig
from clue_ft.config.validation import validate
from clue_ft.data.splits import Split, load_split
from clue_ft.launch.stages import STAGE_KEYS, through_stages
from clue_ft.pipeline.configure import to_config
from clue_ft.pipeline.inputs import Inputs, load_inputs
from clue_ft.pipeline.run_folder import choose_folder
from clue_ft.results.folder import RunFolder
from clue_ft.sweeps.grid import compose_sweep, dimensions, products
from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.values import flatten

_NOT_PLAIN = {*STAGE_KEYS, "train.teacher", "train.class_weights", "train.label_smoothing"}
_PLAIN = {"seed", "variant", *(f"train.{field.name}" for field in fields(TrainConfig))} - _NOT_PLAIN


class Draft(NamedTuple):
    """A job, or a first stage. Those that differ in plain values alone have the very same `inputs`."""

    name: str
    config: Config
    inputs: Inputs
    folder: RunFolder | None  # a run is named by its weights, so it has none until its first stages have finished
    is_stage: bool = False


class Invalid(NamedTuple):
    name: str
    cause: str


class Survey:
    """Reads each set once."""

    def __init__(self) -> None:
        self._splits: dict[str, Split | None] = {}

    def jobs(self, overrides: list[str]) -> Iterator[Draft | Invalid]:
        """Needs a Hydra session."""
        whole = compose_sweep(overrides)
        for product in products(whole, overrides):
            yield from self._product(dimensions(whole, product))

    def drafts(self, config: Config) -> list[Draft]:
        """The config's first stages, and then its own run."""
        drafts: list[Draft] = []

        def draft(name: str, config: Config, is_stage: bool) -> None:
            inputs = load_inputs(config, load=self._load)
            folder = choose_folder(config, inputs) if all(map(_has_weights, drafts)) else None
            drafts.append(Draft(name, config, inputs, folder, is_stage))

        def stage_folder(stage: Config, title: str) -> Path | None:
            draft(f"first stage {title}", stage, is_stage=True)
            return drafts[-1].folder.path if drafts[-1].folder and _has_weights(drafts[-1]) else None

        draft(f"task={config.task.name}", through_stages(config, stage_folder), is_stage=False)
        return drafts

    def _product(self, choices: dict[str, list[str]]) -> Iterator[Draft | Invalid]:
        swept = {key for key, words in choices.items() if len(words) > 1 or key == "task"}
        shared = {key: words for key, words in choices.items() if key not in _PLAIN or len(words) == 1}
        plain = {key: choices[key] for key in choices if key not in shared}
        for words in itertools.product(*shared.values()):
            name = [word.lstrip("+") for key, word in zip(shared, words, strict=True) if key in swept]
            composed = compose("config", [*words, *(own[0] for own in plain.values())])
            if plain and not _are_independent(composed, set(plain)):
                for more in itertools.product(*plain.values()):
                    yield from self._family([*name, *more], compose("config", [*words, *more]), {})
            else:
                yield from self._family(name, composed, plain)

    def _family(self, name: list[str], composed: DictConfig, plain: dict[str, list[str]]) -> Iterator[Draft | Invalid]:
        """The jobs that differ from `composed` in the plain values alone."""
        try:
            *stages, first = self.drafts(to_config(composed))
        except UserError as error:
            yield Invalid(" ".join([*name, *(words[0] for words in plain.values())]), str(error))
            # The fault may lie in those very values, so the others get a try of their own.
            for words in itertools.islice(itertools.product(*plain.values()), 1, None):
                yield from self._family([*name, *words], _with_words(composed, words), {})
            return
        yield from stages
        jobs = [_varied(first, " ".join([*name, *words]), words) for words in itertools.product(*plain.values())]
        yield from self._twins([job for job in jobs if isinstance(job, Draft)])
        yield from jobs

    def _twins(self, family: list[Draft]) -> Iterator[Draft | Invalid]:
        """A final fit first runs its recipe with dev held out, to see where to stop."""
        inputs = None
        for job in family:
            data, title = job.config.data, f"{job.name} with dev held out"
            is_open = job.config.train.stop_at is None and not (job.folder and job.folder.finished)
            if data.train_on_dev and data.limit_dev != 0 and is_open:
                twin = replace(job.config, data=replace(data, train_on_dev=False))
                try:
                    inputs = inputs or load_inputs(twin, load=self._load)
                    yield Draft(title, twin, inputs, job.folder and choose_folder(twin, inputs))
                except UserError as error:
                    yield Invalid(title, str(error))

    def _load(self, task: TaskConfig, data: DataConfig, name: str) -> Split | None:
        if (key := repr((task, data, name))) not in self._splits:
            self._splits[key] = load_split(task, data, name)
        return self._splits[key]


@contextmanager
def quietly(level: int) -> Iterator[None]:
    """Holds back the messages below `level`, which would come once for each config. Downloads are still announced."""
    logger, downloads = logging.getLogger("clue_ft"), logging.getLogger("clue_ft.data.sources")
    levels = {each: each.level for each in (logger, downloads)}
    downloads.setLevel(downloads.getEffectiveLevel())
    logger.setLevel(max(level, logger.level))
    try:
        yield
    finally:
        for each, former in levels.items():
            each.setLevel(former)


def _varied(first: Draft, name: str, words: tuple[str, ...]) -> Draft | Invalid:
    """The job that differs from `first` in these plain values."""
    config = _with_values(first.config, words)
    try:
        validate(config)
        return Draft(name or first.name, config, first.inputs, first.folder and choose_folder(config, first.inputs))
    except UserError as error:
        return Invalid(name or first.name, str(error))


def _has_weights(stage: Draft) -> bool:
    return stage.folder is not None and stage.folder.finished and stage.folder.model.is_dir()


def _with_words(composed: DictConfig, words: tuple[str, ...]) -> DictConfig:
    changed = composed.copy()
    for key, value in map(_typed, words):
        OmegaConf.update(changed, key, value)
    return changed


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
