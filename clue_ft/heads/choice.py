"""One of several options, each scored in a sequence of its own."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForMultipleChoice

from clue_ft.data.examples import BlankExample, ChoiceExample, texts
from clue_ft.encoders.encoder import Encoder
from clue_ft.encoders.tokenizer import Row
from clue_ft.heads.base import Batch, Feature, Head, ids_of
from clue_ft.heads.truncation import keep_around, trim_longest
from clue_ft.scoring.scores import Scores

_IDIOM_LENGTH = 4


@dataclass
class ChoiceHead(Head):
    _: KW_ONLY
    joint: bool = True

    auto_class = AutoModelForMultipleChoice
    example_types = (ChoiceExample, BlankExample)

    def encode(self, examples: Sequence[ChoiceExample | BlankExample]) -> list[Feature]:
        parts = [text for example in examples for text in texts(example)]
        ids = dict(zip(parts, self.tokenizer.ids(parts), strict=True))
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
        batch["offered"] = torch.arange(int(counts.max())) < counts[:, None]  # [features, most options]
        return batch

    def logits(self, network: Any, batch: Batch) -> torch.Tensor:
        flat, offered = super().logits(network, batch), batch["offered"]
        return flat.new_full(offered.shape, -torch.inf).masked_scatter(offered, flat)

    def scores(
        self,
        examples: Sequence[ChoiceExample | BlankExample],
        features: Sequence[Feature],
        outputs: Sequence[np.ndarray],
    ) -> Scores:
        logits = np.full((len(outputs), max(map(len, outputs))), -np.inf, dtype=np.float32)
        for row, output in zip(logits, outputs, strict=True):
            row[: len(output)] = output
        groups = [example.group for example in examples if self.joint and isinstance(example, BlankExample)]
        return Scores(ids_of(examples), logits, np.arange(logits.shape[1]), np.array(groups) if groups else None)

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
        passage, blank = list(ids[example.pieces[0]]), (0, 0)
        for index, piece in enumerate(example.pieces[1:]):
            if index == example.blank:
                blank = (len(passage), len(passage) + len(marker))
            passage += (marker if index == example.blank else self.tokenizer.mask * _IDIOM_LENGTH) + ids[piece]
        room = self.max_length - template.size
        options = [ids[option][: room - len(marker)] for option in example.options]
        budget = room - max(map(len, options))
        self.counts["truncated"] += len(passage) > budget
        window = keep_around(passage, [blank], budget)
        return [template.fill(option, window) for option in options]
