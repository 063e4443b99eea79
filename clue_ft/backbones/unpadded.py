"""The padding-free path: the stock model's own modules, run on real tokens alone.

The stock class keeps its embeddings, pooler and head. Only its stack of layers is walked here, over one
[T, H] matrix of a batch's real tokens, so the weights and what `save_pretrained` writes stay the stock ones.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from clue_ft.backbones.kernels import Packing, add_dropped, attend, attention_mask, scatter


class Layer(NamedTuple):
    """A post-norm transformer layer, whatever its family calls the parts."""

    query: nn.Module
    key: nn.Module
    value: nn.Module
    attention_dropout: float
    merge: nn.Module
    merge_dropout: float
    attention_norm: nn.Module
    expand: nn.Module
    activation: Callable[[Tensor], Tensor]
    contract: nn.Module
    contract_dropout: float
    output_norm: nn.Module


def _bert_layers(encoder: Any) -> list[Layer]:
    return [
        Layer(
            query=layer.attention.self.query,
            key=layer.attention.self.key,
            value=layer.attention.self.value,
            attention_dropout=layer.attention.self.dropout.p,
            merge=layer.attention.output.dense,
            merge_dropout=layer.attention.output.dropout.p,
            attention_norm=layer.attention.output.LayerNorm,
            expand=layer.intermediate.dense,
            activation=layer.intermediate.intermediate_act_fn,
            contract=layer.output.dense,
            contract_dropout=layer.output.dropout.p,
            output_norm=layer.output.LayerNorm,
        )
        for layer in encoder.layer
    ]


def _albert_layers(encoder: Any) -> list[Layer]:
    depth, groups = encoder.config.num_hidden_layers, encoder.albert_layer_groups
    return [
        Layer(
            query=layer.attention.query,
            key=layer.attention.key,
            value=layer.attention.value,
            attention_dropout=layer.attention.attention_dropout.p,
            merge=layer.attention.dense,
            merge_dropout=layer.attention.output_dropout.p,
            attention_norm=layer.attention.LayerNorm,
            expand=layer.ffn,
            activation=layer.activation,
            contract=layer.ffn_output,
            contract_dropout=0.0,
            output_norm=layer.full_layer_layer_norm,
        )
        for index in range(depth)
        for layer in groups[index * len(groups) // depth].albert_layers
    ]


FAMILIES = {"albert": _albert_layers} | dict.fromkeys(
    ("bert", "electra", "ernie", "roberta", "xlm-roberta"), _bert_layers
)


def install(model: Any, compiled: bool = False, checkpointed: bool = False) -> None:
    """Make `model(..., packing=...)` take this path. A call without `packing` still runs the stock code."""
    run_layer: Callable[..., Tensor] = _compiled_layer() if compiled else _run_layer
    if checkpointed:
        run_layer = partial(checkpoint, run_layer, use_reentrant=False)
    encoder = model.base_model.encoder
    encoder.forward = partial(_forward, encoder, run_layer)


def choose_path(base_model: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A forward pre-hook. A call that asks for more than this path gives takes the stock code, with padding.

    That is a call with an attention mask of its own, or that wants the layers' outputs, by a flag or by a hook.
    """
    if (packing := kwargs.get("packing")) is None:
        return None
    mask, own_mask = kwargs.get("attention_mask"), partial(attention_mask, packing.mask, packing.branches)
    if (
        kwargs.get("output_hidden_states")
        or kwargs.get("output_attentions")
        or (mask is not None and not torch.equal(mask, own_mask().to(mask.dtype)))
        or any(map(_has_users_hook, base_model.encoder.modules()))
    ):
        rest = {name: value for name, value in kwargs.items() if name != "packing"}
        return args, rest | {"attention_mask": own_mask() if mask is None else mask}
    if _has_users_hook(base_model):  # it may read any position of the last layer
        packing = packing._replace(positions=None)
    # The stock code passes a 4-D mask on unread. From any other, or from position ids, it would build one.
    return args, kwargs | {"attention_mask": packing.mask[:, None, None], "packing": packing}


def _has_users_hook(module: nn.Module) -> bool:
    hooks = (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
    return any(not str(hook.__module__).startswith(("clue_ft.", "transformers.")) for hook in hooks)


def _compiled_layer() -> Callable[..., Tensor]:
    graph = torch.compile(_run_layer, dynamic=True)
    # The graph does not use the list of lengths, but would be compiled anew for each size of it.
    return lambda layer, hidden, packing, *rest: graph(layer, hidden, packing._replace(lengths=[]), *rest)


def _forward(
    encoder: Any,
    run_layer: Callable[..., Tensor],
    padded: Tensor,
    *args: Any,
    packing: Packing | None = None,
    **kwargs: Any,
) -> Any:
    if packing is None:
        return type(encoder).forward(encoder, padded, *args, **kwargs)
    hidden = padded.flatten(0, 1).index_select(0, packing.indices)  # [T, H]
    if encoder.config.model_type == "albert":
        hidden = encoder.embedding_hidden_mapping_in(hidden)
    layers = FAMILIES[encoder.config.model_type](encoder)
    for layer in layers:
        keep = packing.positions if layer is layers[-1] else None
        hidden = run_layer(layer, hidden, packing, keep, encoder.config.num_attention_heads, encoder.training)
    indices = packing.indices
    if packing.positions is not None:
        indices = indices[packing.positions]
        # A short row repeats its last place. Every copy would get that place's whole gradient, and only one may.
        repeated = F.pad(indices[1:] == indices[:-1], (1, 0))
        hidden = torch.where(repeated[:, None], hidden.detach(), hidden)
    return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=scatter(hidden, indices, packing.mask.shape))


def _run_layer(
    layer: Layer, hidden: Tensor, packing: Packing, keep: Tensor | None, heads: int, training: bool
) -> Tensor:
    """`keep` names the only rows whose output is wanted. The others still serve as keys and values."""
    hidden = _attention_block(layer, hidden, packing, keep, heads, training)
    update = layer.contract(layer.activation(layer.expand(hidden)))
    return layer.output_norm(add_dropped(hidden, update, layer.contract_dropout * training))


def _attention_block(
    layer: Layer, hidden: Tensor, packing: Packing, keep: Tensor | None, heads: int, training: bool
) -> Tensor:
    key, value = (part(hidden).unflatten(1, (heads, -1)) for part in (layer.key, layer.value))
    if keep is not None:
        hidden = hidden.index_select(0, keep)
    query = layer.query(hidden).unflatten(1, (heads, -1))
    if keep is not None:
        query = query.unflatten(0, (len(packing.mask), -1))
    mixed = attend(query, key, value, packing, layer.attention_dropout * training).flatten(1)
    return layer.attention_norm(add_dropped(hidden, layer.merge(mixed), layer.merge_dropout * training))
