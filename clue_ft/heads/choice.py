"""Multiple choice: each option is scored in a sequence of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForMultipleChoice

from clue_ft.answers.scores import Scores
from clue_ft.backbones.packing import scatter
from clue_ft.backbones.tokenizer import TokenSequence
from clue_ft.data.examples import BlankExample, ChoiceExample
from clue_ft.heads.base import Batch, Feature
from clue_ft.heads.blanks import option_scores, passage_around_blank
from clue_ft.heads.output_layers import PooledHead
from clue_ft.heads.truncation import trim_longest
from clue_ft.plugins.traits import PLAIN_TRAINING

_IDIOM_LENGTH = 4


@dataclass(kw_only=True)
class ChoiceHead(
    PooledHead,
    answers=("option", "blank"),
    export="choice",
    generates=False,
    reads_all_positions=False,
    stock_model=True,
    **PLAIN_TRAINING,
):
    """Multiple choice. A feature has a sequence for each option, and logits are [questions, most options]."""

    joint: bool = True

    auto_class = AutoModelForMultipleChoice
    example_types = (ChoiceExample, BlankExample)

    def encode(self, examples: Sequence[ChoiceExample | BlankExample]) -> list[Feature]:
        ids = self.tokenizer.lookup(text for example in examples for text in example.texts)
        return [
            Feature(self._blank_rows(e, ids) if isinstance(e, BlankExample) else self._rows(e, ids), e.label or 0)
            for e in examples
        ]

    def collate(self, features: Sequence[Feature]) -> Batch:
        batch = super().collate(features)
        if self.backbone.auto_class is AutoModelForMultipleChoice:
            # To the stock class each row is a question with one option, so questions need no dummy options.
            inputs = batch["inputs"].items()
            batch["inputs"] = {name: value[:, None] if torch.is_tensor(value) else value for name, value in inputs}
        counts = torch.tensor([len(feature.rows) for feature in features])
        offered = torch.arange(int(counts.max())) < counts[:, None]  # [features, most options]
        return batch | {"offered": offered, "indices": offered.flatten().nonzero()[:, 0]}

    def logits(self, model: Any, batch: Batch) -> torch.Tensor:
        offered = batch["offered"]
        return scatter(super().logits(model, batch)[:, 0], batch["indices"], offered.shape).masked_fill(
            ~offered, -torch.inf
        )

    def scores(
        self,
        examples: Sequence[ChoiceExample | BlankExample],
        features: Sequence[Feature],
        outputs: Sequence[np.ndarray],
    ) -> Scores:
        return option_scores(examples, outputs, self.joint)

    def _rows(self, example: ChoiceExample, ids: dict[str, list[int]]) -> list[TokenSequence]:
        """[CLS] passage [SEP] question [SEP] option [SEP]"""
        template, separator = self.tokenizer.pair, self.tokenizer.separator
        budget = self.max_length - template.size - len(separator)
        choices = [[ids[example.passage], ids[example.question], ids[option]] for option in example.options]
        self.counts["truncated"] += any(sum(map(len, parts)) > budget for parts in choices)
        trimmed = (trim_longest(parts, budget) for parts in choices)
        return [template.fill(passage, question + separator + option) for passage, question, option in trimmed]

    def _blank_rows(self, example: BlankExample, ids: dict[str, list[int]]) -> list[TokenSequence]:
        """[CLS] option [SEP] left [unused1] right [SEP], with masks for the other blanks, as in CLUE's baseline."""
        template, unused = self.tokenizer.pair, self.tokenizer.id_of("[unused1]")
        marker = self.tokenizer.separator if unused is None else [unused]
        room = self.max_length - template.size
        options = [ids[option][: room - len(marker)] for option in example.options]
        others = self.tokenizer.mask * _IDIOM_LENGTH
        window, _, cut = passage_around_blank(example, ids, marker, others, room - max(map(len, options)))
        self.counts["truncated"] += cut
        return [template.fill(option, window) for option in options]
