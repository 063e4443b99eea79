"""Attention and dropout over the real tokens of a batch, in the form that suits each device."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_LEVELS = 2**16  # a dropout rate is rounded to a multiple of 1/65536, so 0.1 becomes 0.100006


class Packing(NamedTuple):
    """Where a padded [B, L] batch's T real tokens lie. Made on the host, so that the device is never asked."""

    lengths: list[int]
    mask: Tensor  # [B, L]
    indices: Tensor  # [T], into the flattened batch
    positions: Tensor | None  # [B * R], into the T: the tokens whose output the head uses; None for all
    branches: Tensor | None = None  # [B, L], as in a TokenSequence


def visible_keys(branches: Tensor) -> Tensor:
    """[..., L] -> [..., L, L]. A token sees the prefix and its own branch, so no branch can affect another."""
    return (branches[..., None, :] == 0) | (branches[..., None, :] == branches[..., None])


def attention_mask(mask: Tensor, branches: Tensor | None) -> Tensor:
    """As the stock models take it: [B, L] of 0 and 1, or [B, 1, L, L] to add to the attention scores."""
    if branches is None:
        return mask.long()
    return torch.where(mask[:, None] & visible_keys(branches), 0.0, -torch.inf)[:, None]


def scatter(rows: Tensor, indices: Tensor, shape: torch.Size) -> Tensor:
    """[T, ...] -> [B, L, ...], with zeros elsewhere."""
    return rows.new_zeros(shape.numel(), *rows.shape[1:]).index_copy_(0, indices, rows).unflatten(0, shape)


def add_dropped(residual: Tensor, update: Tensor, rate: float) -> Tensor:
    """residual + dropout(update)"""
    if not rate or not _is_eager_cpu(update):
        return residual + F.dropout(update, rate)
    kept, scale = draw_mask(update.shape, rate)
    return torch.addcmul(residual, update, kept, value=scale)


def attend(query: Tensor, key: Tensor, value: Tensor, packing: Packing, dropout: float) -> Tensor:
    """Each sequence attends to itself alone. Keys and values are [T, heads, D].

    Queries are the same, or [B, R, heads, D] where only R tokens of a sequence ask. Returns a row for each query.
    """
    kernel = attend_one_by_one if _is_eager_cpu(query) else attend_together
    return kernel(query, key, value, packing, dropout)


def attend_together(query: Tensor, key: Tensor, value: Tensor, packing: Packing, dropout: float) -> Tensor:
    """Pads for one masked call, so a GPU launches as many kernels for any number of sequences."""

    def padded(part: Tensor) -> Tensor:
        return (part if part.ndim == 4 else scatter(part, packing.indices, packing.mask.shape)).transpose(1, 2)

    mask = packing.mask[:, None, None]
    if packing.branches is not None:
        mask = mask & visible_keys(packing.branches)[:, None]
    mixed = F.scaled_dot_product_attention(padded(query), padded(key), padded(value), mask, dropout)
    rows = mixed.transpose(1, 2).flatten(0, 1)
    return rows if query.ndim == 4 else rows.index_select(0, packing.indices)


def attend_one_by_one(query: Tensor, key: Tensor, value: Tensor, packing: Packing, dropout: float) -> Tensor:
    """On a CPU a call costs little and padding much."""

    def sequences(part: Tensor) -> list[Tensor]:
        """Each as [heads, n, D]."""
        return [rows.transpose(0, 1) for rows in (part.unbind() if part.ndim == 4 else part.split(packing.lengths))]

    keys, values = sequences(key), sequences(value)
    visible = [
        None if packing.branches is None else visible_keys(packing.branches[row, :length])
        for row, length in enumerate(packing.lengths)
    ]
    if not dropout:
        parts = zip(sequences(query), keys, values, visible, strict=True)
        mixed = [F.scaled_dot_product_attention(q[None], k[None], v[None], seen)[0] for q, k, v, seen in parts]
        return torch.cat([rows.transpose(0, 1) for rows in mixed])
    # With dropout, torch's CPU attention falls back to a kernel that is slower than these lines.
    queries = sequences(query * query.shape[-1] ** -0.5)
    sizes = [q.shape[:2].numel() * length for q, length in zip(queries, packing.lengths, strict=True)]
    kept, scale = draw_mask(torch.Size([sum(sizes)]), dropout)
    mixed = [
        torch.bmm(_attention_scores(q, k, seen).softmax(-1) * mask.view(*q.shape[:2], -1), v)
        for q, k, v, seen, mask in zip(queries, keys, values, visible, kept.split(sizes), strict=True)
    ]
    return torch.cat([rows.transpose(0, 1) for rows in mixed]).mul_(scale)


def _attention_scores(query: Tensor, key: Tensor, visible: Tensor | None) -> Tensor:
    if visible is None:
        return torch.bmm(query, key.mT)
    return torch.baddbmm(torch.where(visible, 0.0, -torch.inf).to(query.dtype), query, key.mT)


def _is_eager_cpu(tensor: Tensor) -> bool:
    """A compiled graph can hold neither NumPy's generator nor a loop over this batch's lengths."""
    return tensor.device.type == "cpu" and not torch.compiler.is_compiling()


def draw_mask(shape: torch.Size, rate: float) -> tuple[Tensor, float]:
    """A 0/1 mask, and the factor that keeps the mean. Four decisions come from each 64 random bits.

    torch draws a double for each, one at a time. The seed comes from torch, so its RNG state still decides all.
    """
    count, dropped = shape.numel(), round(rate * _LEVELS)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((count + 3) // 4).view(np.uint16)
    kept = torch.from_numpy((bits[:count] >= dropped).view(np.uint8))
    return kept.view(shape), _LEVELS / (_LEVELS - dropped)
