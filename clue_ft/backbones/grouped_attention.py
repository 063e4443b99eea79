"""Attention on a CPU: one batched product for each group of sequences of about the same length.

A call for each sequence spends more on the call than on a short text, and one call for all spends as much on padding.
"""

from functools import lru_cache
from itertools import pairwise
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
    mixed = []
    for rows, q, k, v, kept in zip(
        groups, queries.split(query), keys.split(key), keys.split(value), masks, strict=True
    ):
        blocked = _blocked_keys(packing, rows, q.dtype)
        if kept is None and blocked is None and q.dtype == torch.float32:  # where torch's own kernel is faster
            mixed.append(F.scaled_dot_product_attention(q, k, v))
            continue
        scores = (q * size**-0.5) @ k.mT  # [b, heads, R, L]
        weights = (scores if blocked is None else scores + blocked).softmax(-1)
        mixed.append(weights @ v if kept is None else (weights * kept) @ v * scale)
    return queries.join(mixed).view(-1, heads, size)


@lru_cache(maxsize=1)  # every layer asks for the same
def _groups(lengths: tuple[int, ...]) -> tuple[range, ...]:
    """Runs of neighbours, each led by its longest. Micro-batches come sorted by length, so the runs are long."""
    starts = [0]
    for row, length in enumerate(lengths):
        if not 0 <= lengths[starts[-1]] ** 2 - length**2 <= _SPARE_SCORES:
            starts.append(row)
    return tuple(range(*bounds) for bounds in pairwise([*starts, len(lengths)]))


def _blocked_keys(packing: Packing, rows: range, dtype: torch.dtype) -> Tensor | None:
    """[b, 1, 1 or L, L], with -inf for the keys that a query may not see."""
    lengths = packing.lengths[rows.start : rows.stop]
    if packing.branches is None and min(lengths) == lengths[0]:
        return None
    visible = packing.mask[rows.start : rows.stop, None, : lengths[0]]
    if packing.branches is not None:
        visible = visible & visible_keys(packing.branches[rows.start : rows.stop, : lengths[0]])
    return torch.where(visible, 0.0, -torch.inf).to(dtype)[:, None]


class _Selection(NamedTuple):
    rows: Tensor
    zeroed: Tensor  # places in the result


class _Layout(NamedTuple):
    """Takes packed [T, heads, D] to a padded [b, heads, L, D] for each group, and back, with one copy each way."""

    lengths: tuple[int, ...]
    shapes: list[torch.Size]  # [b, heads, L]
    pad: _Selection
    unpad: _Selection

    def split(self, packed: Tensor) -> list[Tensor]:
        padded = _Select.apply(packed.flatten(0, -2), self.pad, self.unpad)
        parts = padded.split([shape.numel() for shape in self.shapes])
        return [part.unflatten(0, shape) for part, shape in zip(parts, self.shapes, strict=True)]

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
    """[b, heads, R, L] for each group. Drawn for the real scores alone, so that the grouping changes no draw."""
    if not rate:
        return [None] * len(keys.shapes), 1.0
    heads, real = keys.shapes[0][1], list(zip(queries.lengths, keys.lengths, strict=True))
    ends = np.cumsum([heads * asking * length for asking, length in real])
    bits, scale = draw_mask(int(ends[-1]), rate)
    masks = [np.zeros((*q, k[-1]), np.uint8) for q, k in zip(queries.shapes, keys.shapes, strict=True)]
    sequences = (sequence for mask in masks for sequence in mask)
    for sequence, drawn, (asking, length) in zip(sequences, np.split(bits, ends[:-1]), real, strict=True):
        sequence[:, :asking, :length] = drawn.reshape(heads, asking, length)
    return list(map(torch.from_numpy, masks)), scale
