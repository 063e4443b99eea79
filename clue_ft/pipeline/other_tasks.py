"""The configs of the other tasks that a run learns from: a first stage, or an auxiliary task beside its own."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

from clue_ft.config import catalog
from clue_ft.config.joint import CUSTOM, keys_for, sections_for
from clue_ft.config.schema import Config, TrainConfig
from clue_ft.pipeline.configure import configure
from clue_ft.plugins.plugin import Plugins
from clue_ft.utils.errors import UserError, some

# How a machine trains, as opposed to what it learns. Another task takes these from the run that it serves.
OF_THE_MACHINE = ("precision", "unpad", "compile", "activation_checkpointing", "max_tokens", "processes", "shard")
# An auxiliary task has its own batches and loss. The encoder, the optimizer and the schedule are the run's.
_OWN_TRAIN_KEYS = ("batch_size", "class_weights", "label_smoothing", "rdrop", "fgm")
_OWN_KEY = re.compile(
    rf"task\.(?!name$).*|(head|loss|metrics|methods)\b.*|"
    rf"data\.(?!(limit_)?(test|unlabeled)).*|train\.({'|'.join(_OWN_TRAIN_KEYS)})"
)

log = logging.getLogger(__name__)


def machine_settings(config: Config) -> dict[str, Any]:
    return {key: getattr(config.train, key) for key in OF_THE_MACHINE}


def configure_other(
    config: Config, name: str, objects: Plugins, words: Sequence[str] = (), last: dict[str, Any] | None = None
) -> Config:
    """The task's own recipe on this run's model, changed by `per_task` and then by `last`."""
    shared: dict[str, Any] = {
        "model": asdict(config.model),
        "tracker": asdict(config.tracker),
        "output_dir": config.output_dir,
        "if_stale": config.if_stale,
        "data": {"dir": config.data.dir, "limit_test": config.data.limit_test},
        "train": machine_settings(config),
    }
    is_built_in = name in catalog.options("task")
    if not is_built_in:
        shared["task"] = {"name": name}
    # A head is a file of conf/head/ with keys of its own, so it must be chosen before they are set.
    keys = keys_for(config, name)
    heads = [f"head={keys[key]}" for key in ("head", "head.name") if key in keys]
    sections = [
        {key: value for key, value in section.items() if key != "head" or isinstance(value, dict)}
        for section in sections_for(config, name)
    ]
    chosen = [f"task={name if is_built_in else CUSTOM}", *(heads or words)]
    return configure(*chosen, settings=[shared, *sections, last or {}], objects=objects_for(name, objects))


def objects_for(name: str, objects: Plugins) -> Plugins:
    """Of the objects that `finetune` was given, those for this task, by the keys that they have in its config."""
    prefix = f"per_task.{name}."
    return {key.removeprefix(prefix): plugin for key, plugin in objects.items() if key.startswith(prefix)}


def auxiliary_config(config: Config, name: str, objects: Plugins) -> Config:
    """It has only what is its own: `serving` adds what it takes from the run."""
    if unused := [f"per_task.{name}.{key}" for key in keys_for(config, name) if not _OWN_KEY.fullmatch(key)]:
        log.warning("Not used, since an auxiliary task has only its own batches, loss and dev set: %s.", some(unused))
    reset = {"transfer": None, "auxiliary": None, "teacher": None, "tapt": 0}
    unread = {"limit_test": 0, "limit_test_public": 0, "unlabeled_file": None}
    other = configure_other(config, name, objects, last={"task": {"name": name}, "train": reset, "data": unread})
    given = keys_for(config, name)
    train = TrainConfig(**{key: getattr(other.train, key) for key in _OWN_TRAIN_KEYS if f"train.{key}" in given})
    kept = {key: getattr(other, key) for key in ("task", "head", "data", "loss", "metrics", "methods")}
    return Config(train=train, **kept)


def own_batch_size(config: Config, name: str) -> int | None:
    return keys_for(config, name).get("train.batch_size")


def serving(config: Config, auxiliary: Config) -> Config:
    """An auxiliary task's config with the run's model and seed, and unless it has one of its own, its batch size."""
    batch_size = (auxiliary if own_batch_size(config, auxiliary.task.name) else config).train.batch_size
    train = replace(
        auxiliary.train, batch_size=batch_size, cuda_graphs=config.train.cuda_graphs, **machine_settings(config)
    )
    return replace(auxiliary, model=config.model, train=train, seed=config.seed)


@contextmanager
def about_auxiliary(name: str) -> Iterator[None]:
    """Say in an error that its keys are those of this task."""
    try:
        yield
    except UserError as error:
        error.args = (f"The auxiliary task {name}, whose keys are under per_task.{name}: {error}",)
        raise
