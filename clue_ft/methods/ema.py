"""An exponential moving average (EMA) of the weights, which is what gets evaluated and kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from clue_ft.methods.base import Method, State
from clue_ft.plugins.traits import PLAIN_TRAINING


@dataclass
class EMA(Method, **PLAIN_TRAINING):
    decay: float

    def setup(self, state: State) -> None:
        self._weights = dict(state.model.named_parameters())
        self._averages: dict[str, Tensor] = {}
        self._track_trainable_weights()

    @torch.no_grad()
    def after_step(self, state: State) -> None:
        """The decay starts low, as TensorFlow's does, or a short run would keep much of its random head."""
        decay = min(self.decay, (1 + state.step) / (10 + state.step))
        torch._foreach_lerp_(list(self._averages.values()), [self._weights[name] for name in self._averages], 1 - decay)
        self._track_trainable_weights()  # another method may have unfrozen some

    @contextmanager
    def evaluating(self, state: State) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def state_dict(self) -> dict[str, Any]:
        return dict(self._averages)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._averages = {name: tensor.to(self._weights[name].device, copy=True) for name, tensor in state_dict.items()}

    def _track_trainable_weights(self) -> None:
        for name, weight in self._weights.items():
            if weight.requires_grad and name not in self._averages:
                self._averages[name] = weight.detach().clone()

    @torch.no_grad()
    def _swap(self) -> None:
        for name, average in self._averages.items():
            self._averages[name] = self._weights[name].clone()
            self._weights[name].copy_(average)
