"""Sequence tagging: a BIO tag for each character, or in a subclass, spans. Long texts are read through windows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForTokenClassification

from clue_ft.answers.candidates import tag_probabilities
from clue_ft.answers.scores import Candidates, Scores
from clue_ft.answers.tags import tag_names, tagged_indices, to_tags
from clue_ft.data.examples import Mention, TaggedExample
from clue_ft.heads.base import NO_TARGET, Batch, Choices, Feature, ids_of
from clue_ft.heads.output_layers import OutputLayerHead
from clue_ft.heads.windows import character_logits, character_windows
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.errors import UserError, unexpected

log = logging.getLogger(__name__)


@dataclass
class Window(Feature):
    example: int
    indices: np.ndarray  # of its characters in the text
    positions: np.ndarray  # of each one's last token in the row
    mentions: Sequence[Mention] = ()  # the gold ones of the whole text
    labels: Sequence[str] = ()

    @cached_property
    def spans(self) -> list[tuple[int, int, int]]:
        """(label index, first position, last position) for each gold mention that lies wholly in the window."""
        return list(_spans_of(self).values())


@dataclass(kw_only=True)
class TaggingHead(
    OutputLayerHead, answers=("mentions",), export="tagging", generates=False, stock_model=True, **PLAIN_TRAINING
):
    """Sequence tagging. A feature is a window, logits are [windows, L, tags], and `output_names` lists the tags.

    Each character gets tokens of its own, so that a mention can start or end anywhere, even inside iPhone. Targets
    are [windows, L], with -100 wherever there is no character's last token.

    For entities that overlap, train on each window's `spans` and return `span_scores` from `scores`.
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

    @property
    def uses_bio_targets(self) -> bool:
        """Whether it trains on BIO tags, which leave out a mention that overlaps a longer one.

        False if a subclass overrides `scores` and one of `encode`, `collate` and `loss`, unless it sets this attribute.
        """
        return not (self._overridden("scores") and self._overridden("encode", "collate", "loss"))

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
        has_other_outputs = not self.uses_bio_targets and logits.shape[-1] != len(self.output_names)
        if has_other_outputs or logits.shape[:-1] != batch["targets"].shape:
            raise self._not_bio("the default loss, train.teacher, train.rdrop, train.label_smoothing and loss._target_")
        return Choices(logits, batch["targets"])

    def soft_targets(self, features: Sequence[Window], teacher: Scores) -> Sequence[np.ndarray]:
        if not self.uses_bio_targets and self._overridden("choices", "kl_divergence"):  # else `choices` will tell
            raise self._not_bio("train.teacher")
        assert teacher.lengths is not None
        starts = np.cumsum(teacher.lengths) - teacher.lengths
        logs = self._teachers_tags(teacher)
        soft_targets = [np.zeros((window.tokens, logs.shape[1]), dtype=np.float32) for window in features]
        for window, target in zip(features, soft_targets, strict=True):
            target[window.positions] = logs[starts[window.example] + window.indices]
        return soft_targets

    def scores(
        self, examples: Sequence[TaggedExample], features: Sequence[Window], outputs: Sequence[np.ndarray]
    ) -> Scores:
        lengths = np.array([len(example.text) for example in examples])
        starts = np.cumsum(lengths) - lengths
        windows = (
            (starts[window.example] + window.indices, output[window.positions])
            for window, output in zip(features, outputs, strict=True)
        )
        text = "".join(example.text for example in examples)
        logits = character_logits(len(text), len(self.output_names), windows, self.outside)
        characters = np.fromiter(map(ord, text), np.uint32, len(text))
        return Scores(ids_of(examples), logits, np.array(self.output_names), characters=characters, lengths=lengths)

    def span_scores(
        self, examples: Sequence[TaggedExample], features: Sequence[Window], outputs: Sequence[np.ndarray]
    ) -> Scores:
        """Merge the windows' candidate spans into `Scores.from_mentions`. Return this from `scores`.

        Each output is [candidates, 4]: the label's index, the first and last positions in the window's row, and the
        logit. Rows with a logit of -inf are ignored. A span is taken from the window in which it is furthest from an
        edge, so the stump of an entity that an edge has cut is not taken for an entity.
        """
        by_example: list[list[tuple[Window, np.ndarray]]] = [[] for _ in examples]
        for window, output in zip(features, outputs, strict=True):
            if output.ndim != 2 or output.shape[1] != 4:
                raise unexpected("head.span_scores", "an array of shape [candidates, 4] for each window", output)
            by_example[window.example].append((window, output[output[:, 3] != -np.inf]))
        found = [_candidates(example.text, own, self.labels) for example, own in zip(examples, by_example, strict=True)]
        return Scores.from_mentions(examples, [list(own) for own in found], [own.values() for own in found])

    def _overridden(self, *hooks: str) -> bool:
        return any(getattr(type(self), hook) is not getattr(TaggingHead, hook) for hook in hooks)

    def _not_bio(self, what: str) -> UserError:
        return UserError(f"The logits of {type(self).__name__} are not BIO tags, so {what} cannot apply to them.")

    def _teachers_tags(self, teacher: Scores) -> np.ndarray:
        """[characters, tags] of log-probabilities."""
        if not teacher.lists_mentions:
            return teacher.log_softmax()
        pairs = zip(teacher.texts(), teacher.mention_logits(), strict=True)
        shares = np.concatenate([tag_probabilities(text, candidates, self.labels) for text, candidates in pairs])
        return np.log(shares, out=np.full(shares.shape, -np.inf), where=shares > 0)

    def _windows(self, index: int, example: TaggedExample, spelling: dict[str, list[int]]) -> list[Window]:
        template = self.tokenizer.single
        mentions = example.label or ()
        tags, overlapping = to_tags(example.text, mentions, self.labels)
        indices = tagged_indices(example.text)
        spellings = [spelling[example.text[character]] for character in indices]
        windows = []
        for part in character_windows(indices, spellings, self.max_length - template.size):
            row = template.fill(part.ids)
            positions = template.start_of_last(row, len(part.ids)) + part.last_tokens
            target = np.full(len(row.ids), NO_TARGET)
            target[positions] = tags[part.indices]
            windows.append(Window([row], target, index, part.indices, positions, mentions, self.labels))
        if self.uses_bio_targets:
            if overlapping:
                self.counts["mentions that overlap a longer one"] += overlapping
        elif unseen := set(mentions).difference(*map(_spans_of, windows)):
            self.counts["mentions that fit no window"] += len(unseen)
        return windows


def _spans_of(window: Window) -> dict[Mention, tuple[int, int, int]]:
    """A mention loses any spaces at its ends, since a model is not shown them."""
    position_of = dict(zip(window.indices.tolist(), window.positions.tolist(), strict=True))
    spans = {}
    for mention in window.mentions:
        first = mention.end - len(mention.text.lstrip())
        last = mention.start + len(mention.text.rstrip()) - 1
        if first <= last and first in position_of and last in position_of:
            spans[mention] = (window.labels.index(mention.label), position_of[first], position_of[last])
    return spans


def _candidates(text: str, outputs: Sequence[tuple[Window, np.ndarray]], labels: Sequence[str]) -> Candidates:
    """From the rows of one text's windows."""
    outputs = [(window, rows) for window, rows in outputs if len(window.indices)]
    order = np.cumsum([not character.isspace() for character in text])  # spaces give no context
    edges = np.array([order[window.indices[[0, -1]]] for window, _ in outputs])
    candidates = {}
    for number, (window, rows) in enumerate(outputs):
        index_at = dict(zip(window.positions.tolist(), window.indices.tolist(), strict=True))
        for label, first, last, logit in rows.tolist():
            if not (first in index_at and last in index_at and first <= last and label in range(len(labels))):
                raise UserError(
                    "head.span_scores: expected a label's index and two of `window.positions` in order, "
                    f"got {label:g}, {first:g} and {last:g}. Give any other row a logit of -inf."
                )
            start = index_at[first]
            end = index_at[last] + 1
            if len(edges) == 1 or number == _most_central(edges, order[start], order[end - 1]):
                candidates[Mention(start, end, labels[int(label)], text[start:end])] = logit
    return candidates


def _most_central(edges: np.ndarray, first: int, last: int) -> int:
    """The window that has the most context on the span's shorter side. `edges` is [windows, 2]."""
    return int(np.minimum(first - edges[:, 0], edges[:, 1] - last).argmax())
