"""The padding-free path: the stock model's own modules, run on real tokens alone.

The stock class keeps its embeddings, pooler and head. Only its stack of layers is walked here, over one
[T, H] matrix of a batch's real tokens, so the weights and what `save_pretrained` writes stay the stock ones.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from clue_ft.backbones.attention import attend
from clue_ft.backbones.cuda_graphs import Graphed
from clue_ft.backbones.dropout import add_dropped, is_eager_cpu
from clue_ft.backbones.families import FAMILIES, Layer
from clue_ft.backbones.packing import Packing, attention_mask, scatter


def install(model: Any, compiled: bool = False, checkpointed: bool = False, graphed: bool = False) -> None:
    """Make `model(..., packing=...)` take this path. A call without `packing` still runs the stock code."""
    run_layer: Callable[..., Tensor] = _compiled_layer() if compiled else _run_layer
    if checkpointed:
        run_layer = partial(checkpoint, run_layer, use_reentrant=False)
    encoder = model.base_model.encoder
    stack = _Stack(encoder, run_layer)
    encoder.forward = partial(_forward, encoder, Graphed(stack) if graphed else stack)


def watch_calls(model: Any) -> None:
    """Have each call of the model, or of the encoder inside it, choose between this path and the stock one."""
    model.register_forward_pre_hook(_note_output_layers, with_kwargs=True)
    model.base_model.register_forward_pre_hook(_choose_path, with_kwargs=True)


def _note_output_layers(model: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if (packing := kwargs.get("packing")) is None:
        return None
    return args, kwargs | {"packing": packing._replace(for_output_layers=True)}


def _choose_path(base_model: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A forward pre-hook. A call that asks for more than this path gives takes the stock code, with padding.

    That is a call with an attention mask of its own, or that wants the layers' outputs, by a flag or by a hook.
    """
    if (packing := kwargs.get("packing")) is None:
        return None
    if stock := for_stock_path(base_model.encoder, kwargs):
        return args, stock
    # A hook, or whoever calls the encoder without its output layers, may read any position of the last layer.
    readers = filter(None, [base_model, getattr(base_model, "pooler", None)])
    if not packing.for_output_layers or any(map(_has_foreign_hook, readers)):
        packing = packing._replace(positions=None)
    # The stock code passes a 4-D mask on unread. From any other, or from position ids, it would build one.
    return args, kwargs | {"attention_mask": packing.mask[:, None, None], "packing": packing}


def for_stock_path(layers: nn.Module, kwargs: dict[str, Any]) -> dict[str, Any] | None:
    """The arguments without their `packing`, if the call needs the stock code."""
    packing = kwargs["packing"]
    mask, own_mask = kwargs.get("attention_mask"), partial(attention_mask, packing.mask, packing.branches)
    if (
        kwargs.get("output_hidden_states")
        or kwargs.get("output_attentions")
        or (mask is not None and not torch.equal(mask, own_mask().to(mask.dtype)))
        or any(map(_has_foreign_hook, layers.modules()))
    ):
        rest = {name: value for name, value in kwargs.items() if name != "packing"}
        return rest | {"attention_mask": own_mask() if mask is None else mask}
    return None


def _has_foreign_hook(module: nn.Module) -> bool:
    hooks = (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
    return any(
        not str(hook.__module__).startswith(("clue_ft.", "transformers.", "torch.distributed.")) for hook in hooks
    )


def _compiled_layer() -> Callable[..., Tensor]:
    graph = torch.compile(_run_layer, dynamic=True)
    # The graph does not use the list of lengths, but would be compiled anew for each size of it.
    return lambda layer, hidden, packing, *rest: graph(layer, hidden, packing._replace(lengths=[]), *rest)


def _forward(
    encoder: Any,
    stack: Callable[[Tensor, Packing], Tensor],
    padded: Tensor,
    *args: Any,
    packing: Packing | None = None,
    **kwargs: Any,
) -> Any:
    if packing is None:
        return type(encoder).forward(encoder, padded, *args, **kwargs)
    indices = packing.indices
    hidden = stack(padded.flatten(0, 1).index_select(0, indices), packing)
    if packing.positions is not None:
        indices = indices[packing.positions]
        # A short row repeats its last place. Every copy would get that place's whole gradient, and only one may.
        repeated = F.pad(indices[1:] == indices[:-1], (1, 0))
        hidden = torch.where(repeated[:, None], hidden.detach(), hidden)
    return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=scatter(hidden, indices, packing.mask.shape))


class _Stack(nn.Module):
    """The encoder's layers, from [T, H] to a row for each of the packing's positions."""

    def __init__(self, encoder: Any, run_layer: Callable[..., Tensor]) -> None:
        super().__init__()
        self.encoder, self._run_layer = encoder, run_layer

    def forward(self, hidden: Tensor, packing: Packing) -> Tensor:
        encoder, config = self.encoder, self.encoder.config
        if config.model_type == "albert":
            hidden = encoder.embedding_hidden_mapping_in(hidden)
        layers = FAMILIES[config.model_type](encoder)
        for layer in layers:
            keep = packing.positions if layer is layers[-1] else None
            hidden = self._run_layer(layer, hidden, packing, keep, config.num_attention_heads, encoder.training)
        return hidden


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
    if keep is None:
        query, key, value = _project(hidden, heads, layer.query, layer.key, layer.value)
    else:
        key, value = _project(hidden, heads, layer.key, layer.value)
        hidden = hidden.index_select(0, keep)
        query = layer.query(hidden).unflatten(1, (heads, -1)).unflatten(0, (len(packing.mask), -1))
    mixed = attend(query, key, value, packing, layer.attention_dropout * training).flatten(1)
    return layer.attention_norm(add_dropped(hidden, layer.merge(mixed), layer.merge_dropout * training))


def _project(hidden: Tensor, heads: int, *parts: Any) -> Sequence[Tensor]:
    """[T, H] -> [T, heads, D] by each part. One product for all saves a GPU launches, but costs a CPU a copy."""
    if not is_eager_cpu(hidden) and all(map(_is_plain, parts)):
        weight, bias = torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts])
        return F.linear(hidden, weight, bias).unflatten(1, (len(parts), heads, -1)).unbind(1)
    if is_eager_cpu(hidden) and torch.is_autocast_enabled("cpu") and all(type(part) is nn.Linear for part in parts):
        hidden = hidden.to(torch.get_autocast_dtype("cpu"))  # or autocast would do so for each part
    return [part(hidden).unflatten(1, (heads, -1)) for part in parts]


def _is_plain(part: nn.Module) -> bool:
    """Whether calling it would do nothing but the product. An adapter, a patch or a hook does more."""
    changed = "forward" in part.__dict__ or part._backward_hooks or part._backward_pre_hooks
    return type(part) is nn.Linear and part.bias is not None and not changed
