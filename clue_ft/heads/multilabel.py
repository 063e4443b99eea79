"""Multi-label classification: any number of labels for a text or a pair of texts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from clue_ft.answers.scores import Scores
from clue_ft.data.examples import Example, TextExample
from clue_ft.heads.base import Batch, Choices, Feature
from clue_ft.heads.classification import ClassificationHead
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.errors import UserError


@dataclass(kw_only=True)
class MultiLabelHead(ClassificationHead, answers=("labels",), export="multilabel", generates=False, **PLAIN_TRAINING):
    """Logits and targets are [examples, labels]. The loss is the binary cross-entropy, averaged over the labels."""

    threshold: float | None = None

    problem_type = "multi_label_classification"

    def setup(self) -> None:
        super().setup()
        if self.threshold is not None and not (type(self.threshold) is float and 0 < self.threshold < 1):
            raise UserError(f"head.threshold={self.threshold} must lie between 0 and 1.")

    def supports(self, example: Example) -> bool:
        return isinstance(example, TextExample) and bool(self.labels) and isinstance(example.label, tuple | None)

    def choices(self, logits: torch.Tensor, batch: Batch) -> Choices:
        """Each label is a choice between no and yes, so smoothing, distillation and a user's loss apply as they are."""
        return Choices(torch.stack([torch.zeros_like(logits), logits], dim=-1), batch["targets"])

    def soft_targets(self, features: Sequence[Feature], teacher: Scores) -> Sequence[np.ndarray]:
        return list(teacher.logits)

    def scores(
        self, examples: Sequence[TextExample], features: Sequence[Feature], outputs: Sequence[np.ndarray]
    ) -> Scores:
        scores = super().scores(examples, features, outputs)
        return replace(scores, thresholds=np.full(len(examples), self.threshold)) if self.threshold else scores

    def _target(self, example: TextExample) -> Any:
        return [int(label in example.classes) for label in self.labels]
