"""An exponential moving average of the weights, which is what gets evaluated and kept."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from clue_ft.training.checkpoints import Tensors

_PREFIX = "average:"


class WeightAverage:
    """With a decay of 0 it holds nothing and does nothing."""

    def __init__(self, weights: Tensors, decay: float) -> None:
        self._weights, self._decay = weights if decay else {}, decay
        self._averages = {name: weight.detach().clone() for name, weight in self._weights.items()}

    @torch.no_grad()
    def update(self, step: int) -> None:
        """The decay starts low, as TensorFlow's does, or a short run would keep much of its random head."""
        if self._weights:
            decay = min(self._decay, (1 + step) / (10 + step))
            torch._foreach_lerp_(list(self._averages.values()), list(self._weights.values()), 1 - decay)

    @torch.no_grad()
    def swap(self) -> None:
        for name, weight in self._weights.items():
            current = weight.clone()
            weight.copy_(self._averages[name])
            self._averages[name] = current

    @contextmanager
    def in_place(self) -> Iterator[None]:
        self.swap()
        try:
            yield
        finally:
            self.swap()

    def state(self) -> Tensors:
        return {_PREFIX + name: average for name, average in self._averages.items()}

    def restore(self, tensors: Tensors) -> None:
        for name, average in self._averages.items():
            average.copy_(tensors[_PREFIX + name])
