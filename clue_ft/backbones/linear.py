"""Linear layers on a CPU, through whichever library multiplies faster on that processor.

torch gives bf16 products to oneDNN, and fp32 products to MKL, which leaves an AMD processor's AVX-512 unused. With AVX2
alone MKL is the faster of the two, most of all on the transposed operands of the backward pass.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clue_ft.utils.errors import first_line
from clue_ft.utils.processor import has_onednn_bf16, is_x86

Linear = Callable[..., Tensor]  # rows, weight, bias

_FEWEST_WEIGHTS = 2**16  # in a smaller layer, oneDNN's set-up costs more than it saves

_prepacked: ContextVar[dict[nn.Linear, tuple[Tensor, Tensor | None]] | None] = ContextVar("prepacked", default=None)

log = logging.getLogger(__name__)


def processor_name() -> str:
    """Empty with a torch too old to tell."""
    return torch.cpu.get_capabilities().get("cpu_name", "") if hasattr(torch.cpu, "get_capabilities") else ""


def matmul_library(device: torch.device, precision: str) -> str:
    """By the kind of processor and not by a timing, so that a machine always rounds alike, and resumes exactly."""
    if device.type != "cpu":
        return "cuBLAS" if device.type == "cuda" else device.type.upper()
    if has_onednn_bf16() if precision == "bf16" else _prefers_onednn():
        return "oneDNN"
    return "MKL" if torch.backends.mkl.is_available() else "BLAS"


def limit_kernel_caches() -> None:
    """oneDNN and torch each keep 1,024 compiled kernels. Ours have new shapes in every batch, and the kept ones split
    the heap so that it grows by gigabytes. Each library reads its variable at the first product.
    """
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")  # enough for the shapes of one batch
    os.environ.setdefault("LRU_CACHE_CAPACITY", "1")


def install(model: nn.Module) -> None:
    """The layers stay `nn.Linear`s, so adapters, hooks and `save_pretrained` see no change."""
    for layer in model.modules():
        if type(layer) is nn.Linear and layer.weight.is_cpu and layer.weight.numel() >= _FEWEST_WEIGHTS:
            layer.forward = partial(_forward, layer)  # type: ignore[method-assign]


@contextmanager
def prepacking_weights() -> Iterator[None]:
    """For many passes with the same weights. Each is cast to bf16 and laid out for oneDNN once, not in every pass."""
    token = _prepacked.set({})
    try:
        yield
    finally:
        _prepacked.reset(token)


def _forward(layer: nn.Linear, input: Tensor) -> Tensor:
    weight, bias, prepacked = layer.weight, layer.bias, _prepacked.get()
    if not (input.is_cpu and input.numel()) or torch.compiler.is_compiling():
        return F.linear(input, weight, bias)
    if not torch.is_autocast_enabled("cpu"):
        if input.dtype == weight.dtype == torch.float32 and _prefers_onednn():
            rows = input.reshape(-1, input.shape[-1]).contiguous()
            return _OneDnnLinear.apply(rows, weight, bias).view(*input.shape[:-1], -1)
        return F.linear(input, weight, bias)
    if prepacked is None or torch.is_grad_enabled() or not _can_prepack():
        return F.linear(input, weight, bias)
    if layer not in prepacked:
        prepacked[layer] = _prepack(weight), None if bias is None else bias.bfloat16()
    return _product(input.bfloat16(), *prepacked[layer])


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


def _prepack(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.detach().bfloat16(), 768)  # for about that many rows


class _OneDnnLinear(torch.autograd.Function):
    """For matrices. The weight must be dense, transposed or not: on any other, oneDNN is very slow."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        # Each is needed for the other's gradient alone. So a frozen layer keeps no activations.
        ctx.save_for_backward(rows if ctx.needs_input_grad[1] else None, weight if ctx.needs_input_grad[0] else None)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), linear = ctx.saved_tensors, _OneDnnLinear.apply
        return (
            None if weight is None else linear(gradient, weight.T, None),
            None if rows is None else linear(gradient.T, rows.T, None),
            gradient.sum(0) if ctx.needs_input_grad[2] else None,
        )


@cache
def _prefers_onednn() -> bool:
    def results(linear: Linear, *tensors: Tensor) -> list[Tensor]:
        output = linear(*(tensor.requires_grad_() for tensor in tensors))
        return [output, *torch.autograd.grad(output.square().sum(), tensors)]

    is_amd_avx512 = "AMD" in processor_name() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_amd_avx512 and _agrees("fp32", partial(results, _OneDnnLinear.apply), partial(results, F.linear))


@cache
def _can_prepack() -> bool:
    def prepacked(rows: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        return [_product(rows.bfloat16(), _prepack(weight), bias.bfloat16())]

    return is_x86() and has_onednn_bf16() and _agrees("bf16", prepacked, lambda *tensors: [F.linear(*tensors)])


@torch.inference_mode(False)
@torch.enable_grad()
@torch.autocast("cpu", enabled=False)
def _agrees(precision: str, fast: Callable[..., list[Tensor]], stock: Callable[..., list[Tensor]]) -> bool:
    """These operators are private to torch, so they prove themselves before their first use."""
    generator, tolerance = torch.Generator().manual_seed(0), {"fp32": 1e-4, "bf16": 0.02}[precision]
    tensors = [torch.randn(shape, generator=generator) for shape in ((24, 64), (48, 64), (48,))]
    try:
        pairs = zip(fast(*tensors), stock(*tensors), strict=True)
        if all(found.dist(expected) <= tolerance * expected.norm() for found, expected in pairs):
            return True
        problem = "the results differ"
    except (AttributeError, TypeError, RuntimeError) as error:
        problem = first_line(error)
    log.warning("Using torch's default %s matrix products, since oneDNN's own fail here: %s.", precision, problem)
    return False
