"""How far bf16 moves the gradients of an fp32 run on a CPU, beside how far other dropout masks move them.

clue-ft task=wsc train.precision=fp32 methods.rounding._target_=benchmarks.rounding.Rounding

Each distance goes to metrics.jsonl as a share of the gradient's norm. The run trains as it would without this.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from accelerate.state import AcceleratorState
from torch import Tensor
from torch.nn.utils import get_total_norm
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from clue_ft import Method, State
from clue_ft.heads.base import Batch
from clue_ft.methods.base import Backward, ComputeLoss
from clue_ft.training.precision import has_precision
from clue_ft.utils.errors import UserError

_PRODUCTS = (torch.ops.aten.mm, torch.ops.aten.addmm, torch.ops.aten.bmm, torch.ops.aten.baddbmm)


class EmulatedProducts(TorchDispatchMode):
    """Sums bf16 products in fp32 and rounds once, as the instructions do. torch's own emulation is far slower."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.overloadpacket in _PRODUCTS and args[0].dtype == torch.bfloat16:
            return func(*tree_map_only(Tensor, Tensor.float, args), **kwargs or {}).bfloat16()
        return func(*args, **kwargs or {})


@dataclass
class Rounding(Method):
    every: int = 13  # updates

    _in_bf16: bool = field(default=False, init=False)
    _gradients: dict[str, list[Tensor]] = field(default_factory=dict, init=False)  # of the update, by what differs

    def setup(self, state: State) -> None:
        run = AcceleratorState()
        if (run.device.type, run.num_processes, run.mixed_precision) != ("cpu", 1, "no"):
            raise UserError("Measure rounding in one process on a CPU, with train.precision=fp32.")

    def compute_loss(self, inner: ComputeLoss, batch: Batch, state: State) -> tuple[Tensor, Tensor]:
        with torch.autocast("cpu", torch.bfloat16, enabled=self._in_bf16):
            return inner(batch)

    def backward(self, inner: Backward, batch: Batch, weight: float, sync: bool, state: State) -> Tensor:
        if state.step % self.every == 0:
            products = nullcontext() if has_precision("bf16") else EmulatedProducts()
            with self._aside("bf16", state), products:
                inner(batch, weight, False)
            with self._aside("dropout", state):
                torch.manual_seed(int(torch.randint(2**62, ())))
                inner(batch, weight, False)
        return inner(batch, weight, sync)

    @contextmanager
    def _aside(self, change: str, state: State) -> Iterator[None]:
        """A pass in here adds to the gradient of `change`, and leaves the run's gradient and random numbers alone."""
        weights = list(state.model.parameters())
        own = [each.grad for each in weights]
        if change not in self._gradients:
            self._gradients[change] = list(map(torch.zeros_like, weights))
        for each, gradient in zip(weights, self._gradients[change], strict=True):
            each.grad = gradient
        self._in_bf16 = change == "bf16"
        try:
            with torch.random.fork_rng():
                yield
        finally:
            self._in_bf16 = False
            for each, gradient in zip(weights, own, strict=True):
                each.grad = gradient

    def after_backward(self, state: State) -> None:
        exact = [each.grad for each in state.model.parameters()]
        for change, gradients in self._gradients.items():
            pairs = [(own, other) for own, other in zip(exact, gradients, strict=True) if own is not None]
            distance = get_total_norm(other - own for own, other in pairs) / get_total_norm(own for own, _ in pairs)
            state.log(f"moved_by_{change}", distance)
        self._gradients.clear()
