"""What a head needs from a pretrained model, whatever its architecture."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from clue_ft.backbones.quiet import quiet_transformers
from clue_ft.backbones.tokenizer import Tokenizer, TokenSequence
from clue_ft.config.schema import ModelConfig

_PRETRAINED = "_from_checkpoint"  # on a parameter, where it outlasts a change of name and a move to a device


def mark_pretrained(parameters: Iterable[torch.Tensor]) -> None:
    for parameter in parameters:
        setattr(parameter, _PRETRAINED, True)


def is_pretrained(parameter: torch.Tensor) -> bool:
    return hasattr(parameter, _PRETRAINED)


class Backbone(ABC):
    """A checkpoint with its tokenizer. It is not a `torch.nn.Module`: `load` makes one."""

    checkpoint: Path
    settings: ModelConfig
    tokenizer: Tokenizer
    config: Any
    """The checkpoint's `transformers` config, with `hidden_size` and the like."""
    model: Any = None
    """The `transformers` model, once `load` has made it."""
    auto_class: Any = None  # that made it
    is_decoder: bool = False
    """Whether it is a causal language model, in which a token sees only those before it."""
    loaded_tensors: Sequence[torch.Tensor] = ()  # as `load` made them, before any head added or replaced some
    unpadded: bool = False
    flash: bool = False  # whether that path uses variable-length flash attention
    # Unless a head or a method uses the attention mask, the padding-free path goes without it, since checking that it
    # is unchanged makes a GPU wait.
    gives_mask: bool = False
    shares_with: "Backbone | None" = None  # in joint training, the one whose encoder this model runs on

    @property
    def can_branch(self) -> bool:  # whether `inputs` takes rows that have `branches`
        return False

    @abstractmethod
    def load(self, auto_class: Any = None, labels: Sequence[str] = (), pretrained_head: bool = False) -> Any:
        """Load the weights into a `transformers` Auto class, by default `AutoModel`, and return the model.

        `labels` names the outputs of that class's head. With `pretrained_head`, a checkpoint without it is refused.
        """

    @abstractmethod
    def inputs(self, rows: Sequence[TokenSequence], positions: np.ndarray | None = None) -> dict[str, Any]:
        """The keyword arguments of the model for a batch of sequences, with or without padding.

        `positions` is [B, R]: the only positions whose outputs will be used, which lets the last layer skip the rest.
        """

    @abstractmethod
    def token_mask(self, rows: Sequence[TokenSequence]) -> np.ndarray:
        """[B, L], true where the model's outputs belong to real tokens and not to padding."""

    @abstractmethod
    def pooling_position(self, row: TokenSequence) -> int:
        """The position that stands for the whole sequence, such as that of [CLS]."""

    @abstractmethod
    def layer_depths(self) -> dict[torch.nn.Parameter, int]:
        """How far below the head each pretrained parameter lies: 1 in the top layer, and most in the embeddings."""

    @abstractmethod
    def uncut(self) -> "Backbone":
        """This backbone with all of its layers, which `model.num_layers` may have cut."""

    @abstractmethod
    def verify(self, autocast: Callable[[], AbstractContextManager[Any]]) -> None:
        """Compare any fast path with the stock model, on its device and under `autocast`. Drop it if they differ."""

    @abstractmethod
    def verify_apart(self, device: torch.device, autocast: Callable[[], AbstractContextManager[Any]]) -> None:
        """The same on a copy of its lowest layers, for a model that no one device can hold."""

    @abstractmethod
    def optimize(self, compiled: bool, checkpointed: bool, graphed: bool = False) -> None:
        """Compile the layers, recompute their activations in the backward pass, or replay them as CUDA graphs."""

    def share_encoder(self) -> None:
        """Replace the model's embeddings and layers by those of `shares_with`. Its pooler and head stay its own."""
        if self.shares_with is None:
            return
        own, shared = self.model.base_model, self.shares_with.model.base_model
        theirs = {name: weight for name, weight in shared.named_parameters() if not name.startswith("pooler")}
        twins = {weight: theirs[name] for name, weight in own.named_parameters() if name in theirs}
        for name, part in shared.named_children():
            if not name.startswith("pooler"):
                setattr(own, name, part)
        # Some weights lie outside those parts too, as the embeddings do in a language model's output layer.
        for module in self.model.modules():
            for name, weight in list(module.named_parameters(recurse=False)):
                if weight in twins and twins[weight].shape == weight.shape:
                    setattr(module, name, twins[weight])

    def fixed_weights(self) -> AbstractContextManager[Any]:
        """A context for many passes between which no weight changes, so that the weights can be prepared once."""
        return nullcontext()

    @quiet_transformers()
    def save(self, folder: Path, weights: dict[str, torch.Tensor] | None = None) -> None:
        """`weights` stand in for the model's own, where those are sharded."""
        self.model.save_pretrained(folder, state_dict=weights)
        self.tokenizer.save(folder, keeps_masks=self.model.get_output_embeddings() is not None)
