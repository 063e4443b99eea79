"""Extractive question answering: the answer is a piece of the context."""

from collections import defaultdict
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from clue_ft.answers.base import AnswerType
from clue_ft.answers.metrics.span_overlap import SpanOverlap, exact_match, token_f1
from clue_ft.answers.scores import Scores
from clue_ft.data.examples import Answer, Example
from clue_ft.data.io.records import Node
from clue_ft.utils.errors import UserError


class TextAnswer(AnswerType):
    metrics: ClassVar = {"em": SpanOverlap(exact_match), "f1": SpanOverlap(token_f1)}
    keyed = True

    def ensemble(self, members: Sequence[Scores], weights: Sequence[float] | None = None) -> Scores:
        """Members propose different spans, which are matched by their character offsets, so tokenizers may differ."""
        ids, weights = members[0].ids, weights or [1] * len(members)
        votes: list[dict[tuple[int, int, str], float]] = [defaultdict(float) for _ in ids]
        for member, weight in zip(members, weights, strict=True):
            assert member.offsets is not None
            shares = np.exp(self.log_probabilities(member)) * weight / sum(weights)
            for tally, *columns in zip(
                votes, member.offsets.tolist(), member.candidates.tolist(), shares.tolist(), strict=True
            ):
                for (start, end), text, share in zip(*columns, strict=True):
                    if share:
                        tally[start, end, text] += share
        width = max(1, *map(len, votes))
        logits, offsets = np.full((len(ids), width), -np.inf), np.zeros((len(ids), width, 2), dtype=np.int32)
        texts = [[""] * width for _ in ids]
        for row, tally in enumerate(votes):
            for rank, span in enumerate(sorted(tally, key=tally.__getitem__, reverse=True)):
                logits[row, rank], offsets[row, rank], texts[row][rank] = np.log(tally[span]), span[:2], span[2]
        return Scores(ids, logits, np.array(texts), offsets=offsets)

    def from_submission(self, node: Node) -> Answer:
        if not isinstance(node.value, str):
            raise UserError("Write each answer as a string.")
        return node.value

    def display_gold(self, example: Example) -> str:
        return " / ".join(dict.fromkeys(example.gold))
