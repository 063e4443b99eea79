"""Sequence tagging: a BIO tag for each character. Long texts are read through overlapping windows."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForTokenClassification

from clue_ft.answers.scores import Scores
from clue_ft.answers.tags import tag_names, tagged_indices, to_tags
from clue_ft.data.examples import TaggedExample
from clue_ft.heads.base import NO_TARGET, Batch, Choices, Feature, ids_of
from clue_ft.heads.output_layers import OutputLayerHead
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.errors import UserError

log = logging.getLogger(__name__)


@dataclass
class Window(Feature):
    example: int
    indices: np.ndarray  # of its characters in the text
    positions: np.ndarray  # of each one's last token in the row


@dataclass(kw_only=True)
class TaggingHead(
    OutputLayerHead, answers=("mentions",), export="tagging", generates=False, stock_model=True, **PLAIN_TRAINING
):
    """Sequence tagging. A feature is a window, logits are [windows, L, tags], and `output_names` lists the tags.

    Each character gets tokens of its own, so that a mention can start or end anywhere, even inside iPhone. Targets
    are [windows, L], with -100 wherever there is no character's last token.
    """

    outside: bool = True

    auto_class = AutoModelForTokenClassification
    example_types = (TaggedExample,)
    one_feature_per_example = False
    per_token = True

    def setup(self) -> None:
        if any(len(entry) > 1 for entry in self.backbone.settings.add_tokens or ()):
            raise UserError("head=tagging reads single characters, so it would never use a word of model.add_tokens.")
        if self.tokenizer.reads_words:
            log.warning("head=tagging shows this word-level encoder single characters, since a tag may fall on any.")

    @property
    def output_names(self) -> list[str]:
        return tag_names(self.labels)

    def encode(self, examples: Sequence[TaggedExample]) -> list[Feature]:
        spelling = self.tokenizer.characters(example.text for example in examples)
        return [window for index, e in enumerate(examples) for window in self._windows(index, e, spelling)]

    def _targets(self, features: Sequence[Feature]) -> torch.Tensor:
        mask = self.backbone.token_mask([feature.rows[0] for feature in features])
        targets = np.full(mask.shape, NO_TARGET)
        targets[mask] = np.concatenate([feature.target for feature in features])
        return torch.from_numpy(targets)

    def logits(self, model: Any, batch: Batch) -> torch.Tensor:
        """[windows, L, tags]"""
        return super().logits(model, batch).masked_fill(~batch["token_mask"][..., None], -torch.inf)

    def choices(self, logits: torch.Tensor, batch: Batch) -> Choices:
        return Choices(logits, batch["targets"])

    def soft_targets(self, features: Sequence[Window], teacher: Scores) -> Sequence[np.ndarray]:
        assert teacher.lengths is not None
        starts, logs = np.cumsum(teacher.lengths) - teacher.lengths, teacher.log_softmax()
        soft_targets = [np.zeros((window.tokens, logs.shape[1]), dtype=np.float32) for window in features]
        for window, target in zip(features, soft_targets, strict=True):
            target[window.positions] = logs[starts[window.example] + window.indices]
        return soft_targets

    def scores(
        self, examples: Sequence[TaggedExample], features: Sequence[Window], outputs: Sequence[np.ndarray]
    ) -> Scores:
        """A character takes its scores from the window in which it is furthest from an edge."""
        lengths = np.array([len(example.text) for example in examples])
        starts, text = np.cumsum(lengths) - lengths, "".join(example.text for example in examples)
        logits, margins = np.zeros((len(text), len(self.output_names)), dtype=np.float32), np.full(len(text), -1)
        for window, output in zip(features, outputs, strict=True):
            indices, order = starts[window.example] + window.indices, np.arange(len(window.indices))
            margin = np.minimum(order, order[::-1])
            better = margin > margins[indices]
            logits[indices[better]], margins[indices[better]] = output[window.positions[better]], margin[better]
        if not self.outside:  # every character is in a word, and a space ends one
            logits[:, 0] = -np.inf
            logits[1:][margins[:-1] < 0, 2::2] = -np.inf
        characters = np.fromiter(map(ord, text), np.uint32, len(text))
        return Scores(ids_of(examples), logits, np.array(self.output_names), characters=characters, lengths=lengths)

    def _windows(self, index: int, example: TaggedExample, spelling: dict[str, list[int]]) -> Iterator[Window]:
        template, indices = self.tokenizer.single, tagged_indices(example.text)
        tags, left_out = to_tags(example.text, example.label or (), self.labels)
        if left_out:
            self.counts["mentions that overlap a longer one"] += left_out
        spelt = [spelling[example.text[place]] for place in indices]
        ids = [token for tokens in spelt for token in tokens]
        lasts = np.cumsum([len(tokens) for tokens in spelt], dtype=int) - 1
        room = self.max_length - template.size
        step = room - room // 4
        for begin in range(0, max(len(ids) - room, 0) + step, step):
            part, held = ids[begin : begin + room], slice(*np.searchsorted(lasts, [begin, begin + room]))
            row = template.fill(part)
            positions = template.start_of_last(row, len(part)) + lasts[held] - begin
            target = np.full(len(row.ids), NO_TARGET)
            target[positions] = tags[indices[held]]
            yield Window([row], target, index, indices[held], positions)
