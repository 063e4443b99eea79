"""Focal loss (Lin et al., 2017): examples that the model already gets right count for less.

clue-ft task=tnews loss._target_=examples.focal_loss.focal_loss loss.gamma=2
"""

from torch import Tensor
from torch.nn.functional import cross_entropy


def focal_loss(logits: Tensor, targets: Tensor, gamma: float = 2.0) -> Tensor:
    """`logits` is [N, C], and `targets` is [N]. Returns a loss for each row."""
    losses = cross_entropy(logits, targets, reduction="none")
    missed = 1 - (-losses).exp()  # the probability given to the wrong classes
    return missed.clamp(min=1e-6) ** gamma * losses  # at 0, a gamma below 1 would have no gradient
