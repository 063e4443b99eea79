"""CUDA graphs: a GPU replays all the layers' kernels at one launch, where short batches would keep it waiting.

A graph has fixed shapes and addresses. So a batch is filled up to the size of a bucket, and copied into the bucket's
own tensors. The embeddings, the head and the optimizer stay outside, and so may hold numbers that change.
"""

import logging
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clue_ft.backbones.packing import Packing
from clue_ft.utils.environment import shares_gpu
from clue_ft.utils.errors import first_line, is_out_of_memory

Step = Callable[[], None]

log = logging.getLogger(__name__)


def can_capture(device: torch.device) -> bool:
    return device.type == "cuda"


def bucket(packing: Packing) -> Packing:
    """Adds filler sequences until the numbers of tokens and sequences and the width are all round."""
    lengths, tokens = packing.lengths, sum(packing.lengths)
    width = max(32, 2 ** (max(lengths) - 1).bit_length())
    stride = max(width, 2 ** tokens.bit_length() // 16)
    fillers = 8 * math.ceil((len(lengths) + 2 * stride // width) / 8) - len(lengths)
    each, longer = divmod(fillers + -(tokens + fillers) % stride, fillers)  # none is empty, and none too wide
    filled = [*lengths, *(each + (index < longer) for index in range(fillers))]
    return Packing.of(filled, flash=packing.offsets is not None, width=width)


class Graphed:
    """Wraps a module from [T, H] and a Packing to hidden states. Passes that no graph can serve go to it as usual."""

    def __init__(self, stack: nn.Module) -> None:
        self._stack, self._works = stack, True
        self._shared: _Shared | None = None

    def __call__(self, hidden: Tensor, packing: Packing) -> Tensor:
        weights = {name: weight for name, weight in self._stack.named_parameters() if weight.requires_grad}
        if not (self._works and weights and torch.is_grad_enabled()) or packing.branches is not None:
            return self._stack(hidden, packing)
        if self._shared is not None and self._shared.awaiting_backward():  # as in R-Drop's second pass
            return self._stack(hidden, packing)
        settings = _baked_in(self._stack, hidden.device)
        if self._shared is None or self._shared.settings != settings:
            self._shared = _Shared(settings, weights)
        filled, recordings = bucket(packing), self._shared.recordings
        rows = F.pad(hidden, (0, 0, 0, len(filled.indices) - len(hidden)))
        shape = len(rows), filled.mask.shape
        if shape not in recordings:
            recording = _Recording(self._stack, self._shared, rows, filled)
            if problem := recording.capture():
                log.warning("Running without CUDA graphs, which fail here: %s.", problem)
                self._works, self._shared = False, None
                return self._stack(hidden, packing)
            recordings[shape] = recording
        output = _Replay.apply(recordings[shape], filled, rows, *weights.values())[: len(hidden)]
        return output if packing.positions is None else output.index_select(0, packing.positions)


def _baked_in(stack: nn.Module, device: torch.device) -> list[Any]:
    """What a graph holds as a constant, and a method may change: by unfreezing a layer, say."""
    return [
        torch.is_autocast_enabled(device.type),
        [(weight.data_ptr(), weight.requires_grad) for weight in stack.parameters()],
        [(part.p, part.training) for part in stack.modules() if isinstance(part, nn.Dropout)],
    ]


class _Shared:
    """One pass at a time is under way, so all buckets share their memory, and the gradients' too."""

    def __init__(self, settings: list[Any], weights: dict[str, nn.Parameter]) -> None:
        self.settings = settings
        self.pool: Any = None
        # The same memory, but without the hooks and the streams that the real weights' gradients are tied to.
        self.weights = {name: weight.detach().requires_grad_() for name, weight in weights.items()}
        self.gradients = [torch.zeros_like(weight) for weight in weights.values()]
        self.recordings: dict[Any, _Recording] = {}
        self.awaiting_backward: Callable[[], Any] = lambda: None


class _Recording:
    """One bucket's forward and backward pass. Each reads and writes this object's tensors, and nothing else."""

    def __init__(self, stack: nn.Module, shared: _Shared, rows: Tensor, packing: Packing) -> None:
        self._stack, self.shared, self.rows = stack, shared, rows.detach().clone().requires_grad_()
        self.packing = Packing(*(part.to(rows.device) if torch.is_tensor(part) else part for part in packing))  # type: ignore[arg-type]
        self.output_gradient: Any = None
        self.forward: Step = self._forward
        self.backward: Step = self._backward

    @torch.enable_grad()
    def _forward(self) -> None:
        device = self.rows.device.type
        with torch.autocast(device, enabled=torch.is_autocast_enabled(device), cache_enabled=False):
            self.output = torch.func.functional_call(self._stack, self.shared.weights, (self.rows, self.packing))

    def _backward(self) -> None:
        if self.output_gradient is None:
            self.output_gradient = torch.randn_like(self.output)
        with torch.autocast(self.rows.device.type, enabled=False):
            inputs = [self.rows, *self.shared.weights.values()]
            self.rows_gradient, *gradients = torch.autograd.grad(self.output, inputs, self.output_gradient)
        torch._foreach_copy_(self.shared.gradients, gradients)
        self.output = self.output.detach()

    def capture(self) -> str | None:
        """Replace both passes by their graphs. Returns what is wrong, unless the graphs give the same results."""
        device = self.rows.device

        def keeping_seed() -> Any:  # so that dropout is the same in each trial, and in the pass that follows them
            return torch.random.fork_rng([device] if device.type == "cuda" else [])

        def trial() -> list[Tensor]:
            with keeping_seed():
                self.forward()
                self.backward()
            return [self.output.clone(), self.rows_gradient.clone(), self.shared.gradients[0].clone()]

        try:
            expected = trial()
            with keeping_seed():
                self.forward, self.backward = _capture([self._forward, self._backward], self.shared)
            pairs = zip(trial(), expected, strict=True)
        except RuntimeError as error:
            if shares_gpu() and is_out_of_memory(error):
                raise
            return first_line(error)
        return None if all(found.dist(true) <= 0.05 * true.norm() for found, true in pairs) else "their results differ"

    def fill(self, rows: Tensor, packing: Packing) -> None:
        self.rows.detach().copy_(rows)
        for kept, new in zip(self.packing, packing, strict=True):
            if isinstance(kept, Tensor) and isinstance(new, Tensor):
                kept.copy_(new.pin_memory() if kept.is_cuda else new, non_blocking=True)


def _capture(steps: Sequence[Step], shared: _Shared) -> list[Step]:
    stream, graphs = torch.cuda.Stream(), [torch.cuda.CUDAGraph() for _ in steps]
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # cuBLAS sets itself up for each stream, which it cannot do in a capture
        for step in steps:
            step()
    torch.cuda.current_stream().wait_stream(stream)
    shared.pool = shared.pool or torch.cuda.graph_pool_handle()
    for graph, step in zip(graphs, steps, strict=True):
        # Another thread pins the next batch meanwhile, which the default mode would take for an error.
        with torch.cuda.graph(graph, shared.pool, stream, capture_error_mode="thread_local"):
            step()
    return [graph.replay for graph in graphs]


class _Replay(torch.autograd.Function):
    """Gives out copies, since the next replay overwrites what a graph wrote."""

    @staticmethod
    def forward(ctx: Any, recording: _Recording, packing: Packing, rows: Tensor, *_weights: Tensor) -> Tensor:
        recording.fill(rows, packing)
        recording.forward()
        ctx.recording, recording.shared.awaiting_backward = recording, weakref.ref(ctx)
        return recording.output.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        recording, shared = ctx.recording, ctx.recording.shared
        if shared.awaiting_backward() is not ctx:
            raise RuntimeError("A CUDA graph allows one backward pass for each forward. Set train.cuda_graphs=false.")
        shared.awaiting_backward = lambda: None
        recording.output_gradient.copy_(gradient)
        recording.backward()
        return None, None, *torch._foreach_mul([recording.rows_gradient, *shared.gradients], 1)
