"""Attention on a CPU: one batched product for each group of sequences of about the same length.

A call for each sequence spends more on the call than on a short text, and one call for all spends as much on padding.
"""

from functools import lru_cache
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clue_ft.backbones.dropout import draw_mask
from clue_ft.backbones.packing import Packing, visible_keys

# A sequence joins a group if padding adds at most this many attention scores to it. They cost about what a call does.
_SPARE_SCORES = 768


def attend_grouped(query: Tensor, key: Tensor, value: Tensor, packing: Packing, dropout: float) -> Tensor:
    heads, size = key.shape[1:]
    key_lengths = tuple(packing.lengths)
    query_lengths = key_lengths if query.ndim == 3 else (query.shape[1],) * len(query)
    groups = _groups(key_lengths)
    queries, keys = _layout(query_lengths, groups, heads), _layout(key_lengths, groups, heads)
    masks, scale = _dropout_masks(queries, keys, dropout)
    parts = zip(groups, queries.split(query * size**-0.5), keys.split(key), keys.split(value), masks, strict=True)
    mixed = queries.join([_attend(q, k, v, _blocked_keys(packing, rows, k), kept) for rows, q, k, v, kept in parts])
    return (mixed.mul_(scale) if dropout else mixed).view(-1, heads, size)


def _attend(query: Tensor, key: Tensor, value: Tensor, blocked: Tensor | None, kept: Tensor | None) -> Tensor:
    """One group, as [b * heads, L, D]. torch's own kernel is slower than these lines with dropout, a mask or bf16."""
    if blocked is None and kept is None and query.dtype == torch.float32:
        return F.scaled_dot_product_attention(query[None], key[None], value[None], scale=1)[0]
    weights = (torch.bmm(query, key.mT) if blocked is None else torch.baddbmm(blocked, query, key.mT)).softmax(-1)
    return torch.bmm(weights if kept is None else weights * kept, value)


@lru_cache(maxsize=1)  # every layer asks for the same
def _groups(lengths: tuple[int, ...]) -> tuple[range, ...]:
    """Runs of neighbours, each led by its longest. Micro-batches come sorted by length, so the runs are long."""
    starts = [0]
    for row, length in enumerate(lengths):
        if not 0 <= lengths[starts[-1]] ** 2 - length**2 <= _SPARE_SCORES:
            starts.append(row)
    return tuple(range(*bounds) for bounds in pairwise([*starts, len(lengths)]))


def _blocked_keys(packing: Packing, rows: range, key: Tensor) -> Tensor | None:
    """[b * heads, 1 or L, L], with -inf for the keys that a query may not see."""
    lengths = packing.lengths[rows.start : rows.stop]
    if packing.branches is None and min(lengths) == lengths[0]:
        return None
    visible = packing.mask[rows.start : rows.stop, None, : lengths[0]]
    if packing.branches is not None:
        visible = visible & visible_keys(packing.branches[rows.start : rows.stop, : lengths[0]])
    return torch.where(visible, 0.0, -torch.inf).to(key.dtype).repeat_interleave(len(key) // len(rows), dim=0)


class _Selection(NamedTuple):
    rows: Tensor
    zeroed: Tensor  # places in the result


class _Layout(NamedTuple):
    """Takes packed [T, heads, D] to a padded [b * heads, L, D] for each group, and back, with one copy each way."""

    lengths: tuple[int, ...]
    shapes: list[torch.Size]  # [b, heads, L]
    pad: _Selection
    unpad: _Selection

    def split(self, packed: Tensor) -> list[Tensor]:
        padded = _Select.apply(packed.flatten(0, -2), self.pad, self.unpad)
        parts = padded.split([shape.numel() for shape in self.shapes])
        return [part.unflatten(0, (-1, shape[2])) for part, shape in zip(parts, self.shapes, strict=True)]

    def join(self, parts: list[Tensor]) -> Tensor:
        return _Select.apply(torch.cat([part.flatten(0, -2) for part in parts]), self.unpad, self.pad)


@lru_cache(maxsize=2)  # the last layer may have fewer queries than keys
@torch.inference_mode(False)
def _layout(lengths: tuple[int, ...], groups: tuple[range, ...], heads: int) -> _Layout:
    starts, sources = np.cumsum([0, *lengths]), []
    for rows in groups:
        tokens = starts[rows][:, None, None] + np.arange(lengths[rows.start])  # [b, 1, L]
        real = tokens < starts[1:][rows][:, None, None]
        sources.append(np.where(real, tokens * heads + np.arange(heads)[:, None], -1))
    flat = np.concatenate(sources, axis=None)
    filled, places = np.flatnonzero(flat >= 0), np.empty(starts[-1] * heads, np.int64)
    places[flat[filled]] = filled
    pad = _Selection(torch.from_numpy(flat.clip(0)), torch.from_numpy(np.flatnonzero(flat < 0)))
    unpad = _Selection(torch.from_numpy(places), torch.arange(0))
    return _Layout(lengths, [torch.Size(source.shape) for source in sources], pad, unpad)


class _Select(torch.autograd.Function):
    """Padding and unpadding are each other's gradient. `index_select`'s own gradient adds row by row, which is slow."""

    @staticmethod
    def forward(ctx: Any, source: Tensor, selection: _Selection, inverse: _Selection) -> Tensor:
        ctx.reverse = inverse, selection
        return source.index_select(0, selection.rows).index_fill_(0, selection.zeroed, 0)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Select.apply(gradient.contiguous(), *ctx.reverse), None, None


def _dropout_masks(queries: _Layout, keys: _Layout, rate: float) -> tuple[list[Tensor | None], float]:
    """[b * heads, R, L] for each group. Drawn for the real scores alone, so that the grouping changes no draw."""
    if not rate:
        return [None] * len(keys.shapes), 1.0
    heads, real = keys.shapes[0][1], list(zip(queries.lengths, keys.lengths, strict=True))
    ends = np.cumsum([heads * asking * length for asking, length in real])
    bits, scale = draw_mask(int(ends[-1]), rate)
    drawn = (part.reshape(heads, *shape) for part, shape in zip(np.split(bits, ends[:-1]), real, strict=True))
    return [torch.from_numpy(_stack(list(islice(drawn, shape[0])))) for shape in keys.shapes], scale


def _stack(masks: list[np.ndarray]) -> np.ndarray:
    """Pads each to the size of the first."""
    if len(masks) == 1:
        return masks[0]
    stacked = np.zeros((len(masks), *masks[0].shape), np.uint8)
    for padded, mask in zip(stacked, masks, strict=True):
        padded[:, : mask.shape[1], : mask.shape[2]] = mask
    return stacked.reshape(-1, *masks[0].shape[1:])
