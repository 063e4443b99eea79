"""R-Drop: two passes with different dropout are made to agree (Liang et al., 2021)."""

from torch import Tensor

from clue_ft.heads.base import Batch, Head


def disagreement(head: Head, first: Tensor, second: Tensor, batch: Batch) -> Tensor:
    """Half of the paper's term, since the passes' two losses are averaged here and added there."""
    return (head.divergence(first, second, batch) + head.divergence(second, first, batch)) / 4
