"""From a composed Hydra config to the complete, validated Config of one run."""

import difflib
import logging
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose
from omegaconf import DictConfig, OmegaConf, open_dict

from clue_ft.answers.registry import answer_type_of
from clue_ft.config import catalog
from clue_ft.config.joint import per_task_keys, settle_other_data
from clue_ft.config.keys import check_keys
from clue_ft.config.overrides import as_overrides, hydra_session
from clue_ft.config.schema import PATH_KEYS, Config, SweepConfig, TuneConfig
from clue_ft.config.serialization import as_literal
from clue_ft.config.validation import validate
from clue_ft.data.sources.locate import BUNDLED
from clue_ft.pipeline.head_choice import fit_head_to_model, settle_task_and_head
from clue_ft.pipeline.reader_choice import settle_reader
from clue_ft.plugins.loading import NO_OBJECTS
from clue_ft.plugins.plugin import Plugins
from clue_ft.plugins.sections import drop_switched_off
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.values import show_value

log = logging.getLogger(__name__)


def configure(*words: str, settings: Sequence[dict[str, Any]] = (), objects: Plugins = NO_OBJECTS) -> Config:
    """The config of one run. `settings` are nested values, merged in turn over what the words give."""
    config = configure_data(*words, settings=settings, objects=objects)
    fit_head_to_model(config, objects)
    return config


def configure_data(*words: str, settings: Sequence[dict[str, Any]] = (), objects: Plugins = NO_OBJECTS) -> Config:
    """The same for a command that only reads the data, and so need not wait for torch."""
    with hydra_session():
        return _settled_config(_merged(compose("config", as_overrides(words)), map(as_literal, settings)), objects)


def _merged(composed: DictConfig, settings: Iterable[Any]) -> DictConfig:
    """A plug-in's keys are not in the schema, so any key gets in here. `check_keys` refuses the unknown ones."""
    if not (given := [values for values in settings if values]):
        return composed  # a copy takes tens of milliseconds
    merged = composed.copy()
    with open_dict(merged):
        merged.merge_with(*given)
    return merged


def _for_its_task(composed: DictConfig) -> DictConfig:
    """With what `per_task` sets for the task in place."""
    name = OmegaConf.select(composed, "task.name", default="")
    return _merged(composed, (composed.per_task.get(key, {}) for key in per_task_keys(name)))


def tune_settings(composed: DictConfig) -> TuneConfig:
    """The task's own, which a run's config does not keep."""
    return cast(TuneConfig, OmegaConf.to_object(_for_its_task(composed).tune))


def to_config(composed: DictConfig, objects: Plugins = NO_OBJECTS) -> Config:
    """Complete and check a composed config. `objects` are the plug-ins that `finetune` was given."""
    config = _settled_config(composed, objects)
    fit_head_to_model(config, objects)
    return config


def _settled_config(composed: DictConfig, objects: Plugins) -> Config:
    if OmegaConf.is_missing(composed.task, "name"):
        raise UserError(f"Name a task, as in `clue-ft task=cmrc`. The tasks are {', '.join(catalog.options('task'))}.")
    check_keys(composed)
    config = cast(Config, OmegaConf.to_object(_for_its_task(composed)))
    _settle_paths(config)
    drop_switched_off(config)
    settle_reader(config, objects)
    settle_task_and_head(config, objects)
    validate(config)
    _check_against_answer_type(config)
    config.data.split = config.task.split_name(config.data.split)
    if config.submit.board:
        catalog.load_board(config.submit.board)  # a mistyped name should not wait for the training
    settle_other_data(config)
    others = [*config.train.first_tasks, *(config.train.auxiliary or [])]
    _warn_of_near_misses(config, [config.task.name, *others])
    needed = {key for task in others for key in per_task_keys(task)}
    # A run saves its config, which should hold neither a whole study's grid nor a database's password.
    config = replace(
        config,
        per_task={key: own for key, own in config.per_task.items() if key in needed},
        tune=TuneConfig(),
        sweep=SweepConfig(config.sweep.keep_weights),
    )
    # A checkpoint in place of the named one must not inherit its name, or its published scores.
    named = catalog.CONF / "model" / f"{config.model.name}.yaml"
    if named.is_file() and yaml.safe_load(named.read_text(encoding="utf-8"))["path"] != config.model.path:
        config.model.name = Path(config.model.path).name
    return config


def _check_against_answer_type(config: Config) -> None:
    task, answer_type, weights = config.task, answer_type_of(config.task), config.train.class_weights
    if config.train.label_smoothing and answer_type.continuous:
        raise UserError(f"{task.name} has numbers for answers, which train.label_smoothing cannot spread.")
    if taken := config.metrics.keys() & answer_type.metrics.keys():
        raise UserError(
            f"metrics.{min(taken)} has the name of a metric that {task.name} always reports. Choose another."
        )
    if weights is None:
        return
    if not task.labels or answer_type.class_of(task.labels[0]) is None:
        raise UserError(f"train.class_weights needs a classification task, and this run of {task.name} is none.")
    are_numbers = isinstance(weights, list) and all(type(w) in (int, float) and 0 <= w < math.inf for w in weights)
    if weights != "balanced" and not (are_numbers and len(weights) == len(task.labels)):
        raise UserError(
            f"train.class_weights={show_value(weights)} must be `balanced`, or a list of {len(task.labels)} weights "
            f"for the labels in order: {some(task.labels, 15)}."
        )


def _warn_of_near_misses(config: Config, tasks: list[str]) -> None:
    """Not an error, since a sweep may hold a task of the user's own by that name."""
    for name in (key.replace("__", "/") for key in config.per_task):
        if name not in (*tasks, *catalog.options("task")) and (near := difflib.get_close_matches(name, tasks, n=1)):
            log.warning("per_task.%s does not apply to %s. Is the name mistyped?", name, near[0])


def _settle_paths(config: Config) -> None:
    """Absolute paths, so that a saved config means the same from any working directory."""
    for key in PATH_KEYS:
        section, _, name = key.rpartition(".")
        owner = getattr(config, section) if section else config
        setattr(owner, name, _settled_value(key, getattr(owner, name)))
        for own in config.per_task.values():
            if section == "data" and isinstance(own, dict) and name in own.get("data", {}):
                own["data"][name] = _settled_value(key, own["data"][name])


def _settled_value(key: str, value: Any) -> Any:
    if not isinstance(value, list):
        return value if value in (None, BUNDLED) else _settled(key, str(value))
    paths = [_settled(key, str(item)) for item in value]
    if len(set(paths)) < len(paths) or not paths:
        raise UserError(f"{key}={show_value(value)} must name one or more files, each once.")
    return paths


def _settled(key: str, value: str) -> str:
    path = Path(value).expanduser()
    if key.endswith("_file") and re.fullmatch(r"\[.*,.*\]", value) and not path.exists():
        raise UserError(f"{key} takes one file. Only data.train_file takes a list.")
    if key in ("output_dir", "submit.output"):
        return str(path)  # printed often, and never read back
    return value if key.startswith("model.") and not path.exists() else str(path.absolute())  # a hub id stays
