"""Extractive question answering: the answer is a span of the context, which is read through sliding windows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForQuestionAnswering

from clue_ft.answers.scores import Scores
from clue_ft.backbones.tokenizer import Tokens
from clue_ft.data.examples import Span, SpanExample
from clue_ft.heads.base import Batch, Choices, Feature, ids_of
from clue_ft.heads.output_layers import OutputLayerHead
from clue_ft.heads.windows import KEPT_ANSWERS, ContextLogits, best_answers, question_windows
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.errors import UserError


@dataclass
class Window(Feature):
    example: int
    first: int  # where in the row the context begins
    offsets: list[Span]  # of the context's tokens in this window


@dataclass(kw_only=True)
class SpanHead(OutputLayerHead, answers=("text",), export="span", generates=False, stock_model=True, **PLAIN_TRAINING):
    """Extractive question answering. A feature is a window, and logits are [windows, L, 2] for start and end."""

    window_step: int = 128
    max_question_length: int = 64
    max_answer_length: int = 50
    unanswerable: bool = False

    auto_class = AutoModelForQuestionAnswering
    example_types = (SpanExample,)
    one_feature_per_example = False
    per_token = True

    def setup(self) -> None:
        for name in ("window_step", "max_question_length", "max_answer_length"):
            if type(getattr(self, name)) is not int or getattr(self, name) < 1:
                raise UserError(f"head.{name}={getattr(self, name)} must be a whole number, at least 1.")

    @property
    def output_names(self) -> list[str]:
        return ["start", "end"]

    def encode(self, examples: Sequence[SpanExample]) -> list[Feature]:
        questions = self.tokenizer.ids([example.question for example in examples])
        contexts = self.tokenizer.tokens([example.context for example in examples])
        return [
            window
            for index, (example, question, context) in enumerate(zip(examples, questions, contexts, strict=True))
            for window in self._windows(index, question, context, example.span)
        ]

    def collate(self, features: Sequence[Feature]) -> Batch:
        batch = super().collate(features)
        batch["targets"] += batch["token_mask"].int().argmax(dim=1, keepdim=True)  # past any padding on the left
        return batch

    def logits(self, model: Any, batch: Batch) -> torch.Tensor:
        """[windows, L, 2]. The stock loss lets padding into the softmax, which would make it depend on the batch."""
        output = model(**batch["inputs"])
        logits = output.logits if "logits" in output else torch.stack([output.start_logits, output.end_logits], dim=-1)
        return logits.float().masked_fill(~batch["token_mask"][..., None], -torch.inf)

    def choices(self, logits: torch.Tensor, batch: Batch) -> Choices:
        return Choices(logits.mT, batch["targets"])

    def soft_targets(self, features: Sequence[Window], teacher: Scores) -> Sequence[np.ndarray]:
        """Each of the teacher's spans votes for its first and last token, or, outside the window, for no answer."""
        assert teacher.offsets is not None
        shares = np.exp(teacher.log_softmax())
        soft_targets = []
        for window in features:
            votes = np.zeros((window.tokens, 2))
            firsts, lasts = np.array(window.offsets, dtype=int).reshape(-1, 2).T
            for (start, end), share in zip(teacher.offsets[window.example], shares[window.example], strict=True):
                covered = window.first + np.flatnonzero((firsts < end) & (lasts > start))
                if len(covered) and firsts[0] <= start and end <= lasts[-1]:
                    votes[covered[[0, -1]], [0, 1]] += share
            votes[self.backbone.pooling_position(window.rows[0])] += (1 - votes.sum(axis=0)).clip(0)
            soft_targets.append(np.log(votes, out=np.full(votes.shape, -np.inf), where=votes > 0).astype(np.float32))
        return soft_targets

    def scores(
        self, examples: Sequence[SpanExample], features: Sequence[Window], outputs: Sequence[np.ndarray]
    ) -> Scores:
        by_example: dict[int, list[ContextLogits]] = defaultdict(list)
        for window, output in zip(features, outputs, strict=True):
            by_example[window.example].append(self._context_logits(window, output))
        logits = np.full((len(examples), KEPT_ANSWERS), -np.inf, dtype=np.float32)
        offsets = np.zeros((len(examples), KEPT_ANSWERS, 2), dtype=np.int32)
        for index, windows in by_example.items():
            ranked = best_answers(examples[index].context, windows, self.max_answer_length)
            for rank, (span, score) in enumerate(ranked.items()):
                logits[index, rank] = score
                offsets[index, rank] = span
        answers = [[e.context[start:end] for start, end in row] for e, row in zip(examples, offsets, strict=True)]
        return Scores(ids_of(examples), logits, np.array(answers), offsets=offsets)

    def _windows(self, index: int, question: list[int], context: Tokens, answer: Span | None) -> Iterator[Window]:
        template = self.tokenizer.pair
        room = self.max_length - template.size
        question, parts = question_windows(question, len(context.ids), room, self.max_question_length, self.window_step)
        start, end = answer or (0, 0)
        covered = [token for token, (first, last) in enumerate(context.offsets) if first < end and last > start]
        held = False
        for part in parts:
            ids = context.ids[part]
            row = template.fill(question, ids)
            first = template.start_of_last(row, len(ids))
            # A window without the whole answer points at the classification token.
            target = (self.backbone.pooling_position(row),) * 2
            if covered and part.start <= covered[0] and covered[-1] < part.stop:
                target = (first + covered[0] - part.start, first + covered[-1] - part.start)
                held = True
            yield Window([row], target, index, first, context.offsets[part])
        if start < end and not held:
            self.counts["answers that fit no window"] += 1

    def _context_logits(self, window: Window, output: np.ndarray) -> ContextLogits:
        null_score = float(output[self.backbone.pooling_position(window.rows[0])].sum())
        logits = output[window.first : window.first + len(window.offsets)]
        return ContextLogits(logits, window.offsets, null_score if self.unanswerable else None)
