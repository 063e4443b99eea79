"""One of several options, each scored in a sequence of its own."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForMultipleChoice

from clue_ft.data.examples import BlankExample, ChoiceExample, texts
from clue_ft.encoders.encoder import Encoder
from clue_ft.encoders.kernels import scatter
from clue_ft.encoders.tokenizer import Row
from clue_ft.heads.base import Batch, Feature, Head
from clue_ft.heads.blanks import option_scores, passage_around_blank
from clue_ft.heads.truncation import trim_longest
from clue_ft.scoring.scores import Scores

_IDIOM_LENGTH = 4


@dataclass
class ChoiceHead(Head):
    _: KW_ONLY
    joint: bool = True

    auto_class = AutoModelForMultipleChoice
    example_types = (ChoiceExample, BlankExample)

    def encode(self, examples: Sequence[ChoiceExample | BlankExample]) -> list[Feature]:
        ids = self.tokenizer.lookup(text for example in examples for text in texts(example))
        return [
            Feature(self._blank_rows(e, ids) if isinstance(e, BlankExample) else self._rows(e, ids), e.label or 0)
            for e in examples
        ]

    def collate(self, features: Sequence[Feature], encoder: Encoder) -> Batch:
        batch = super().collate(features, encoder)
        # To the stock class each row is a question with one option, so questions need no dummy options.
        inputs = batch["inputs"]
        batch["inputs"] = {name: value[:, None] if torch.is_tensor(value) else value for name, value in inputs.items()}
        counts = torch.tensor([len(feature.rows) for feature in features])
        offered = torch.arange(int(counts.max())) < counts[:, None]  # [features, most options]
        return batch | {"offered": offered, "places": offered.flatten().nonzero()[:, 0]}

    def logits(self, network: Any, batch: Batch) -> torch.Tensor:
        offered = batch["offered"]
        return scatter(super().logits(network, batch)[:, 0], batch["places"], offered.shape).masked_fill(
            ~offered, -torch.inf
        )

    def scores(
        self,
        examples: Sequence[ChoiceExample | BlankExample],
        features: Sequence[Feature],
        outputs: Sequence[np.ndarray],
    ) -> Scores:
        return option_scores(examples, outputs, self.joint)

    def _rows(self, example: ChoiceExample, ids: dict[str, list[int]]) -> list[Row]:
        """[CLS] passage [SEP] question [SEP] option [SEP]"""
        template, separator = self.tokenizer.pair, self.tokenizer.separator
        budget = self.max_length - template.size - len(separator)
        choices = [[ids[example.passage], ids[example.question], ids[option]] for option in example.options]
        self.counts["truncated"] += any(sum(map(len, parts)) > budget for parts in choices)
        trimmed = (trim_longest(parts, budget) for parts in choices)
        return [template.fill(passage, question + separator + option) for passage, question, option in trimmed]

    def _blank_rows(self, example: BlankExample, ids: dict[str, list[int]]) -> list[Row]:
        """[CLS] option [SEP] left [unused1] right [SEP], with masks for the other blanks, as in CLUE's baseline."""
        template, unused = self.tokenizer.pair, self.tokenizer.id_of("[unused1]")
        marker = self.tokenizer.separator if unused is None else [unused]
        room = self.max_length - template.size
        options = [ids[option][: room - len(marker)] for option in example.options]
        others = self.tokenizer.mask * _IDIOM_LENGTH
        window, _, cut = passage_around_blank(example, ids, marker, others, room - max(map(len, options)))
        self.counts["truncated"] += cut
        return [template.fill(option, window) for option in options]
