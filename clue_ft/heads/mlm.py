"""More pretraining on a task's own training text, with jieba's words masked whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import AutoModel

from clue_ft.answers.scores import Scores
from clue_ft.backbones.base import Backbone, mark_pretrained
from clue_ft.backbones.quiet import quiet_transformers
from clue_ft.backbones.tokenizer import Tokens, TokenSequence
from clue_ft.data.examples import Example
from clue_ft.data.segmenter import segment
from clue_ft.heads.base import NO_TARGET, Batch, Choices, Feature
from clue_ft.heads.masked import MaskedHead, at_masks
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.errors import UserError

_MASKED, _REPLACED = 0.8, 0.1  # of the chosen words, as in BERT; the rest stay as they are


@dataclass
class Passage(Feature):
    """`target` is the positions to predict and their tokens, once it is masked."""

    words: list[np.ndarray]  # each one's positions in the row
    example: int = 0  # the first that has this text


@dataclass(kw_only=True)
class MlmHead(MaskedHead, predicts=False, generates=False, **PLAIN_TRAINING):
    share: float = 0.15

    name = "mlm"
    one_feature_per_example = False
    cure = "Leave train.tapt out, or use an encoder such as bert-base or lert-base."

    def setup(self) -> None:
        if type(self.share) is not float or not 0 < self.share < 1:
            raise UserError(f"head.share={self.share} must lie between 0 and 1.")

    def build(self, backbone: Backbone) -> torch.nn.Module:
        """The masked-LM class drops the pretrained pooler, which a classifier on top of this run would miss."""
        model: Any = super().build(backbone)
        base = model.base_model
        if getattr(base, "pooler", False) is None:
            with quiet_transformers():
                whole = AutoModel.from_pretrained(model.name_or_path, dtype=torch.float32, use_kernels=False)
            for name, part in whole.named_children():
                if name.startswith("pooler"):
                    setattr(base, name, part)
                    mark_pretrained(part.parameters())
            backbone.loaded_tensors = [*model.parameters(), *model.buffers()]
        return model

    def encode(self, examples: Sequence[Example]) -> list[Feature]:
        owners: dict[str, int] = {}
        for row, example in enumerate(examples):
            for text in example.texts:
                owners.setdefault(text, row)
        pairs = zip(owners, self.tokenizer.tokens(list(owners)), strict=True)
        return [passage for text, tokens in pairs for passage in self._passages(text, tokens, owners[text])]

    def resample(self, features: list[Any], random: np.random.RandomState) -> list[Feature]:
        return [self._masked(passage, random) for passage in features]

    def collate(self, features: Sequence[Feature]) -> Batch:
        width = max(len(feature.target[0]) for feature in features)
        masks, targets = np.zeros((len(features), width), dtype=int), np.full((len(features), width), NO_TARGET)
        for row, (positions, tokens) in enumerate(feature.target for feature in features):
            masks[row], targets[row, : len(tokens)] = np.pad(positions, (0, width - len(positions)), "edge"), tokens
        inputs = self.backbone.inputs([feature.rows[0] for feature in features], positions=masks)
        return {"inputs": inputs, "masks": torch.from_numpy(masks), "targets": torch.from_numpy(targets)}

    def logits(self, model: Any, batch: Batch) -> torch.Tensor:
        return at_masks(model, batch).float()

    def choices(self, logits: torch.Tensor, batch: Batch) -> Choices:
        return Choices(logits, batch["targets"])

    def scores(self, examples: Sequence[Any], features: Sequence[Any], outputs: Sequence[np.ndarray]) -> Scores:
        raise NotImplementedError("a run of this head has no dev or test split")

    def _passages(self, text: str, tokens: Tokens, example: int) -> Iterator[Passage]:
        template = self.tokenizer.single
        room = self.max_length - template.size
        word_of = np.searchsorted([end for _, end in segment(text)], [start for start, _ in tokens.offsets], "right")
        for begin in range(0, len(tokens.ids), room):
            part = tokens.ids[begin : begin + room]
            row = template.fill(part)
            positions = template.start_of_last(row, len(part)) + np.arange(len(part))
            word_starts = np.flatnonzero(np.diff(word_of[begin : begin + room])) + 1
            yield Passage([row], None, np.split(positions, word_starts), example)

    def _masked(self, passage: Passage, random: np.random.RandomState) -> Passage:
        """Words in random order, each that still fits the share, and one at least."""
        (row,), left = passage.rows, max(1, round(self.share * sum(map(len, passage.words))))
        shuffled, chosen = [passage.words[at] for at in random.permutation(len(passage.words))], []
        for word in shuffled:
            if len(word) <= left:
                chosen.append(word)
                left -= len(word)
        ids, chosen = row.ids.copy(), chosen or shuffled[:1]
        for word, draw in zip(chosen, random.random_sample(len(chosen)), strict=True):
            if draw < _MASKED:
                ids[word] = self.tokenizer.mask[0]
            elif draw < _MASKED + _REPLACED:
                ids[word] = random.randint(self.tokenizer.hf_tokenizer.vocab_size, size=len(word))
        positions = np.sort(np.concatenate(chosen))
        return Passage([TokenSequence(ids, row.segments)], (positions, row.ids[positions]), passage.words)
