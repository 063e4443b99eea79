"""Label smoothing: a share of each target is spread evenly over all candidates."""

from dataclasses import dataclass

from torch import Tensor

from clue_ft.heads.base import Batch
from clue_ft.methods.base import ComputeLoss, Method, State
from clue_ft.plugins.traits import PLAIN_TRAINING


@dataclass
class LabelSmoothing(Method, **PLAIN_TRAINING):
    share: float

    def compute_loss(self, inner: ComputeLoss, batch: Batch, state: State) -> tuple[Tensor, Tensor]:
        """Padding, and options that a question lacks, are no candidates and get none of it."""
        loss, logits = inner(batch)
        choices = state.head.choices(logits, batch)
        logs = choices.log_probabilities()
        offered = logs.isfinite()
        uniform = -logs.where(offered, 0).sum(dim=-1) / offered.sum(dim=-1)
        return (1 - self.share) * loss + self.share * choices.total(uniform), logits
