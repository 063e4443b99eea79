"""Regression: a number for a text or a pair of texts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from clue_ft.answers.scores import Scores
from clue_ft.data.examples import Example, TextExample
from clue_ft.heads.base import Batch, Feature, ids_of
from clue_ft.heads.classification import ClassificationHead
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.errors import UserError


@dataclass(kw_only=True)
class RegressionHead(ClassificationHead, answers=("number",), export="regression", generates=False, **PLAIN_TRAINING):
    """Regression by squared error. Logits are [examples, 1], and stand for (number - center) / scale."""

    center: float = 0.0
    scale: float = 1.0

    problem_type = "regression"

    def setup(self) -> None:
        super().setup()
        numbers = (self.center, self.scale)
        if not all(type(number) in (int, float) and math.isfinite(number) for number in numbers) or self.scale <= 0:
            raise UserError(f"head.center={self.center} must be a number, and head.scale={self.scale} one above 0.")

    def supports(self, example: Example) -> bool:
        return isinstance(example, TextExample) and not self.labels

    @property
    def output_names(self) -> list[str]:
        return ["number"]

    def loss(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        return F.mse_loss(logits[:, 0], batch["targets"], reduction="sum")

    def kl_divergence(self, first: torch.Tensor, second: torch.Tensor, batch: Batch) -> torch.Tensor:
        return F.mse_loss(first, second, reduction="sum")

    def soft_targets(self, features: Sequence[Feature], teacher: Scores) -> Sequence[np.ndarray]:
        return list((teacher.logits - self.center) / self.scale)

    def scores(
        self, examples: Sequence[TextExample], features: Sequence[Feature], outputs: Sequence[np.ndarray]
    ) -> Scores:
        numbers = np.stack(outputs).astype(np.float64) * self.scale + self.center
        return Scores(ids_of(examples), numbers, np.array([]))

    def _for_stock_pipeline(self, weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """The last layer, made to give the number itself."""
        super()._for_stock_pipeline(weights)
        if self.backbone.auto_class is not self.auto_class or (self.center, self.scale) == (0, 1):
            return {}
        model = self.backbone.model
        *_, last = (name for name, layer in model.named_modules() if isinstance(layer, torch.nn.Linear))
        folded = {f"{last}.weight": weights[f"{last}.weight"] * self.scale}
        if f"{last}.bias" in weights:
            folded[f"{last}.bias"] = weights[f"{last}.bias"] * self.scale + self.center
        elif self.center:  # a decoder's has no bias to hold it
            model.config.id2label = {0: f"number minus {self.center}"}
            model.config.label2id = {model.config.id2label[0]: 0}
        return folded

    def _target(self, example: TextExample) -> float:
        return 0.0 if example.label is None else (float(example.gold) - self.center) / self.scale
