"""The runs that come before a run: pretraining on its text, then another task. Each is a run of its own."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from clue_ft.catalog import load_head_settings, load_task
from clue_ft.compose import configure
from clue_ft.config import Config, TrainConfig
from clue_ft.errors import UserError
from clue_ft.files import cannot_write, digest
from clue_ft.inputs import load_inputs
from clue_ft.launch import is_main_process, launch

Start = Callable[[Config], Path]

# How a machine trains, as opposed to what it learns. A first stage takes these from the run that it serves.
_OF_THE_MACHINE = ("precision", "unpad", "compile", "activation_checkpointing", "max_tokens", "processes")

log = logging.getLogger(__name__)


def after_stages(config: Config, start: Start = launch) -> Config:
    """Finishes the first stages, or finds them finished, and returns the config that goes on from their weights."""
    if config.train.transfer:
        _head_for(config, config.train.transfer)
    if config.train.tapt or config.train.transfer:
        _check_last_stage(config)
    if config.train.tapt:
        config = _after(_pretraining(config), "tapt", config, start)
    if config.train.transfer:
        config = _after(_other_task(config, config.train.transfer), config.train.transfer, config, start)
    return config


def _check_last_stage(config: Config) -> None:
    """A fault in its data, teacher or head should not wait until the stages before it have trained."""
    from clue_ft.training.assembly import load_head  # which imports torch

    inputs = load_inputs(config)
    load_head(config, inputs.checkpoint, next(iter(inputs.splits.values())).examples[0])


def _head_for(config: Config, name: str) -> list[str]:
    """The words that choose the first task's head. A run that needs the masked-LM head needs it to survive."""
    if config.head["name"] not in ("prompt", "cloze"):
        return []
    task = load_task(name)
    if "prompt" not in task.heads and task.answer != "blank":
        raise UserError(
            f"head={config.head['name']} needs the masked-LM head, which training on {name} would discard. "
            "Set train.transfer to a classification task or to chid."
        )
    return ["head=cloze" if task.answer == "blank" else "head=prompt"]


def _pretraining(config: Config) -> Config:
    """The rate and warm-up are those of Gururangan et al. (2020). Its seed is fixed, so that all seeds share it."""
    train = TrainConfig(epochs=config.train.tapt, lr=config.train.tapt_lr, warmup=0.06, **_machine(config))
    return replace(config, head=load_head_settings("mlm"), train=train, seed=Config.seed, per_task={})


def _other_task(config: Config, task: str) -> Config:
    """It has its own recipe, which `per_task` can change."""
    shared = {
        "model": asdict(config.model),
        "tracker": asdict(config.tracker),
        "output_dir": config.output_dir,
        "data": {"dir": config.data.dir, "limit_test": config.data.limit_test},
        "train": _machine(config),
    }
    return configure(f"task={task}", *_head_for(config, task), settings=[shared, *config.per_task.values()])


def _machine(config: Config) -> dict[str, Any]:
    return {key: getattr(config.train, key) for key in _OF_THE_MACHINE}


def _after(stage: Config, name: str, config: Config, start: Start) -> Config:
    log.info("First stage: %s.", name)
    stage.model.name = config.model.name
    # Jobs that run side by side need the same stage. One trains it, and the others wait here and then find it finished.
    key = digest([stage.task.name, stage.head["name"], stage.data.split, stage.model.name])
    lock = Path(config.output_dir) / ".sweep" / f"stage-{key}.lock"
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(lock, error) from error
    with FileLock(lock) if is_main_process() else nullcontext():
        folder = start(stage).absolute()
    return replace(
        config, model=replace(config.model, name=f"{config.model.name}+{name}", path=str(folder), revision=None)
    )
