"""The configs of a run's first stages: pretraining on its text, then another task. Each is a run of its own."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from typing import Any

from clue_ft.answers.registry import answer_type_of
from clue_ft.config import catalog
from clue_ft.config.catalog import load_head_settings, load_task
from clue_ft.config.schema import AUTO, Config, TaskConfig, TrainConfig
from clue_ft.pipeline.configure import configure
from clue_ft.pipeline.head_choice import head_name, head_traits, heads_like
from clue_ft.plugins.loading import NO_OBJECTS, load_plugins
from clue_ft.plugins.plugin import Plugins
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import UserError

# How a machine trains, as opposed to what it learns. A first stage takes these from the run that it serves.
_OF_THE_MACHINE = ("precision", "unpad", "compile", "activation_checkpointing", "max_tokens", "processes", "shard")
STAGE_KEYS = tuple(f"train.{key}" for key in ("tapt", "tapt_lr", "transfer", *_OF_THE_MACHINE))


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
        config = after(_other_task(config, config.train.transfer, objects), config.train.transfer)
    return config


def check_stages(config: Config, objects: Plugins) -> None:
    """Refuse a first stage that would discard what the run needs."""
    if config.train.transfer:
        _head_for(config, config.train.transfer, objects)


def _head_for(config: Config, name: str, objects: Plugins = NO_OBJECTS) -> list[str]:
    """The override that chooses the first task's head. A run that needs the masked-LM head needs it to survive."""
    traits = head_traits(config, load_plugins(config, objects, keys=["head"]))
    if traits.needs != "masked_lm" or not traits.predicts:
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
    train = TrainConfig(epochs=config.train.tapt, lr=config.train.tapt_lr, warmup=0.06, **_machine(config))
    # It has no dev set, and the user's components and variant belong to the last stage, so all variants share it.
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


def _other_task(config: Config, task: str, objects: Plugins) -> Config:
    """It has its own recipe, which `per_task` can change."""
    shared = {
        "model": asdict(config.model),
        "tracker": asdict(config.tracker),
        "output_dir": config.output_dir,
        "if_stale": config.if_stale,
        "data": {"dir": config.data.dir, "limit_test": config.data.limit_test},
        "train": _machine(config),
    }
    return configure(f"task={task}", *_head_for(config, task, objects), settings=[shared, *config.per_task.values()])


def _machine(config: Config) -> dict[str, Any]:
    return {key: getattr(config.train, key) for key in _OF_THE_MACHINE}
