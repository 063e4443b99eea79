"""Classifying by how well each label's word fills the blank of a template, to the pretrained masked-LM head."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from clue_ft.answers.scores import Scores
from clue_ft.backbones.base import Backbone
from clue_ft.data.examples import Example, TextExample
from clue_ft.heads.base import Batch, Feature, ids_of
from clue_ft.heads.label_words import check_order, label_words
from clue_ft.heads.masked import MaskedHead, at_masks
from clue_ft.heads.truncation import fit_texts
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import digest

_SLOT = re.compile(r"\{(\w*)\}")
_MARKED = {"noun": "_", "pronoun": "["}  # how the coreference reader opens each
_CALIBRATION = "clue_ft_calibration"  # in a saved config.json
_MARKED_TOKENS = 16

log = logging.getLogger(__name__)


@dataclass
class Prompt(Feature):
    """A row for each length that the label words have, with that many masks."""

    start: int  # of the masks, in every row


@dataclass(kw_only=True)
class PromptHead(MaskedHead, answers=("label",), zero_shot=True, generates=False, **PLAIN_TRAINING):
    template: str | None = None
    words: list[str] | None = None
    calibrate: bool = True

    name = "prompt"
    example_types = (TextExample,)

    def setup(self) -> None:
        # Literal text and the names of slots, in turn.
        self._parts = _SLOT.split(self.template if isinstance(self.template, str) else "")
        self._slots = Counter(self._parts[1::2])
        self._offsets = np.zeros(len(self.labels), dtype=np.float32)
        self._check_template()
        self._spell_words()

    def supports(self, example: Example) -> bool:
        if not isinstance(example, TextExample):
            return False
        if ("pair" in self._slots) != (example.pair is not None):
            has = "one text, so leave {pair} out of" if example.pair is None else "two texts, so put {pair} in"
            raise UserError(f"This task has {has} head.template.")
        if self._slots.keys() & _MARKED.keys() and not example.keep:
            raise UserError("Only WSC has a {noun} and a {pronoun}. Leave them out of head.template.")
        return True

    def observe(self, examples: Sequence[Any], seed: int) -> Sequence[Example]:
        check_order(self.labels, self.words)  # not in `setup`, since a finished run must open with the words it has
        return super().observe(examples, seed)

    def build(self, backbone: Backbone) -> torch.nn.Module:
        model = super().build(backbone)
        if self.calibrate:
            self._calibrate(model)
        return model

    def _calibrate(self, model: Any) -> None:
        """A model favours some words whatever the text, by as much as it does for no text at all.

        That is measured once, before any training, and stays with the weights: they learn on top of it.
        """
        key, saved = digest([self.template, self._word_ids.tolist()]), getattr(model.config, _CALIBRATION, {})
        if key not in saved:
            empty = TextExample(0, "", "" if "pair" in self._slots else None)
            with torch.no_grad():
                logits = self.logits(model.eval(), self.collate(self.encode([empty])))
            saved = {key: logits[0].tolist()}
            setattr(model.config, _CALIBRATION, saved)
        self._offsets = np.array(saved[key], dtype=np.float32)

    def encode(self, examples: Sequence[TextExample]) -> list[Feature]:
        texts = (text for e in examples for text in (e.text, e.pair or "", *marked_words(e).values()))
        ids = self.tokenizer.lookup([*texts, *self._parts[::2]])
        return [self._prompt(example, ids) for example in examples]

    def collate(self, features: Sequence[Any]) -> Batch:
        steps = np.arange(max(self._lengths)).clip(max=np.array(self._lengths)[:, None] - 1)  # [lengths, characters]
        masks = np.concatenate([prompt.start + steps for prompt in features])
        arrays = {"masks": masks, "ids": self._word_ids, "rows": self._word_rows, "offsets": self._offsets}
        return {name: torch.from_numpy(array) for name, array in arrays.items()} | {
            "inputs": self.backbone.inputs([row for prompt in features for row in prompt.rows], positions=masks),
            "targets": torch.tensor([prompt.target for prompt in features]),
        }

    def logits(self, model: Any, batch: Batch) -> torch.Tensor:
        """The mean log-probability of each word's characters, in the row with as many masks as it has."""
        ids = batch["ids"]  # [labels, characters], -1 beyond a word's end
        logs = at_masks(model, batch).float().log_softmax(-1).unflatten(0, (-1, len(self._lengths)))
        by_character = logs[:, batch["rows"][:, None], torch.arange(ids.shape[1], device=ids.device), ids]
        return (by_character * (ids >= 0)).sum(dim=2) / (ids >= 0).sum(dim=1) - batch["offsets"]

    def scores(self, examples: Sequence[TextExample], features: Sequence[Any], outputs: Sequence[np.ndarray]) -> Scores:
        return Scores(ids_of(examples), np.stack(outputs), np.array(self.labels))

    def _check_template(self) -> None:
        if self._slots["mask"] != 1 or self._slots["text"] != 1 or self._slots["pair"] > 1:
            raise UserError(
                "head=prompt needs a head.template with {text} and {mask} once each, such as '很{mask}。{text}'"
                + ("." if self.template is None else f", and not {self.template!r}.")
            )
        for slot in self._slots.keys() - {"text", "pair", "mask", *_MARKED}:
            raise UserError(f"head.template has no slot {{{slot}}}. Use {{text}}, {{pair}} and {{mask}}.")

    def _spell_words(self) -> None:
        words = ["".join(word.split()) for word in label_words(self.labels, self.words)]
        spelling = self.tokenizer.characters(words)
        spelt = [tuple(token for character in word for token in spelling[character]) for word in words]
        for word, ids in zip(words, spelt, strict=True):
            if not ids or self.tokenizer.hf_tokenizer.unk_token_id in ids:
                raise UserError(f"The vocabulary cannot spell the label word {word!r}. Put another in head.words.")
            if spelt.count(ids) > 1:
                raise UserError(f"Two labels have the word {word!r}, so they cannot be told apart. Set head.words.")
        self._lengths = sorted(set(map(len, spelt)))
        self._word_ids = np.array([ids + (-1,) * (self._lengths[-1] - len(ids)) for ids in spelt])
        self._word_rows = np.array([self._lengths.index(len(ids)) for ids in spelt])

    def _prompt(self, example: TextExample, ids: dict[str, list[int]]) -> Prompt:
        template = self.tokenizer.single
        fillers: dict[str, list[int]] = defaultdict(list)
        fillers |= {name: ids[text][:_MARKED_TOKENS] for name, text in marked_words(example).items()}

        def filled(parts: range) -> list[int]:
            return [token for at in parts for token in (fillers if at % 2 else ids)[self._parts[at]]]

        budget = self.max_length - template.size - self._lengths[-1] - len(filled(range(len(self._parts))))
        if budget < 2:
            raise UserError(f"head.template leaves no room for the text in data.max_length={self.max_length}.")
        texts, cut = fit_texts(self.tokenizer, example, ids, budget)
        self.counts["truncated"] += cut
        fillers |= zip(("text", "pair"), texts, strict=False)
        blank = 2 * self._parts[1::2].index("mask") + 1
        before, after = filled(range(blank)), filled(range(blank + 1, len(self._parts)))
        rows = [template.fill(before + self.tokenizer.mask * length + after) for length in self._lengths]
        start = template.start_of_last(rows[0], self._lengths[0] + len(after))
        return Prompt(rows, 0 if example.label is None else self.labels.index(str(example.label)), start)


def marked_words(example: TextExample) -> dict[str, str]:
    """The noun and the pronoun, without their marks."""
    marked = [example.text[start:end] for start, end in example.keep]
    return {name: text[1:-1] for name, opening in _MARKED.items() for text in marked if text[0] == opening}
