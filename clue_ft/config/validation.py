"""Ranges and choices that a config must keep to, beyond the types of its schema."""

import math
from dataclasses import asdict

from clue_ft.config.schema import SELECTIONS, Config, TrainConfig
from clue_ft.utils.errors import UserError, unknown
from clue_ft.utils.plugins import TARGET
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
_RANGES: dict[str, tuple[float, float]] = {
    "seed": (0, 2**32 - 1),
    "model.num_layers": (1, math.inf),
    "model.dropout": (0, 0.99),
    "data.max_length": (8, math.inf),
    **{f"train.{key}": (0, 1) for key in ("warmup", "layer_decay", "label_smoothing", "ema", "teacher_weight")},
    **{f"train.{key}": (0, math.inf) for key in ("fgm", "rdrop", "lora", "freeze", "tapt", "tapt_lr")},
    "train.temperature": (0.01, math.inf),
    "train.min_evaluations": (1, math.inf),
    "sweep.keep_weights": (0, math.inf),
    "tune.trials": (1, math.inf),
    **{f"data.limit_{split}": (0, math.inf) for split in ("train", "dev", "test", "test_public")},
    "data.holdout": (0.001, 0.9),
    **{
        f"train.{key}": (0, math.inf)
        for key in ("epochs", "max_steps", "lr", "weight_decay", "adam_epsilon", "max_grad_norm")
    },
    **{
        f"train.{key}": (1, math.inf)
        for key in ("batch_size", "eval_every", "patience", "max_tokens", "processes", "log_every", "save_every")
    },
}


_CHOICES = {
    "train.precision": ("auto", "fp32", "bf16", "fp16"),
    "train.schedule": SCHEDULES,
    "tracker.name": ("none", "wandb", "tensorboard"),
    "submit.select": SELECTIONS,
}


def validate(config: Config) -> None:
    values = flatten(asdict(config))
    for key, (low, high) in _RANGES.items():
        value = values[key]
        if value is not None and not (low <= value <= high and math.isfinite(value)):
            allowed = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            raise UserError(f"{key}={value} is out of range: it must be {allowed}.")
    for key, choices in _CHOICES.items():
        if values[key] not in choices:
            raise unknown(key, values[key], choices)
    config.task.test_set(config.data.test_version)
    config.task.split_name(config.data.split)
    if config.schedule and config.train.schedule != TrainConfig.schedule:
        raise UserError(f"Both train.schedule and schedule.{TARGET} are set. Keep one.")
    if config.variant is not None and not config.variant.strip():
        raise UserError("variant is empty. Give it a name, or leave it out.")
    if config.train.cuda_graphs and (config.train.compile or config.train.activation_checkpointing):
        raise UserError("train.cuda_graphs cannot be combined with train.compile or train.activation_checkpointing.")
    if config.train.rdrop and config.model.dropout == 0:
        raise UserError("train.rdrop compares two draws of dropout, so model.dropout cannot be 0.")
