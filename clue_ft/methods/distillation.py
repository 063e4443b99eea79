"""Knowledge distillation: learning a teacher's probabilities beside the labels (Hinton et al., 2015)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clue_ft.heads.base import Batch
from clue_ft.methods.base import ComputeLoss, Method, State
from clue_ft.plugins.traits import PLAIN_TRAINING


@dataclass
class Distillation(Method, **PLAIN_TRAINING):
    weight: float
    temperature: float
    soft_targets: Sequence[np.ndarray] = ()  # the teacher's logits for each training feature, once there is a head

    shardable = True

    def setup(self, state: State) -> None:
        self._per_token = state.head.per_token

    def extend_batch(self, batch: Batch, features: Sequence[Any]) -> Batch:
        """Pad the teacher's logits as the head pads its own."""
        targets = [self.soft_targets[feature.index] for feature in features]
        lengths = np.array([len(target) for target in targets])
        mask = batch["token_mask"].numpy() if self._per_token else np.arange(lengths.max()) < lengths[:, None]
        padded = np.full((*mask.shape, *targets[0].shape[1:]), -np.inf, dtype=np.float32)
        padded[mask] = np.concatenate(targets)
        return batch | {"teacher_logits": torch.from_numpy(padded)}

    def compute_loss(self, inner: ComputeLoss, batch: Batch, state: State) -> tuple[Tensor, Tensor]:
        """The temperature's square keeps the gradient's size as it softens both sides. For numbers the two cancel."""
        (loss, logits), temperature = inner(batch), self.temperature
        divergence = state.head.kl_divergence(batch["teacher_logits"] / temperature, logits / temperature, batch)
        return (1 - self.weight) * loss + self.weight * temperature**2 * divergence, logits
