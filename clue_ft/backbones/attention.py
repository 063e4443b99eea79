"""Attention over the real tokens of a batch, in the form that suits each device."""

import torch
import torch.nn.functional as F
from torch import Tensor

from clue_ft.backbones.dropout import is_eager_cpu
from clue_ft.backbones.grouped_attention import attend_grouped
from clue_ft.backbones.packing import Packing, scatter, visible_keys


def attend(query: Tensor, key: Tensor, value: Tensor, packing: Packing, dropout: float) -> Tensor:
    """Each sequence attends to itself alone. Keys and values are [T, heads, D].

    Queries are the same, or [B, R, heads, D] where only R tokens of a sequence ask. Returns a row for each query.
    """
    if is_eager_cpu(query):
        return attend_grouped(query, key, value, packing, dropout)
    # Flash attention takes neither fp32 nor a mask.
    if packing.offsets is not None and packing.branches is None and query.element_size() == 2:
        return attend_flash(query, key, value, packing, dropout)
    return attend_padded(query, key, value, packing, dropout)


def has_flash(device: torch.device) -> bool:
    return (
        device.type == "cuda"
        and torch.backends.cuda.is_flash_attention_available()
        and torch.cuda.get_device_capability(device) >= (8, 0)
    )


def attend_flash(query: Tensor, key: Tensor, value: Tensor, packing: Packing, dropout: float) -> Tensor:
    """Variable-length flash attention, which pads no sequence. torch's public `varlen_attn` has no dropout."""
    (batch, longest), size = packing.mask.shape, query.shape[-1]
    query_offsets, most_queries = packing.offsets, longest
    if query.ndim == 4:
        most_queries, query = query.shape[1], query.flatten(0, 1)
        query_offsets = torch.arange(batch + 1, dtype=torch.int32, device=query.device) * most_queries
    if missing := -size % 8:  # the kernel's heads are a multiple of 8 wide, and zeros change no score
        query, key, value = (F.pad(part, (0, missing)) for part in (query, key, value))
    mixed, *_ = torch.ops.aten._flash_attention_forward(
        query,
        key,
        value,
        query_offsets,
        packing.offsets,
        most_queries,
        longest,
        dropout,
        False,
        False,
        scale=size**-0.5,
    )
    return mixed[..., :size] if missing else mixed


def attend_padded(query: Tensor, key: Tensor, value: Tensor, packing: Packing, dropout: float) -> Tensor:
    """Pads for one masked call, so a GPU launches as many kernels for any number of sequences."""

    def padded(part: Tensor) -> Tensor:
        return (part if part.ndim == 4 else scatter(part, packing.indices, packing.mask.shape)).transpose(1, 2)

    mask = packing.mask[:, None, None]
    if packing.branches is not None:
        mask = mask & visible_keys(packing.branches)[:, None]
    mixed = F.scaled_dot_product_attention(padded(query), padded(key), padded(value), mask, dropout)
    rows = mixed.transpose(1, 2).flatten(0, 1)
    return rows if query.ndim == 4 else rows.index_select(0, packing.indices)
