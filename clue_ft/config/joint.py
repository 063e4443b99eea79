"""The keys that name other data: `train.auxiliary`, `train.transfer`, `data.unlabeled_file` and their weights."""

import logging
import math
import re
from typing import Any

from clue_ft.config import catalog
from clue_ft.config.schema import UNLABELED, Config, TrainConfig
from clue_ft.utils.errors import UserError, some, unknown
from clue_ft.utils.values import flatten, show_value

CUSTOM = "custom"

log = logging.getLogger(__name__)


def settle_other_data(config: Config) -> None:
    """Check those keys, and spell each in one way, so that commands with one meaning lead to one run."""
    train, own = config.train, config.task.name
    auxiliary = _task_names(config, "train.auxiliary", train.auxiliary)
    if own in auxiliary:
        cure = "Give the other file a name of its own, as in per_task.NAME.data.train_file" if own == CUSTOM else None
        raise UserError(f"train.auxiliary names {own}, which cannot help itself. {cure or 'Leave it out'}.")
    train.auxiliary = sorted(auxiliary) or None

    if own in train.first_tasks and keys_for(config, own):
        _check_one_name_for_both(config)
    if train.transfer in (own, [own]):  # in a sweep over both tasks, the first has no stage before it
        log.info("%s is its own first stage, so it trains once.", own)
        train.transfer = None
    first = _task_names(config, "train.transfer", train.transfer)
    train.transfer = first if len(first) > 1 else next(iter(first), None)

    if config.data.limit_unlabeled == 0:
        config.data.unlabeled_file = None
    if config.data.unlabeled_file and not (train.tapt or train.teacher or config.head["name"] == "mlm"):
        raise UserError("Nothing would learn from data.unlabeled_file. Set train.teacher or train.tapt.")
    if sections_for(config, UNLABELED):
        raise UserError("Unlabelled text has the settings of the run's own task, so leave per_task.unlabeled out.")
    if train.shard and (len(mixed_tasks(config)) > 1 or len(first) > 1):
        key = "train.auxiliary" if auxiliary else "train.transfer" if len(first) > 1 else "data.unlabeled_file"
        raise UserError(f"train.shard cannot train on several sets at once, as {key} asks. Leave one out.")
    _settle_mixing(config)


def mixed_tasks(config: Config) -> list[str]:
    """The sets whose batches this run draws, its own first."""
    is_taught = config.data.unlabeled_file and config.train.teacher
    return [config.task.name, *([UNLABELED] if is_taught else []), *(config.train.auxiliary or [])]


def per_task_keys(task: str) -> list[str]:
    """As a file spells the task, and then as the command line does, where a slash becomes two underscores."""
    return list(dict.fromkeys([task, task.replace("/", "__")]))


def sections_for(config: Config, task: str) -> list[dict[str, Any]]:
    """What `per_task` sets for this task. The last one wins."""
    return [config.per_task[key] for key in per_task_keys(task) if key in config.per_task]


def keys_for(config: Config, task: str) -> dict[str, Any]:
    """The same as dotted keys."""
    return {key: value for section in sections_for(config, task) for key, value in flatten(section).items()}


def _check_one_name_for_both(config: Config) -> None:
    """`per_task` goes by a task's name, and so cannot tell its first stage from the run that follows."""
    own = config.task.name
    if keys_for(config, own).get("data.train_file") and not config.task.source.archive:
        raise UserError(
            f"per_task.{own}.data.train_file would also replace this run's own file. Give the first stage's task "
            "another name, as in train.transfer=NAME per_task.NAME.data.train_file=FILE."
        )
    if len(config.train.first_tasks) > 1:
        log.warning("per_task.%s applies to the first stage and to this run, over any other value.", own)


def _task_names(config: Config, key: str, value: Any) -> list[str]:
    """Each is a built-in task, or a name that `per_task` gives a training file."""
    names = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise UserError(f"{key}={show_value(value)} must name tasks, each once, as in {key}=[cmnli,afqmc].")
    for name in names:
        if name in catalog.options("task") and name != CUSTOM:
            continue
        if name == UNLABELED:
            raise UserError(f"{key} takes labelled tasks. Name texts without labels in data.unlabeled_file.")
        if not keys_for(config, name).get("data.train_file"):
            alias = name if name != CUSTOM and re.fullmatch(r"[A-Za-z_][\w-]*", name, re.ASCII) else "NAME"
            cure = f"For a file of your own, set {key}=[{alias}] per_task.{alias}.data.train_file=FILE."
            raise UserError(
                cure if name == CUSTOM else f"{key}: {unknown('task', name, catalog.options('task'))} {cure}"
            )
    return names


def _settle_mixing(config: Config) -> None:
    train = config.train
    mixes = [tasks for tasks in (mixed_tasks(config), train.first_tasks) if len(tasks) > 1]
    mixed = list(dict.fromkeys(task for tasks in mixes for task in tasks))
    weights = {
        name if name in mixed else name.replace("__", "/"): weight for name, weight in train.task_weights.items()
    }
    if not mixes and (weights or train.task_temperature != TrainConfig.task_temperature):
        key = "train.task_weights" if weights else "train.task_temperature"
        log.warning("%s is not used, since it is for joint training and this run has one task.", key)
        weights, train.task_temperature = {}, TrainConfig.task_temperature  # as in a sweep's arm without helpers
    for name, weight in weights.items():
        if name not in mixed and weight != 1:
            raise UserError(f"train.task_weights names {name}, but the tasks that train jointly are {some(mixed, 9)}.")
        if not 0 <= weight < math.inf or (weight == 0 and name == config.task.name):
            raise UserError(
                f"train.task_weights gives {name} the weight {weight}. A helper's must be 0 or more, "
                "and that of the run's own task above 0."
            )
    train.task_weights = {name: weights[name] for name in sorted(weights) if weights[name] != 1}
