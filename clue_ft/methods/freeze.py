"""Freezing the embeddings and the lowest layers."""

from dataclasses import dataclass

from clue_ft.methods.base import Method, State
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.errors import UserError


@dataclass
class Freeze(Method, **PLAIN_TRAINING):
    layers: int

    shardable = True

    def setup(self, state: State) -> None:
        depths, count = state.backbone.layer_depths(), state.backbone.config.num_hidden_layers
        distinct = max(depths.values()) - 1
        if self.layers > count:
            raise UserError(f"train.freeze={self.layers}, but the model has {count} layers.")
        if distinct < count and 0 < self.layers < count:
            raise UserError(f"This model's layers share their weights, so train.freeze must be 0 or {count}.")
        for parameter, depth in depths.items():
            if depth > max(0, distinct - self.layers):
                parameter.requires_grad_(False)
