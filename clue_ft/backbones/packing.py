"""A batch's real tokens as one matrix: where they lie in the padded batch, and which may see which."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor


class Packing(NamedTuple):
    """Where a padded [B, L] batch's T real tokens lie. Made on the host, so that the device is never asked."""

    lengths: list[int]
    mask: Tensor  # [B, L]
    indices: Tensor  # [T], into the flattened batch
    offsets: Tensor | None = None  # [B + 1], into the T; only where flash attention may be used
    positions: Tensor | None = None  # [B * R], into the T: the tokens whose output the head uses; None for all
    branches: Tensor | None = None  # [B, L], as in a TokenSequence
    for_output_layers: bool = False  # whether the call came through the layers that `positions` are meant for

    @classmethod
    def of(cls, lengths: Sequence[int], flash: bool = False, width: int | None = None) -> Self:
        mask = np.arange(width or max(lengths)) < np.array(lengths)[:, None]
        offsets = torch.from_numpy(np.cumsum([0, *lengths], dtype=np.int32)) if flash else None
        return cls(list(lengths), torch.from_numpy(mask), torch.from_numpy(np.flatnonzero(mask)), offsets)


def visible_keys(branches: Tensor) -> Tensor:
    """[..., L] -> [..., L, L]. A token sees the prefix and its own branch, so no branch can affect another."""
    return (branches[..., None, :] == 0) | (branches[..., None, :] == branches[..., None])


def branching_positions(branches: np.ndarray) -> np.ndarray:
    """Each branch is numbered as if it alone followed the prefix: 0 0 1 1 2 2 -> 0 1 2 3 2 3."""
    in_branch = np.arange(len(branches)) - np.searchsorted(branches, branches)
    return in_branch + (branches > 0) * np.count_nonzero(branches == 0)


def attention_mask(mask: Tensor, branches: Tensor | None) -> Tensor:
    """As the stock models take it: [B, L] of 0 and 1, or [B, 1, L, L] to add to the attention scores."""
    if branches is None:
        return mask.long()
    return torch.where(mask[:, None] & visible_keys(branches), 0.0, -torch.inf)[:, None]


def scatter(rows: Tensor, indices: Tensor, shape: torch.Size) -> Tensor:
    """[T, ...] -> [B, L, ...], with zeros elsewhere."""
    return rows.new_zeros(shape.numel(), *rows.shape[1:]).index_copy_(0, indices, rows).unflatten(0, shape)
