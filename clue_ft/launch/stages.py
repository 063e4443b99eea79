"""The configs of a run's first stages: pretraining on its text, then other tasks. Each is a run of its own."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from clue_ft.answers.registry import answer_type_of
from clue_ft.config import catalog
from clue_ft.config.catalog import load_head_settings, load_task
from clue_ft.config.joint import CUSTOM, per_task_keys
from clue_ft.config.keys import PER_TASK
from clue_ft.config.schema import AUTO, READER, Config, TaskConfig, TrainConfig
from clue_ft.pipeline.head_choice import head_name, head_traits, heads_like
from clue_ft.pipeline.other_tasks import OF_THE_MACHINE, configure_other, machine_settings, objects_for
from clue_ft.plugins.loading import NO_OBJECTS, load_plugins
from clue_ft.plugins.plugin import Plugins
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import UserError

STAGE_KEYS = tuple(f"train.{key}" for key in ("tapt", "tapt_lr", "transfer", "task_temperature", *OF_THE_MACHINE))


def through_stages(
    config: Config, finish: Callable[[Config, str], RunFolder | None], objects: Plugins = NO_OBJECTS
) -> Config:
    """Call `finish` with each stage's config and name, and return the config that starts from the last one's weights.

    `finish` returns the stage's folder, or None to go on without its weights.
    """

    def after(stage: Config, name: str) -> Config:
        stage.model.name = config.model.name
        model = replace(config.model, name=f"{config.model.name}+{name}")
        if folder := finish(stage, name):
            model = replace(model, path=str(folder.path.absolute()), revision=None, tokenizer=None)
        return replace(config, model=model)

    if config.train.tapt:
        config = after(_pretraining(config), "tapt")
    if config.train.transfer:
        config = after(_other_tasks(config, objects), "+".join(config.train.first_tasks))
    return config


def check_stages(config: Config, objects: Plugins) -> None:
    """Refuse a first stage that would discard what the run needs."""
    if config.train.transfer:
        _head_for(config, config.train.first_tasks[0], objects)


def _head_for(config: Config, name: str, objects: Plugins = NO_OBJECTS) -> list[str]:
    """The override that chooses the first task's head. A run that needs the masked-LM head needs it to survive."""
    traits = head_traits(config, load_plugins(config, objects, keys=["head"]))
    if traits.needs != "masked_lm" or not traits.predicts:
        return []
    if name not in catalog.options("task") or name == CUSTOM:  # its head is for `per_task` to choose
        return []
    task = load_task(name)
    usable = [
        head
        for head, other in heads_like(traits).items()
        if head in task.heads or (task.answer == other.answers[0] and not task.labels)  # labels need a template
    ]
    if not usable:
        raise UserError(
            f"head={head_name(config)} needs the masked-LM head, which training on {name} would discard. "
            "Set train.transfer to a classification task or to chid."
        )
    return [f"head={usable[0]}"]


def _pretraining(config: Config) -> Config:
    """The rate and warm-up are those of Gururangan et al. (2020). Its seed is fixed, so that all seeds share it."""
    train = TrainConfig(epochs=config.train.tapt, lr=config.train.tapt_lr, warmup=0.06, **machine_settings(config))
    # It has no dev set, and the user's plug-ins and variant belong to the last stage, so all variants share it.
    metrics = answer_type_of(config.task).metrics
    task = (
        config.task
        if config.task.metric in metrics
        else replace(config.task, metric=_usual_metric(config.task, metrics))
    )
    keys = ("model", "data", "tracker", "submit", "sweep", "output_dir", "if_stale")
    shared = {key: getattr(config, key) for key in keys}
    return Config(task=task, head=load_head_settings("mlm"), train=train, **shared)


def _usual_metric(task: TaskConfig, metrics: Iterable[str]) -> str:
    shipped = load_task(task.name).metric if task.name in catalog.options("task") else AUTO
    return next(iter(metrics)) if shipped == AUTO else shipped


def _other_tasks(config: Config, objects: Plugins) -> Config:
    """A run of the first task in `train.transfer`, with its own recipe. Any others train beside it."""
    first, *others = config.train.first_tasks
    last: dict[str, Any] = {"train": {"transfer": None}}
    if others:
        weights = {name: weight for name, weight in config.train.task_weights.items() if name in (first, *others)}
        temperature = config.train.task_temperature
        last["train"] |= {"auxiliary": others, "task_temperature": temperature, "task_weights": weights}
        last["per_task"] = {key: own for key, own in config.per_task.items() if key not in per_task_keys(first)}
    return configure_other(config, first, objects, _head_for(config, first, objects), last)


def stage_objects(stage: Config, objects: Plugins) -> Plugins:
    """Pretraining reads the run's files, and so needs its reader. Another task has the objects of its `per_task`."""
    kept = {key: plugin for key, plugin in objects.items() if key == READER or PER_TASK.match(key)}
    return kept | objects_for(stage.task.name, objects)
