"""Fused AdamW with warm-up, clipping and loss scaling, in a step that never waits for the device."""

import math
from typing import Any

import torch
from torch import Tensor

from clue_ft.config import TrainConfig
from clue_ft.finished import group_by
from clue_ft.training.methods.layer_decay import rate_factors

_BETAS = (0.9, 0.999)


def learning_rate(step: int, total: int, settings: TrainConfig) -> float:
    """For the update after `step` others: a linear rise over the warm-up, then a linear fall. It is never zero."""
    warmup = round(settings.warmup * total)
    return settings.lr * ((step + 1) / warmup if step < warmup else (total - step) / (total - warmup))


class Optimizer:
    def __init__(self, network: torch.nn.Module, settings: TrainConfig, scaler: Any) -> None:
        self._settings, self._scaler = settings, scaler
        self._parameters = {name: value for name, value in network.named_parameters() if value.requires_grad}
        factors = rate_factors(self._parameters, settings.layer_decay)
        # Biases and norms are the one-dimensional weights, under whatever name a family gives them.
        alike = group_by(self._parameters, lambda name: (self._parameters[name].ndim > 1, factors[name]))
        groups = [
            {
                "params": [self._parameters[name] for name in names],
                "weight_decay": settings.weight_decay * decays,
                "factor": factor,
            }
            for (decays, factor), names in alike.items()
        ]
        self._adam: Any = torch.optim.AdamW(groups, betas=_BETAS, eps=settings.adam_epsilon, fused=True)

    def zero_grad(self) -> None:
        self._adam.zero_grad()

    def step(self, step: int, rate: float) -> Tensor:
        """Returns whether the gradient was not finite, in which case the weights stay as they were."""
        if not self._settings.bias_correction:
            rate *= (1 - _BETAS[0] ** (step + 1)) / math.sqrt(1 - _BETAS[1] ** (step + 1))
        for group in self._adam.param_groups:
            group["lr"] = rate * group["factor"]
        if self._scaler is not None:
            self._scaler.unscale_(self._adam)
        norm = torch.nn.utils.get_total_norm([p.grad for p in self._parameters.values() if p.grad is not None])
        overflowed = ~norm.isfinite()
        # The fused kernel reads these two: it divides the gradient by one, which clips, and skips on the other.
        self._adam.grad_scale = (norm / (self._settings.max_grad_norm or math.inf)).clamp(min=1)
        self._adam.found_inf = overflowed.float()
        self._adam.step()
        if self._scaler is not None:
            self._scaler.update()
        return overflowed

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Adam's tensors as `part/parameter`, and the loss scaler's numbers."""
        tensors = {
            f"{part}/{name}": tensor
            for name, parameter in self._parameters.items()
            for part, tensor in self._adam.state.get(parameter, {}).items()
        }
        return tensors, {} if self._scaler is None else self._scaler.state_dict()

    def restore(self, tensors: dict[str, Tensor], scaler: dict[str, Any]) -> None:
        for key, tensor in tensors.items():
            part, name = key.split("/", 1)
            parameter = self._parameters[name]
            self._adam.state[parameter][part] = tensor.to(parameter.device, copy=True)
        if self._scaler is not None and scaler:
            self._scaler.load_state_dict(scaler)
