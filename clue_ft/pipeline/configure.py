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
from clue_ft.config.keys import check_head_keys, check_keys, heads_by_key
from clue_ft.config.overrides import as_overrides, hydra_session
from clue_ft.config.schema import AUTO, PATH_KEYS, TARGET, Config, SweepConfig, TuneConfig
from clue_ft.config.serialization import as_literal
from clue_ft.config.validation import validate
from clue_ft.data.infer_task import infer_task, with_columns
from clue_ft.data.sources.locate import BUNDLED
from clue_ft.data.splits import dialect_of
from clue_ft.plugins.sections import drop_switched_off
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.values import show_value

log = logging.getLogger(__name__)


def configure(*words: str, settings: Sequence[dict[str, Any]] = ()) -> Config:
    """The config of one run. `settings` are nested values, merged in turn over what the words give."""
    with hydra_session():
        return to_config(_merged(compose("config", as_overrides(words)), map(as_literal, settings)))


def _merged(composed: DictConfig, settings: Iterable[Any]) -> DictConfig:
    """A component's keys are not in the schema, so any key gets in here. `check_keys` refuses the unknown ones."""
    if not (given := [values for values in settings if values]):
        return composed  # a copy takes tens of milliseconds
    merged = composed.copy()
    with open_dict(merged):
        merged.merge_with(*given)
    return merged


def to_config(composed: DictConfig) -> Config:
    if OmegaConf.is_missing(composed.task, "name"):
        raise UserError(f"Name a task, as in `clue-ft task=cmrc`. The tasks are {', '.join(catalog.options('task'))}.")
    name = composed.task.name
    check_keys(composed)
    settings = _merged(composed, (composed.per_task.get(key, {}) for key in (name, name.replace("/", "__"))))
    config = cast(Config, OmegaConf.to_object(settings))
    _settle_paths(config)
    drop_switched_off(config)
    _settle_task(config)
    validate(config)
    _check_against_answer_type(config)
    config.data.split = config.task.split_name(config.data.split)
    if config.submit.board:
        catalog.load_board(config.submit.board)  # a mistyped name should not wait for the training
    if config.train.transfer == config.task.name:  # in a sweep over both tasks, the first has no stage before it
        config.train.transfer = None
    if first := config.train.transfer:
        catalog.load_task(first)
    _warn_of_near_misses(config)
    # A run saves its config, which should hold neither a whole study's grid nor a database's password.
    config = replace(
        config,
        per_task={key: section for key, section in config.per_task.items() if key.replace("__", "/") == first},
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
    for name in config.metrics.keys() & answer_type.metrics.keys():
        raise UserError(f"metrics.{name} has the name of a metric that {task.name} always reports. Choose another.")
    if config.head["name"] in ("likelihood", "generate") and (config.train.teacher or weights is not None):
        key = "train.teacher" if config.train.teacher else "train.class_weights"
        raise UserError(
            f"head={config.head['name']} learns the answer's tokens and not a class, so {key} cannot apply."
        )
    if weights is None:
        return
    if not task.labels or answer_type.class_of(task.labels[0]) is None or config.head["name"] == "mlm":
        raise UserError(f"train.class_weights needs a classification task, and this run of {task.name} is none.")
    are_numbers = isinstance(weights, list) and all(type(w) in (int, float) and 0 <= w < math.inf for w in weights)
    if weights != "balanced" and not (are_numbers and len(weights) == len(task.labels)):
        raise UserError(
            f"train.class_weights={show_value(weights)} must be `balanced`, or a list of {len(task.labels)} weights "
            f"for the labels in order: {some(task.labels, 15)}."
        )


def _warn_of_near_misses(config: Config) -> None:
    """Not an error, since a sweep may hold a task of the user's own by that name."""
    tasks = [task for task in (config.task.name, config.train.transfer) if task]
    for name in (key.replace("__", "/") for key in config.per_task):
        if name not in (*tasks, *catalog.options("task")) and (near := difflib.get_close_matches(name, tasks, n=1)):
            log.warning("per_task.%s does not apply to %s. Is the name mistyped?", name, near[0])


def _settle_task(config: Config) -> None:
    """After this the task and its head are spelt out, so that a saved config needs neither conf/ nor the train file."""
    task, name = with_columns(config.task, config.data.columns), config.head.get("name", AUTO)
    overrides = {key: value for key, value in config.head.items() if key != "name"}
    if overrides.get(TARGET) and name not in catalog.options("head"):
        name = AUTO
    if task.reader == AUTO:
        if not config.data.train_file:
            raise UserError(f"task={task.name} needs your labelled examples: set data.train_file.")
        task, name = infer_task(
            task, list(map(Path, config.data.own_files("train"))), name, dialect_of(config.data, "train")
        )
        overrides = {key: value for key, value in catalog.load_head_settings(name).items() if key != "name"} | overrides
    # In a built-in head's file, null leaves the value to the task. For a user's head it is an argument like any other.
    nullable = {TARGET, *(key.removeprefix("head.") for key in heads_by_key())}
    overrides = {key: value for key, value in overrides.items() if value is not None or key not in nullable}
    of_task = task.heads.get(name, {})
    check_head_keys({name, of_task.get("name", name)}, overrides)
    if of_task.get("name", name) != name:  # the task has another head do this one's work
        settings, defaults = catalog.load_head_settings(of_task["name"]), catalog.load_head_settings(name)
        chosen = {key: value for key, value in overrides.items() if key in settings}
        config.head = {key: value for key, value in settings.items() if value is not None} | of_task | chosen
        for key in (key for key in overrides if key not in chosen and overrides[key] != defaults.get(key)):
            log.warning("head.%s is not used: for %s, head=%s means head=%s.", key, task.name, name, of_task["name"])
    elif name == "prompt" and task.answer != "label":
        raise UserError(f"head=prompt cannot do {task.name}. Leave `head` to the task.")
    else:
        of_task = of_task | ({"unanswerable": True} if task.unanswerable and name == "span" else {})
        config.head = {"name": name} | of_task | overrides
    config.task = replace(task, heads={})


def _settle_paths(config: Config) -> None:
    """Absolute paths, so that a saved config means the same from any working directory."""
    for key in PATH_KEYS:
        section, _, name = key.rpartition(".")
        owner = getattr(config, section) if section else config
        value = getattr(owner, name)
        if isinstance(value, list):
            paths = [_settled(key, str(item)) for item in value]
            if len(set(paths)) < len(paths) or not paths:
                raise UserError(f"{key}={show_value(value)} must name one or more files, each once.")
            setattr(owner, name, paths)
        elif value is not None and value != BUNDLED:
            setattr(owner, name, _settled(key, str(value)))


def _settled(key: str, value: str) -> str:
    path = Path(value).expanduser()
    if key.endswith("_file") and re.fullmatch(r"\[.*,.*\]", value) and not path.exists():
        raise UserError(f"{key} takes one file. Only data.train_file takes a list.")
    if key in ("output_dir", "submit.output"):
        return str(path)  # printed often, and never read back
    return value if key.startswith("model.") and not path.exists() else str(path.absolute())  # a hub id stays
