"""Regression: the answer is a number, which the scores hold as their one logit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from clue_ft.answers.base import AnswerType
from clue_ft.answers.metrics.correlation import Correlation
from clue_ft.answers.scores import Scores
from clue_ft.data.examples import Answer
from clue_ft.data.io.records import Node
from clue_ft.utils.errors import UserError


class NumberAnswer(AnswerType):
    metrics: ClassVar = {"pearson": Correlation("pearsonr"), "spearman": Correlation("spearmanr")}
    continuous = True

    def decode(self, scores: Scores) -> list[Answer]:
        return scores.logits[:, 0].tolist()

    def confidences(self, scores: Scores) -> np.ndarray:
        return np.full(len(scores.ids), np.nan)

    def ensemble(self, members: Sequence[Scores], weights: Sequence[float] | None = None) -> Scores:
        return replace(members[0], logits=np.average([member.logits for member in members], 0, weights))

    def from_submission(self, node: Node) -> Answer:
        if type(node.value) not in (int, float) or not abs(node.value) < 1e300:
            raise UserError("Write each answer as a number.")
        return float(node.value)
