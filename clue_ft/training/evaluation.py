"""Scoring the model on dev."""

from collections.abc import Sequence
from typing import NamedTuple

from clue_ft.data.examples import Answer, Example
from clue_ft.scoring.metrics import measure
from clue_ft.scoring.scores import Scores
from clue_ft.training.predictor import Predictor


class Evaluation(NamedTuple):
    scores: Scores
    answers: list[Answer]
    metrics: dict[str, float]


class DevSet:
    def __init__(self, examples: Sequence[Example], predictor: Predictor, metric: str) -> None:
        self._examples, self._predictor, self._metric = examples, predictor, metric
        self._features = predictor.head.encode(examples)

    def evaluate(self) -> Evaluation:
        scores = self._predictor(self._examples, "dev", self._features)
        answers = scores.answers()
        return Evaluation(scores, answers, measure(self._metric, answers, self._examples))
