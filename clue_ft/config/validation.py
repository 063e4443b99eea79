"""Ranges and choices that a config must keep to, beyond the types of its schema."""

import math
from typing import Any

from clue_ft.config.schema import AUTO, SELECTIONS, TARGET, UNLABELED, Config, DataConfig, TrainConfig
from clue_ft.utils.errors import UserError, unknown
from clue_ft.utils.values import flatten

# Those of `transformers.get_scheduler` that need no arguments of their own.
SCHEDULES = (
    "linear",
    "cosine",
    "cosine_with_restarts",
    "polynomial",
    "inverse_sqrt",
    "constant",
    "constant_with_warmup",
)
MOST_JOBS = 10_000  # of one sweep. Hydra composes them all before it starts any, at a tenth of a second each.
MOST_JOBS_PER_GPU = 32
_RANGES: dict[str, tuple[float, float]] = {
    "seed": (0, 2**32 - 1),
    "model.num_layers": (1, math.inf),
    "model.dropout": (0, 0.99),
    "data.max_length": (8, math.inf),
    **{f"train.{key}": (0, 1) for key in ("warmup", "layer_decay", "label_smoothing", "ema", "teacher_weight")},
    **{f"train.{key}": (0, math.inf) for key in ("fgm", "rdrop", "lora", "freeze", "tapt", "tapt_lr", "save_minutes")},
    "train.stop_at": (0.001, 1),
    "train.micro_batch_size": (1, math.inf),
    "train.temperature": (0.01, math.inf),
    "train.task_temperature": (0.1, math.inf),
    "train.min_evaluations": (1, math.inf),
    "sweep.keep_weights": (0, math.inf),
    "tune.trials": (1, math.inf),
    **{f"data.limit_{split}": (0, math.inf) for split in ("train", "dev", "test", "test_public", UNLABELED)},
    "data.holdout": (0.001, 0.9),
    "data.reserve": (0, 0.9),
    "data.folds": (2, 100),
    **{
        f"train.{key}": (0, math.inf)
        for key in ("epochs", "max_steps", "lr", "head_lr", "weight_decay", "adam_epsilon", "max_grad_norm")
    },
    **{
        f"train.{key}": (1, math.inf)
        for key in ("batch_size", "eval_every", "patience", "max_tokens", "processes", "log_every", "save_every")
    },
}


_CHOICES = {
    "train.precision": ("auto", "fp32", "bf16", "fp16"),
    "train.schedule": SCHEDULES,
    "task.grouped_by": (None, "text", "pair"),
    "tracker.name": ("none", "wandb", "tensorboard"),
    "submit.select": SELECTIONS,
    "if_stale": ("stop", "retrain", "keep"),
}


def check_ranges(values: dict[str, Any]) -> None:
    for key, (low, high) in _RANGES.items():
        value = values.get(key)
        if value is not None and not (low <= value <= high and math.isfinite(value)):
            allowed = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            raise UserError(f"{key}={value} is out of range: it must be {allowed}.")


def check_jobs_per_gpu(value: Any) -> None:
    if value != AUTO and not (type(value) is int and 1 <= value <= MOST_JOBS_PER_GPU):
        raise UserError(f"sweep.jobs_per_gpu={value} must be `auto`, or a number from 1 to {MOST_JOBS_PER_GPU}.")


def validate(config: Config) -> None:
    values = flatten(vars(config))
    check_ranges(values)
    check_jobs_per_gpu(config.sweep.jobs_per_gpu)
    for key, choices in _CHOICES.items():
        if values[key] not in choices:
            raise unknown(key, values[key], filter(None, choices))
    if config.task.metric == AUTO:
        raise UserError(
            f"task.reader={config.task.reader} keeps the task from being found in your file, and so its metric too. "
            "Leave task.reader out, or set task.metric."
            if config.task.benchmark == "own"
            else f"task.metric={AUTO} is for task=custom. Leave it out for {config.task.name}'s own metric."
        )
    config.task.test_set(config.data.test_version)
    config.task.split_name(config.data.split)
    _check_folds(config.data)
    if config.data.train_on_dev and config.train.patience:
        raise UserError("train.patience watches the dev score, and with data.train_on_dev there is none. Keep one.")
    if config.schedule and config.train.schedule != TrainConfig.schedule:
        raise UserError(f"Both train.schedule and schedule.{TARGET} are set. Keep one.")
    if config.variant is not None and not config.variant.strip():
        raise UserError("variant is empty. Give it a name, or leave it out.")
    if config.train.cuda_graphs and (config.train.compile or config.train.activation_checkpointing):
        raise UserError("train.cuda_graphs cannot be combined with train.compile or train.activation_checkpointing.")
    if config.train.shard and (config.train.compile or config.train.cuda_graphs or config.train.precision == "fp16"):
        raise UserError("train.shard cannot be combined with train.compile, train.cuda_graphs or fp16.")
    if config.train.rdrop and config.model.dropout == 0:
        raise UserError("train.rdrop compares two draws of dropout, so model.dropout cannot be 0.")


def _check_folds(data: DataConfig) -> None:
    if data.folds is None:
        if data.fold is not None:
            raise UserError("data.fold needs data.folds, the number of folds.")
    elif data.fold not in range(data.folds):
        raise UserError(f"With data.folds={data.folds}, set data.fold to one of 0 to {data.folds - 1}.")
    elif data.dev_file or data.train_on_dev:
        other = "data.dev_file" if data.dev_file else "data.train_on_dev"
        raise UserError(
            f"data.folds takes dev from train, so it cannot go with {other}. "
            "To cross-validate on both sets, name both: data.train_file=[train.json,dev.json]."
        )
