"""Scoring the model on a labelled split."""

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
    def __init__(self, examples: Sequence[Example], predictor: Predictor, name: str = "dev") -> None:
        self._examples, self._predictor, self._name = examples, predictor, name
        self._features = predictor.head.encode(examples)

    def evaluate(self) -> Evaluation:
        scores = self._predictor(self._examples, self._name, self._features)
        answers = scores.answers()
        return Evaluation(scores, answers, measure(answers, self._examples))
