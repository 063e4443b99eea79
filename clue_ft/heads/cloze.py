"""Blanks filled by the pretrained masked-LM head: one pass a blank, where the choice head needs one a candidate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from clue_ft.answers.scores import Scores
from clue_ft.data.examples import BlankExample
from clue_ft.heads.base import Batch, Feature
from clue_ft.heads.blanks import option_scores, passage_around_blank
from clue_ft.heads.masked import PROBE, MaskedHead, at_masks
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.errors import UserError


@dataclass
class Blank(Feature):
    start: int  # of the blank's masks in the row
    options: np.ndarray  # [candidates, characters], token ids


@dataclass(kw_only=True)
class ClozeHead(MaskedHead, answers=("blank", "option"), zero_shot=True, generates=False, **PLAIN_TRAINING):
    joint: bool = True

    name = "cloze"
    example_types = (BlankExample,)
    cure = "Use head=choice, or an encoder such as bert-base or lert-base."

    def setup(self) -> None:
        by_character = [[token for ids in self.tokenizer.ids(list(text)) for token in ids] for text in PROBE]
        if self.tokenizer.ids(PROBE) != by_character or list(map(len, by_character)) != list(map(len, PROBE)):
            raise UserError(f"head=cloze needs one token for each character, and this tokenizer differs. {self.cure}")

    def encode(self, examples: Sequence[BlankExample]) -> list[Feature]:
        ids = self.tokenizer.lookup(text for example in examples for text in example.texts)
        return [self._blank(example, ids) for example in examples]

    def collate(self, features: Sequence[Any]) -> Batch:
        count, length = np.max([blank.options.shape for blank in features], axis=0)
        options = np.full((len(features), length, count), -1)  # -1 where a blank has fewer of either
        for row, blank in zip(options, features, strict=True):
            row[: blank.options.shape[1], : blank.options.shape[0]] = blank.options.T
        masks = np.array([blank.start + np.arange(length).clip(max=blank.options.shape[1] - 1) for blank in features])
        return {
            "inputs": self.backbone.inputs([blank.rows[0] for blank in features], positions=masks),
            "masks": torch.from_numpy(masks),
            "options": torch.from_numpy(options),
            "targets": torch.tensor([blank.target for blank in features]),
        }

    def logits(self, model: Any, batch: Batch) -> torch.Tensor:
        """A candidate's log-probability, but for a normalizer that all candidates of a blank share."""
        options = batch["options"]  # [blanks, characters, candidates]
        by_character = at_masks(model, batch).gather(2, options.clamp(min=0)).float()
        return (by_character * (options >= 0)).sum(dim=1).masked_fill(options[:, 0] < 0, -torch.inf)

    def scores(
        self, examples: Sequence[BlankExample], features: Sequence[Any], outputs: Sequence[np.ndarray]
    ) -> Scores:
        return option_scores(examples, outputs, self.joint)

    def _blank(self, example: BlankExample, ids: dict[str, list[int]]) -> Blank:
        template, options = self.tokenizer.single, [ids[option] for option in example.options]
        length, budget = len(options[0]), self.max_length - template.size
        if not 0 < length <= budget or any(len(option) != length for option in options):
            raise UserError(f"head=cloze needs candidates of one length, and those of {example.id} differ. {self.cure}")
        masks = self.tokenizer.mask * length
        window, start, cut = passage_around_blank(example, ids, masks, masks, budget)
        self.counts["truncated"] += cut
        row = template.fill(window)
        return Blank([row], example.label or 0, template.start_of_last(row, len(window)) + start, np.array(options))
