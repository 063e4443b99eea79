"""Dropout, with masks that are cheap to draw on a CPU."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_LEVELS = 2**16  # a dropout rate is rounded to a multiple of 1/65536, so 0.1 becomes 0.100006


def is_eager_cpu(tensor: Tensor) -> bool:
    """A compiled graph can hold neither NumPy's generator nor a loop over this batch's lengths."""
    return tensor.device.type == "cpu" and not torch.compiler.is_compiling()


def add_dropped(residual: Tensor, update: Tensor, rate: float) -> Tensor:
    """residual + dropout(update)"""
    if not rate or not is_eager_cpu(update):
        return residual + F.dropout(update, rate)
    kept, scale = draw_mask(update.numel(), rate)
    return torch.addcmul(residual, update, torch.from_numpy(kept).view(update.shape), value=scale)


def draw_mask(count: int, rate: float) -> tuple[np.ndarray, float]:
    """A flat 0/1 mask, and the factor that keeps the mean. Four decisions come from each 64 random bits.

    torch draws a double for each, one at a time. The seed comes from torch, so its RNG state still decides all.
    """
    dropped = round(rate * _LEVELS)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((count + 3) // 4).view(np.uint16)
    return (bits[:count] >= dropped).view(np.uint8), _LEVELS / (_LEVELS - dropped)
