"""The runs that come before a run: pretraining on its text, then another task. Each is a run of its own."""

import logging
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from clue_ft.answers.registry import answer_type_of
from clue_ft.config import catalog
from clue_ft.config.catalog import load_head_settings, load_task
from clue_ft.config.schema import AUTO, Config, TaskConfig, TrainConfig
from clue_ft.launch.processes import launch
from clue_ft.pipeline.configure import configure
from clue_ft.pipeline.head_choice import head_name, head_traits, heads_like
from clue_ft.pipeline.inputs import load_inputs
from clue_ft.plugins.loading import NO_OBJECTS, load_plugins
from clue_ft.plugins.plugin import Plugins
from clue_ft.results.folder import RunFolder
from clue_ft.utils.environment import is_main_process
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import cannot_write, digest, remove

Start = Callable[[Config], Path]

# How a machine trains, as opposed to what it learns. A first stage takes these from the run that it serves.
_OF_THE_MACHINE = ("precision", "unpad", "compile", "activation_checkpointing", "max_tokens", "processes", "shard")
STAGE_KEYS = tuple(f"train.{key}" for key in ("tapt", "tapt_lr", "transfer", *_OF_THE_MACHINE))

log = logging.getLogger(__name__)


def after_stages(config: Config, start: Start = launch, objects: Plugins = NO_OBJECTS) -> Config:
    """Finishes the first stages, or finds them finished, and returns the config that goes on from their weights."""
    if config.train.transfer:
        _head_for(config, config.train.transfer, objects)
    if config.train.tapt or config.train.transfer:
        _check_last_stage(config, objects)
    return through_stages(config, lambda stage, name: _finish(stage, name, start), objects)


def through_stages(
    config: Config, finish: Callable[[Config, str], Path | None], objects: Plugins = NO_OBJECTS
) -> Config:
    """`finish` is given each stage and its name, and returns its folder, or None to go on without its weights."""

    def after(stage: Config, name: str) -> Config:
        stage.model.name = config.model.name
        model = replace(config.model, name=f"{config.model.name}+{name}")
        if folder := finish(stage, name):
            model = replace(model, path=str(folder.absolute()), revision=None, tokenizer=None)
        return replace(config, model=model)

    if config.train.tapt:
        config = after(_pretraining(config), "tapt")
    if config.train.transfer:
        config = after(_other_task(config, config.train.transfer, objects), config.train.transfer)
    return config


def _check_last_stage(config: Config, objects: Plugins) -> None:
    """A fault in its data, teacher, head or plug-ins should not wait until the stages before it have trained."""
    from clue_ft.pipeline.build import load_head  # which imports torch
    from clue_ft.pipeline.parts import prepare
    from clue_ft.training.seeds import keeping_random_state

    inputs = load_inputs(config, objects)
    with keeping_random_state():
        prepare(config, inputs)
    load_head(config, inputs.checkpoint, inputs.example, inputs.plugins)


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


def _finish(stage: Config, name: str, start: Start) -> Path:
    log.info("First stage: %s.", name)
    # Jobs that run side by side need the same stage. One trains it, and the others wait here and then find it finished.
    key = digest([stage.task.name, stage.head["name"], stage.data.split, stage.model.name])
    lock = Path(stage.output_dir) / ".sweep" / f"stage-{key}.lock"
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(lock, error) from error
    with FileLock(lock) if is_main_process() else nullcontext():
        folder = RunFolder(start(stage))
        if folder.model.is_dir():
            return folder.path
        log.warning("Training %s again, since its weights were removed and are needed now.", folder.path)
        if is_main_process():
            with folder.locked():
                remove(folder.result_file)
        return start(stage)
