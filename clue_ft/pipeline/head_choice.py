"""Settling which head a run has, and refusing settings that its traits rule out. The config is final after this."""

import logging
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from clue_ft.config import catalog
from clue_ft.config.keys import check_head_keys, heads_by_key
from clue_ft.config.schema import AUTO, TARGET, Config, TaskConfig
from clue_ft.data.infer_task import infer_task
from clue_ft.data.io.text import content_key
from clue_ft.data.kinds import kind_for, task_from_reader
from clue_ft.data.splits import dialect_of, find_files
from clue_ft.plugins.loading import load_plugins
from clue_ft.plugins.plugin import Plugins
from clue_ft.plugins.traits import HeadTraits, traits_of
from clue_ft.results.trust import locate_model
from clue_ft.utils.errors import UserError, unknown
from clue_ft.utils.memo import remembered

log = logging.getLogger(__name__)


def head_name(config: Config) -> str:
    return config.head.get(TARGET) or config.head["name"]


def head_traits(config: Config, plugins: Plugins) -> HeadTraits:
    """The traits of the head's class, before it is built."""
    return traits_of(plugins["head"].target) if "head" in plugins else built_in_traits(config.head["name"])


def built_in_traits(name: str) -> HeadTraits:
    from clue_ft.heads.registry import HEADS  # which imports torch

    if name not in HEADS:
        raise unknown("head", name, HEADS)
    return traits_of(HEADS[name])


def heads_like(traits: HeadTraits) -> dict[str, HeadTraits]:
    """The built-in heads that predict with the same pretrained head."""
    others = {name: built_in_traits(name) for name in catalog.options("head") if name != AUTO}
    return {name: other for name, other in others.items() if other.needs == traits.needs and other.predicts}


def settle_task_and_head(config: Config, objects: Plugins) -> None:
    """Spell both out, so that a saved config needs neither conf/ nor the training file."""
    task = config.task.with_columns(config.data.columns)
    name = config.head.get("name", AUTO)
    given = {key: value for key, value in config.head.items() if key != "name"}
    if given.get(TARGET) and name not in catalog.options("head"):
        name = AUTO
    if task.reader == AUTO:
        task, kind = _infer_task(config, task, name, objects)
        name = kind if name == AUTO else name
        given = {key: value for key, value in catalog.load_head_settings(name).items() if key != "name"} | given
    config.head = _head_section(task, name, given)
    config.task = replace(task, heads={})


def _infer_task(config: Config, task: TaskConfig, name: str, objects: Plugins) -> tuple[TaskConfig, str]:
    """A head that was asked for says what kind of answer the file holds."""
    if not (config.data.train_file or (task.reader_plugin.section and task.train)):
        raise UserError(f"task={task.name} needs your labelled examples: set data.train_file.")
    answers: tuple[str, ...] = ()
    if name != AUTO:
        answers = built_in_traits(name).answers
    elif plugins := load_plugins(config, objects, keys=["head"]):
        answers = head_traits(config, plugins).answers
    if task.reader_plugin.section:
        return task_from_reader(task, find_files(task, config.data, "train"), kind_for(answers))
    files = list(map(Path, config.data.own_files("train")))
    arguments = task, files, kind_for(answers), dialect_of(config.data, "train")

    def key() -> str | None:
        return (content := content_key(files)) and repr((arguments, content))

    return deepcopy(remembered("task", key, lambda: infer_task(*arguments)))


def _head_section(task: TaskConfig, name: str, given: dict[str, Any]) -> dict[str, Any]:
    """The task's settings for this head, under those that the user gave."""
    # In a built-in head's file, null leaves the value to the task. For a user's head it is an argument like any other.
    nullable = {TARGET, *(key.removeprefix("head.") for key in heads_by_key())}
    given = {key: value for key, value in given.items() if value is not None or key not in nullable}
    of_task = task.heads.get(name, {})
    substitute = of_task.get("name", name)  # the task may have another head do this one's work
    check_head_keys({name, substitute}, given)
    if substitute == name:
        if task.unanswerable and name in heads_by_key()["head.unanswerable"]:
            of_task = of_task | {"unanswerable": True}
        return {"name": name} | of_task | given
    settings = catalog.load_head_settings(substitute)
    defaults = catalog.load_head_settings(name)
    for key, value in given.items():
        if key not in settings and value != defaults.get(key):
            log.warning("head.%s is not used: for %s, head=%s means head=%s.", key, task.name, name, substitute)
    return _without_nulls(settings) | of_task | {key: value for key, value in given.items() if key in settings}


def fit_head_to_model(config: Config, objects: Plugins) -> None:
    """Check the head against the other settings, and replace it by its fallback if the model needs that."""
    traits = head_traits(config, load_plugins(config, objects, keys=["head"]))
    check_head_fits(config, traits)
    if not traits.fallback:
        return
    from clue_ft.backbones.families import FAMILIES  # which imports torch
    from clue_ft.backbones.loading import load_config

    family = load_config(locate_model(config.model, weights=False), config.model).model_type
    if family not in FAMILIES:
        log.warning("Using head=%s, since a %s model cannot encode the options in one pass.", traits.fallback, family)
        kept = {key: value for key, value in config.head.items() if key not in ("name", TARGET)}
        config.head = _without_nulls(catalog.load_head_settings(traits.fallback)) | kept


def check_gives_answers(config: Config, traits: HeadTraits) -> None:
    answer = config.task.answer
    if traits.answers and answer not in traits.answers:
        others = [name for name, other in heads_like(traits).items() if answer in other.answers]
        cure = f"Use head={others[0]}" if others and traits.needs == "decoder" else "Leave `head` to the task"
        raise UserError(f"head={head_name(config)} cannot do {config.task.name}. {cure}.")


def check_head_fits(config: Config, traits: HeadTraits) -> None:
    task, train = config.task, config.train
    head = f"head={head_name(config)}"
    if train.class_weights is not None and not traits.predicts:
        raise UserError(f"train.class_weights needs a classification task, and this run of {task.name} is none.")
    if not traits.class_targets and (train.teacher or train.class_weights is not None):
        key = "train.teacher" if train.teacher else "train.class_weights"
        raise UserError(f"{head} has no class targets, so {key} cannot apply.")
    if traits.generates and config.data.to_simplified:
        raise UserError(
            f"With data.to_simplified, {head} would write Simplified answers, which match no Traditional "
            "gold answer. Set data.to_simplified=false."
        )


def _without_nulls(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}
