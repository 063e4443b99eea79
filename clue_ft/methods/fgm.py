"""Adversarial training by the fast gradient method (FGM; Miyato et al., 2017)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from clue_ft.heads.base import Batch
from clue_ft.methods.base import Backward, Method, State
from clue_ft.plugins.traits import PLAIN_TRAINING


@dataclass
class FGM(Method, **PLAIN_TRAINING):
    """Averages the loss with that of a second pass, whose word embeddings are moved along their gradient.

    Each sequence's perturbation has the L2 norm `epsilon`, so micro-batches and processes change nothing.
    """

    epsilon: float

    shardable = True

    def backward(self, inner: Backward, batch: Batch, weight: float, sync: bool, state: State) -> Tensor:
        model = state.backbone.model
        within = (0, 2) if model.config.model_type == "xlnet" else (1, 2)  # XLNet's embeddings are [L, B, H]
        shifts: dict[torch.Size, Tensor] = {}  # by shape, since another method may run the model on other inputs too

        def shift(_module: Any, _inputs: Any, embedded: Tensor) -> Tensor:
            if embedded.shape not in shifts:
                shifts[embedded.shape] = torch.zeros_like(embedded, requires_grad=True)
            return embedded + shifts[embedded.shape]

        with model.get_input_embeddings().register_forward_hook(shift):
            clean = inner(batch, weight / 2, False)
            for shape, zeros in shifts.items():
                if (slope := zeros.grad) is not None:
                    norm = torch.linalg.vector_norm(slope, dim=within, keepdim=True)
                    shifts[shape] = self.epsilon * slope / norm.clamp(1e-30)
            return clean + inner(batch, weight / 2, sync)
