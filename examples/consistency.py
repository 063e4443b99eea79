"""A regularizer that runs the model twice: with noise on its word embeddings, it should predict the same.

clue-ft task=tnews methods.consistency._target_=examples.consistency.Consistency methods.consistency.noise=0.01
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from clue_ft import Method, State


@dataclass
class Consistency(Method):
    noise: float = 0.01
    weight: float = 1.0

    def compute_loss(self, inner: Callable, batch: dict, state: State) -> tuple[Tensor, Tensor]:
        loss, logits = inner(batch)
        embeddings = state.backbone.model.get_input_embeddings()
        with embeddings.register_forward_hook(lambda _, __, output: output + self.noise * torch.randn_like(output)):
            _, noisy = inner(batch)
        # Both terms are sums over the micro-batch. The trainer divides by the size of the whole batch.
        return loss + self.weight * state.head.kl_divergence(logits.detach(), noisy, batch), logits
