"""A decoder's padding-free path: the stock layers on one row of real tokens, with attention kept within each text.

Hooks pack the row on its way into the stack of layers, and pad it again on the way out. `transformers` lets a model's
attention be replaced by name. Restarting `position_ids` would do without that, but attends over the whole row, and
knows no branches.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from clue_ft.backbones.packing import Packing, scatter, visible_keys
from clue_ft.backbones.unpadded import for_stock_path

_NAME = "clue_ft_packed"


class Past:
    """Each layer's keys and values for a prefix that all rows share. The first pass that it is given to fills it."""

    def __init__(self, length: int) -> None:
        self.length, self.is_filled = length, False
        self.layers: dict[nn.Module, tuple[Tensor, Tensor]] = {}  # [1, heads, length, D]


class _Layout:
    """Not a tuple, so that wrappers pass it on to the layers untouched."""

    def __init__(self, packing: Packing, positions: Tensor, past: Past | None) -> None:
        self.packing, self.past, self._positions = packing, past, positions  # the last is [B, L]
        self._masks: dict[int | None, Tensor | None] = {}

    def mask(self, window: int | None) -> Tensor | None:
        """[B, 1, L, past + L], or None where plain causal attention is right. Padding lies after all real tokens."""
        if window not in self._masks:
            own, branches = self._positions, self.packing.branches
            before = self.past.length if self.past and self.past.is_filled else 0
            if branches is None and not before and own.shape[1] <= (window or own.shape[1]):
                return None
            keys = torch.cat([torch.arange(before, device=own.device).expand(len(own), -1), own], dim=1)
            distance = own[:, :, None] - keys[:, None]
            visible = (distance >= 0) & (distance < window) if window else distance >= 0
            related = self.packing.mask[:, None] & (True if branches is None else visible_keys(branches))
            visible[..., before:] &= related | torch.eye(own.shape[1], dtype=torch.bool, device=own.device)
            self._masks[window] = visible[:, None]
        return self._masks[window]


def install(model: Any) -> None:
    base = model.base_model
    if base.config._attn_implementation != _NAME:
        AttentionInterface.register(_NAME, _attend)
        AttentionMaskInterface.register(_NAME, AttentionMaskInterface()["sdpa"])
        base.config._attn_implementation = _NAME
        base.register_forward_pre_hook(_pack, with_kwargs=True)
        base.register_forward_hook(_pad, with_kwargs=True)


def _pack(base: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (packing := kwargs.get("packing")) is None:
        return None
    if packing.branches is None and "past" not in kwargs and (stock := for_stock_path(base, kwargs)):
        return args, stock
    rest = {name: value for name, value in kwargs.items() if name not in ("packing", "past")}
    # Embedded with the padding, so that a hook there, such as FGM's, still sees a row for each text.
    embedded = rest.get("inputs_embeds")
    embedded = base.get_input_embeddings()(args[0] if args else rest["input_ids"]) if embedded is None else embedded
    positions = rest.get("position_ids")
    positions = (
        torch.arange(embedded.shape[1], device=embedded.device).expand(len(embedded), -1)
        if positions is None
        else positions
    )
    return (), rest | {
        "input_ids": None,
        "inputs_embeds": embedded.flatten(0, 1).index_select(0, packing.indices)[None],
        "position_ids": positions.flatten()[packing.indices][None],
        "attention_mask": packing.mask[:1, None, None],  # the stock code passes a 4-D mask on, and builds none
        "layout": _Layout(packing, positions, kwargs.get("past")),
    }


def _pad(_base: Any, _args: Any, kwargs: dict[str, Any], output: Any) -> None:
    if layout := kwargs.get("layout"):
        output.last_hidden_state = scatter(
            output.last_hidden_state[0], layout.packing.indices, layout.packing.mask.shape
        )


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Any,
    layout: _Layout | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """[1, heads, T, D] -> [1, T, heads, D]. Keys and values may have fewer heads than queries."""
    if layout is None:
        return AttentionInterface()["sdpa"](module, query, key, value, mask, **options)
    packing, past = layout.packing, layout.past
    query, key, value = (
        scatter(part[0].transpose(0, 1), packing.indices, packing.mask.shape).transpose(1, 2)
        for part in (query, key, value)
    )
    if past and not past.is_filled:
        past.layers[module] = key[:, :, : past.length], value[:, :, : past.length]
    elif past:
        key, value = (
            torch.cat([shared.expand(len(own), -1, -1, -1), own], dim=2)
            for shared, own in zip(past.layers[module], (key, value), strict=True)
        )
    visible = layout.mask(options.get("sliding_window"))
    mixed = F.scaled_dot_product_attention(
        query,
        key,
        value,
        visible,
        options.get("dropout", 0),
        visible is None,
        scale=options.get("scaling"),
        enable_gqa=True,
    )
    return mixed.transpose(1, 2).flatten(0, 1).index_select(0, packing.indices)[None], None
