"""Label smoothing: a share of each target is spread evenly over all candidates."""

from torch import Tensor

from clue_ft.heads.base import Batch, Head


def smoothed(loss: Tensor, head: Head, logits: Tensor, batch: Batch, share: float) -> Tensor:
    """Padding, and options that a question lacks, are no candidates and get none of it."""
    choices = head.choices(logits, batch)
    logs = choices.log_probabilities()
    offered = logs.isfinite()
    uniform = -logs.where(offered, 0).sum(dim=-1) / offered.sum(dim=-1)
    return (1 - share) * loss + share * choices.total(uniform)
