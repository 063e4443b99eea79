"""Learning-rate schedules, as the share of the peak rate at each step."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import torch
import transformers

from clue_ft.config.schema import TrainConfig
from clue_ft.utils.errors import UserError, first_line

Schedule = Callable[[int], float]  # the updates done -> the share for the next one


def total_updates(settings: TrainConfig, per_epoch: int) -> int:
    by_epochs = math.ceil(settings.epochs * per_epoch)
    return settings.max_steps if settings.max_steps is not None and by_epochs else by_epochs


def evaluation_interval(settings: TrainConfig, per_epoch: int, total: int) -> int:
    return settings.eval_every or min(per_epoch, math.ceil(total / settings.min_evaluations))


def make_schedule(settings: TrainConfig, total: int, custom: Callable[[int, int], Any] | None = None) -> Schedule:
    warmup = round(settings.warmup * total)
    if custom is not None:
        return partial(_checked, custom, total)
    if settings.schedule == "linear":
        # Unlike that of `transformers`, it spends no update at a rate of zero.
        return lambda step: (step + 1) / warmup if step < warmup else (total - step) / (total - warmup)
    stand_in = torch.optim.SGD([torch.zeros(())], lr=settings.lr)
    try:
        return transformers.get_scheduler(settings.schedule, stand_in, warmup, total).lr_lambdas[0]
    except (ValueError, ZeroDivisionError) as error:
        raise UserError(f"train.schedule={settings.schedule} cannot be used here: {first_line(error)}") from error


def _checked(function: Callable[[int, int], Any], total: int, step: int) -> float:
    share = function(step, total)
    if not isinstance(share, Real) or not 0 <= float(share) < math.inf:
        raise UserError(f"schedule: expected a share of train.lr that is 0 or more, got {share!r} at step {step}.")
    return float(share)
