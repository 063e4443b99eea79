"""Multiple choice in one pass: the passage and the question are encoded once, and all the options follow them.

An option attends to the passage, the question and itself, and its positions start where the question ends. The passage
and the question attend to no option. So an option's score depends on neither the other options nor their order.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForTokenClassification

from clue_ft.answers.scores import Scores
from clue_ft.backbones.base import Backbone
from clue_ft.backbones.tokenizer import TokenSequence
from clue_ft.data.examples import ChoiceExample
from clue_ft.heads.base import Batch, Feature, Head
from clue_ft.heads.blanks import option_scores
from clue_ft.heads.truncation import trim_longest
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.errors import UserError


class OnePassHead(Head, answers=("option",), fallback="choice", generates=False, **PLAIN_TRAINING):
    """A feature is one sequence, and logits are [questions, most options]: the mean score of each option's tokens."""

    example_types = (ChoiceExample,)

    def setup(self) -> None:
        if not self.backbone.can_branch:
            raise UserError(f"head=onepass cannot use a {self.backbone.config.model_type} model. Use head=choice.")

    def build(self, backbone: Backbone) -> torch.nn.Module:
        return backbone.load(AutoModelForTokenClassification, ["option"])

    def encode(self, examples: Sequence[ChoiceExample]) -> list[Feature]:
        ids = self.tokenizer.lookup(text for example in examples for text in example.texts)
        return [Feature([self._row(example, ids)], example.label or 0) for example in examples]

    def collate(self, features: Sequence[Feature]) -> Batch:
        batch = super().collate(features)
        branches = torch.zeros(batch["token_mask"].shape, dtype=torch.long)
        branches[batch["token_mask"]] = torch.from_numpy(np.concatenate([f.rows[0].branches for f in features]))
        return batch | {"members": branches[:, None] == torch.arange(1, int(branches.max()) + 1)[:, None]}  # [B, K, L]

    def logits(self, model: Any, batch: Batch) -> torch.Tensor:
        members, by_token = batch["members"], super().logits(model, batch).mT  # the latter is [B, 1, L]
        sizes = members.sum(dim=2)
        return (by_token.where(members, 0).sum(dim=2) / sizes.clamp(min=1)).masked_fill(sizes == 0, -torch.inf)

    def scores(
        self, examples: Sequence[ChoiceExample], features: Sequence[Feature], outputs: Sequence[np.ndarray]
    ) -> Scores:
        return option_scores(examples, outputs, joint=False)

    def _row(self, example: ChoiceExample, ids: dict[str, list[int]]) -> TokenSequence:
        """[CLS] passage [SEP] question [SEP] option [SEP] option [SEP] ...

        `max_length` bounds the positions, as it does in the choice head. The row is longer by the other options.
        """
        template, separator = self.tokenizer.pair, self.tokenizer.separator
        budget = self.max_length - template.size - len(separator)
        parts = [ids[example.passage], ids[example.question], max((ids[option] for option in example.options), key=len)]
        self.counts["truncated"] += sum(map(len, parts)) > budget
        passage, question, longest = trim_longest(parts, budget)
        prefix = template.fill(passage, question)
        pieces = [prefix.ids.tolist(), *(ids[option][: len(longest)] + separator for option in example.options)]
        branches = np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces])
        segments = np.pad(prefix.segments, (0, len(branches) - len(prefix.ids)), mode="edge")
        return TokenSequence(np.concatenate(pieces), segments, branches)
