"""R-Drop: two passes with different dropout are made to agree (Liang et al., 2021)."""

from dataclasses import dataclass

from torch import Tensor

from clue_ft.heads.base import Batch
from clue_ft.methods.base import ComputeLoss, Method, State
from clue_ft.plugins.traits import PLAIN_TRAINING


@dataclass
class RDrop(Method, **PLAIN_TRAINING):
    alpha: float

    def compute_loss(self, inner: ComputeLoss, batch: Batch, state: State) -> tuple[Tensor, Tensor]:
        """Half of the paper's loss, since the two passes are averaged here and added there."""
        (first_loss, first), (second_loss, second) = inner(batch), inner(batch)
        both_ways = state.head.kl_divergence(first, second, batch) + state.head.kl_divergence(second, first, batch)
        return (first_loss + second_loss) / 2 + self.alpha * (both_ways / 4), first
