"""The families that have a padding-free path, and where each keeps the parts of a layer."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn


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
