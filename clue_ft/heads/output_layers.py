"""Heads that put new output layers on the encoder: those of `transformers`, another pooling, or a user's module."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import SequenceClassifierOutput

from clue_ft.backbones.base import Backbone
from clue_ft.heads.base import Head
from clue_ft.plugins.plugin import check_signature
from clue_ft.utils.errors import UserError, unexpected, unknown

POOLINGS = ("cls", "mean", "max")


@dataclass(kw_only=True)
class OutputLayerHead(Head):
    module: Callable[[int, int], nn.Module] | None = None  # from the hidden size and the number of outputs

    auto_class: ClassVar[Any]

    @property
    def output_names(self) -> list[str]:
        """The name of each output, which the saved model's config lists."""
        return []

    def build(self, backbone: Backbone) -> nn.Module:
        if (make_layers := self._own_layers()) is None:
            return backbone.load(self.auto_class, self.output_names)
        encoder = backbone.load()
        outputs = len(self.output_names) or 1
        layers = make_layers(backbone.config.hidden_size, outputs)
        if not isinstance(layers, nn.Module):
            raise unexpected("head.module", "a torch.nn.Module", layers)
        check_signature("head.module", layers, "(hidden, mask)", "hidden", "mask")
        return EncoderWithModule(encoder, layers, outputs, self.per_token)

    def _own_layers(self) -> Callable[[int, int], nn.Module] | None:
        return self.module


@dataclass(kw_only=True)
class PooledHead(OutputLayerHead):
    """One vector of logits for each sequence."""

    pooling: str = "cls"

    def setup(self) -> None:
        if self.pooling not in POOLINGS:
            raise unknown("head.pooling", str(self.pooling), POOLINGS)
        if self.pooling != "cls":
            if self.module is not None:
                raise UserError("head.module does its own pooling, so leave head.pooling out.")
            self.declare(reads_all_positions=True, stock_model=False)

    def _own_layers(self) -> Callable[[int, int], nn.Module] | None:
        if self.pooling == "cls":
            return self.module
        rates = (getattr(self.backbone.config, name, None) for name in ("hidden_dropout_prob", "dropout"))
        return partial(Pooler, mode=self.pooling, dropout=next(filter(None, rates), 0.0))


class Pooler(nn.Module):
    """Mean or max pooling over the real tokens, then dropout and a linear layer."""

    def __init__(self, hidden_size: int, num_labels: int, mode: str, dropout: float) -> None:
        super().__init__()
        self.mode, self.dropout, self.classifier = mode, nn.Dropout(dropout), nn.Linear(hidden_size, num_labels)
        nn.init.normal_(self.classifier.weight, std=0.02)  # as BERT's own
        nn.init.zeros_(self.classifier.bias)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        if self.mode == "mean":
            pooled = hidden.sum(dim=1) / mask.sum(dim=1, keepdim=True)
        else:
            pooled = hidden.masked_fill(~mask[..., None], -torch.inf).amax(dim=1)
        return self.classifier(self.dropout(pooled))


class EncoderWithModule(nn.Module):
    """Called as a `transformers` model is, so that a method need not know which of the two it trains."""

    def __init__(self, encoder: Any, layers: nn.Module, outputs: int, per_token: bool) -> None:
        super().__init__()
        self.base_model, self.head, self.config = encoder, layers, encoder.config
        self._outputs, self._per_token = outputs, per_token
        for name, parameter in encoder.named_parameters():
            if "pooler" in name:  # it is saved, but nothing here reads it
                parameter.requires_grad_(False)

    def get_input_embeddings(self) -> nn.Module:
        return self.base_model.get_input_embeddings()

    def forward(self, **inputs: Any) -> Any:
        mask = inputs["attention_mask"].bool() if "attention_mask" in inputs else inputs["packing"].mask
        output = self.base_model(**inputs)
        # Zeros at the padding, as on the padding-free path, so that a module gives the same on both.
        logits = self.head(output[0].masked_fill(~mask[..., None], 0), mask)
        shape = [*mask.shape[: 1 + self._per_token], self._outputs]
        if not torch.is_tensor(logits) or list(logits.shape) != shape:
            names = "[batch, length, num_labels]" if self._per_token else "[batch, num_labels]"
            raise unexpected("head.module", f"logits of shape {names} = {shape}", logits)
        return SequenceClassifierOutput(logits=logits, hidden_states=output.hidden_states, attentions=output.attentions)
