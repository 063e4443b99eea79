"""Sequence classification: one label for a text or a pair of texts."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from clue_ft.answers.scores import Scores
from clue_ft.backbones.tokenizer import TokenSequence
from clue_ft.data.examples import Example, TextExample
from clue_ft.heads.base import Feature, ids_of
from clue_ft.heads.output_layers import PooledHead
from clue_ft.heads.truncation import fit_texts
from clue_ft.plugins.traits import PLAIN_TRAINING


class ClassificationHead(
    PooledHead,
    answers=("label",),
    export="classification",
    generates=False,
    reads_all_positions=False,
    stock_model=True,
    **PLAIN_TRAINING,
):
    """Sequence classification. Logits are [examples, labels], and targets are label indices."""

    auto_class = AutoModelForSequenceClassification
    example_types = (TextExample,)
    problem_type: ClassVar[str | None] = None  # tells a stock pipeline to apply something other than a softmax

    def supports(self, example: Example) -> bool:
        return super().supports(example) and bool(self.labels) and not isinstance(example.gold, tuple)

    @property
    def output_names(self) -> list[str]:
        return self.labels

    def encode(self, examples: Sequence[TextExample]) -> list[Feature]:
        ids = self.tokenizer.lookup(text for example in examples for text in example.texts)
        return [Feature([self._row(example, ids)], self._target(example)) for example in examples]

    def scores(
        self, examples: Sequence[TextExample], features: Sequence[Feature], outputs: Sequence[np.ndarray]
    ) -> Scores:
        return Scores(ids_of(examples), np.stack(outputs), np.array(self.labels))

    def _for_stock_pipeline(self, weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        self.backbone.model.config.problem_type = self.problem_type
        return {}

    def _row(self, example: TextExample, ids: dict[str, list[int]]) -> TokenSequence:
        template = self.tokenizer.single if example.pair is None else self.tokenizer.pair
        parts, cut = fit_texts(self.tokenizer, example, ids, self.max_length - template.size)
        self.counts["truncated"] += cut
        return template.fill(*parts)

    def _target(self, example: TextExample) -> float:
        return 0 if example.label is None else self.labels.index(str(example.label))
