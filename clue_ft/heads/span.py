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
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.errors import UserError

_KEPT_ANSWERS = 20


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
        soft_targets, shares = [], np.exp(teacher.log_softmax())
        for window in features:
            votes, nothing = np.zeros((window.tokens, 2)), self.backbone.pooling_position(window.rows[0])
            firsts, lasts = np.array(window.offsets, dtype=int).reshape(-1, 2).T
            for (start, end), share in zip(teacher.offsets[window.example], shares[window.example], strict=True):
                covered = window.first + np.flatnonzero((firsts < end) & (lasts > start))
                if len(covered) and firsts[0] <= start and end <= lasts[-1]:
                    votes[covered[[0, -1]], [0, 1]] += share
            votes[nothing] += (1 - votes.sum(axis=0)).clip(0)
            soft_targets.append(np.log(votes, out=np.full(votes.shape, -np.inf), where=votes > 0).astype(np.float32))
        return soft_targets

    def scores(
        self, examples: Sequence[SpanExample], features: Sequence[Window], outputs: Sequence[np.ndarray]
    ) -> Scores:
        found: dict[int, dict[Span, float]] = defaultdict(dict)
        for window, output in zip(features, outputs, strict=True):
            spans = found[window.example]
            for span, logit in self._best_spans(window, output, examples[window.example].context):
                spans[span] = max(logit, spans.get(span, -np.inf))
            if self.unanswerable:  # a window without the answer says so too, so the one that says it least counts
                nothing = float(output[self.backbone.pooling_position(window.rows[0])].sum())
                spans[0, 0] = min(nothing, spans.get((0, 0), np.inf))
        logits = np.full((len(examples), _KEPT_ANSWERS), -np.inf, dtype=np.float32)
        offsets = np.zeros((len(examples), _KEPT_ANSWERS, 2), dtype=np.int32)
        for index, spans in found.items():
            ranked = sorted(spans, key=spans.__getitem__, reverse=True)[:_KEPT_ANSWERS]
            for rank, span in enumerate(ranked):
                logits[index, rank], offsets[index, rank] = spans[span], span
        answers = [[e.context[start:end] for start, end in row] for e, row in zip(examples, offsets, strict=True)]
        return Scores(ids_of(examples), logits, np.array(answers), offsets=offsets)

    def _windows(self, index: int, question: list[int], context: Tokens, answer: Span | None) -> Iterator[Window]:
        template = self.tokenizer.pair
        # The question gets half the row at most, and windows overlap by half at least, whatever max_length is.
        question = question[: min(self.max_question_length, (self.max_length - template.size) // 2)]
        room = self.max_length - template.size - len(question)
        step = max(1, min(self.window_step, room // 2))
        start, end = answer or (0, 0)
        covered = [token for token, (first, last) in enumerate(context.offsets) if first < end and last > start]
        held = False
        for begin in range(0, max(len(context.ids) - room, 0) + step, step):
            part = context.ids[begin : begin + room]
            row = template.fill(question, part)
            first = template.start_of_last(row, len(part))
            # A window without the whole answer points at the classification token.
            target = (self.backbone.pooling_position(row),) * 2
            if covered and begin <= covered[0] and covered[-1] < begin + room:
                target, held = (first + covered[0] - begin, first + covered[-1] - begin), True
            yield Window([row], target, index, first, context.offsets[begin : begin + room])
        if start < end and not held:
            self.counts["answers that fit no window"] += 1

    def _best_spans(self, window: Window, output: np.ndarray, context: str) -> Iterator[tuple[Span, float]]:
        starts, ends = output[window.first : window.first + len(window.offsets)].T
        if not len(starts):
            return
        width = min(self.max_answer_length, len(ends))
        beyond = np.concatenate([ends, np.full(width - 1, -np.inf, dtype=ends.dtype)])
        totals = (starts[:, None] + np.lib.stride_tricks.sliding_window_view(beyond, width)).ravel()  # [start, length]
        for flat in np.argpartition(-totals, min(_KEPT_ANSWERS, len(totals) - 1))[:_KEPT_ANSWERS].tolist():
            if np.isfinite(totals[flat]):
                first, extra = divmod(flat, width)
                start, end = window.offsets[first][0], window.offsets[first + extra][1]
                text = context[start:end]
                if text.strip():  # SentencePiece and BPE tokens can hold a space, or be nothing else
                    yield (end - len(text.lstrip()), start + len(text.rstrip())), float(totals[flat])
