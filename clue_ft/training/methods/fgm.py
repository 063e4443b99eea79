"""FGM: a second pass, with the word embeddings moved the way that hurts most (Miyato et al., 2017)."""

from typing import Any

import torch
from torch import Tensor


class Attack:
    """Inside the block, the first backward pass finds the direction, and `aim` makes later passes take it.

    Each sequence is moved by its own norm, so the way that a batch is cut or shared out changes nothing.
    """

    def __init__(self, network: Any, size: float) -> None:
        self._embeddings, self._size = network.get_input_embeddings(), size
        self._within = (0, 2) if network.config.model_type == "xlnet" else (1, 2)  # XLNet's are [L, B, H]
        self._shift: Tensor | None = None

    def __enter__(self) -> "Attack":
        self._hook = self._embeddings.register_forward_hook(self._move)
        return self

    def __exit__(self, *_: object) -> None:
        self._hook.remove()

    def aim(self) -> None:
        assert self._shift is not None and self._shift.grad is not None
        slope = self._shift.grad
        self._shift = self._size * slope / torch.linalg.vector_norm(slope, dim=self._within, keepdim=True).clamp(1e-30)

    def _move(self, _module: Any, _inputs: Any, embedded: Tensor) -> Tensor:
        if self._shift is None:
            self._shift = torch.zeros_like(embedded, requires_grad=True)
        return embedded + self._shift
