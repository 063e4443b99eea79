"""The gradient of one pass: the head's loss, with whichever methods are switched on."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from torch import Tensor

from clue_ft.config import TrainConfig
from clue_ft.heads.base import Batch, Head
from clue_ft.training.methods.distillation import distilled
from clue_ft.training.methods.fgm import Attack
from clue_ft.training.methods.rdrop import disagreement
from clue_ft.training.methods.smoothing import smoothed
from clue_ft.training.world import World


class Objective:
    def __init__(self, head: Head, network: Any, settings: TrainConfig, world: World) -> None:
        """`network` is the one that Accelerate has prepared."""
        self._head, self._network, self._settings, self._world = head, network, settings, world

    def backward(self, batch: Batch, weight: float, is_last: bool) -> Tensor:
        """Adds to the gradients, and returns the weighted loss. An update's last pass averages over the processes."""
        if not self._settings.fgm:
            return self._backward(batch, weight, is_last)
        with Attack(getattr(self._network, "module", self._network), self._settings.fgm) as attack:
            clean = self._backward(batch, weight / 2, is_last=False)
            attack.aim()
            return clean + self._backward(batch, weight / 2, is_last)

    def _backward(self, batch: Batch, weight: float, is_last: bool) -> Tensor:
        accelerator = self._world.accelerator
        with nullcontext() if is_last else accelerator.no_sync(self._network):
            loss = self._loss(lambda: self._head.logits(self._network, batch), batch) * weight
            accelerator.backward(loss * self._world.size)  # the processes' gradients are averaged, not summed
        return loss.detach()

    def _loss(self, forward: Callable[[], Tensor], batch: Batch) -> Tensor:
        if not self._settings.rdrop:
            return self._fit(forward(), batch)
        first, second = forward(), forward()
        mean = (self._fit(first, batch) + self._fit(second, batch)) / 2
        return mean + self._settings.rdrop * disagreement(self._head, first, second, batch)

    def _fit(self, logits: Tensor, batch: Batch) -> Tensor:
        loss = self._head.loss(logits, batch)
        if self._settings.label_smoothing:
            loss = smoothed(loss, self._head, logits, batch, self._settings.label_smoothing)
        return distilled(loss, self._head, logits, batch, self._settings) if "taught" in batch else loss
