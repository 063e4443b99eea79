"""Multi-label classification: the answer is every label whose probability reaches a threshold."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from clue_ft.answers.base import AnswerType, Decoding
from clue_ft.answers.metrics.base import Metric
from clue_ft.answers.metrics.label_f1 import LabelF1
from clue_ft.answers.scores import Scores
from clue_ft.answers.single_label import LabelAnswer
from clue_ft.data.examples import Answer, Example
from clue_ft.data.io.records import Node
from clue_ft.utils.errors import UserError

USUAL_THRESHOLD = 0.5
_THRESHOLDS = sorted((step / 20 for step in range(1, 20)), key=lambda value: abs(value - USUAL_THRESHOLD))


class LabelsAnswer(AnswerType):
    metrics: ClassVar = {"micro_f1": LabelF1(macro=False), "macro_f1": LabelF1(macro=True)}
    empty = ()
    decoding_keys = ("threshold",)

    def log_probabilities(self, scores: Scores) -> np.ndarray:
        return -np.logaddexp(0, -scores.logits.astype(np.float64))

    def decode(self, scores: Scores) -> list[Answer]:
        return [tuple(sorted(scores.candidates[row].tolist())) for row in self._given(scores)]

    def confidences(self, scores: Scores) -> np.ndarray:
        """The probability of each text's least certain decision."""
        shares = np.exp(self.log_probabilities(scores))
        return np.where(self._given(scores), shares, 1 - shares).min(axis=1)

    def fit_decoding(self, scores: Scores, examples: Sequence[Example], metric: Metric) -> Decoding:
        """Of equally good thresholds, the nearest to the usual one. The head may have fixed one."""

        def score(threshold: float) -> float:
            return metric(self.decode(self.with_decoding(scores, {"threshold": threshold})), examples)

        return {"threshold": max(_THRESHOLDS, key=score) if scores.thresholds is None else scores.thresholds.item(0)}

    def with_decoding(self, scores: Scores, decoding: Decoding) -> Scores:
        return replace(scores, thresholds=np.full(len(scores.ids), decoding["threshold"])) if decoding else scores

    def ensemble(self, members: Sequence[Scores], weights: Sequence[float] | None = None) -> Scores:
        """The members' thresholds are averaged as their probabilities are."""
        shares = np.average([np.exp(self.log_probabilities(member)) for member in members], 0, weights)
        shares, thresholds = shares.clip(1e-15, 1 - 1e-15), np.average([*map(_thresholds, members)], 0, weights)
        return replace(members[0], logits=np.log(shares / (1 - shares)), thresholds=thresholds)

    def _given(self, scores: Scores) -> np.ndarray:
        return np.exp(self.log_probabilities(scores)) >= _thresholds(scores)[:, None]

    def decisions(self, answer: Any) -> set[tuple[str, Hashable]]:
        return {(label, None) for label in answer}

    def gold_probabilities(self, scores: Scores, examples: Sequence[Example]) -> np.ndarray:
        """That of each text's least likely gold decision."""
        shares = np.exp(self.log_probabilities(scores))
        is_gold = np.array([[label in example.gold for label in scores.candidates.tolist()] for example in examples])
        return np.where(is_gold, shares, 1 - shares).min(axis=1)

    def candidate_names(self, example: Example) -> Sequence[str]:
        return self.task.labels

    def to_submission(self, answer: Any) -> Any:
        return [json.loads(label) if self.task.typed_as == "json" else label for label in answer]

    def from_submission(self, node: Node) -> Answer:
        if not isinstance(node.value, list):
            raise UserError("Write each answer as a list of labels.")
        return tuple(sorted({str(LabelAnswer(self.task).from_submission(item)) for item in node.items()}))

    def to_cell(self, example: Example, answer: Any) -> Any:
        return (self.task.separator or ",").join(answer)

    def display(self, example: Example, answer: Any) -> str:
        return ", ".join(answer)


def _thresholds(scores: Scores) -> np.ndarray:
    return np.full(len(scores.ids), USUAL_THRESHOLD) if scores.thresholds is None else scores.thresholds
