"""Classification: the answer is one of the task's labels."""

import json
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import numpy as np

from clue_ft.answers.base import AnswerType
from clue_ft.answers.metrics.accuracy import Accuracy
from clue_ft.answers.metrics.confusion import ConfusionMetric, macro_f1, mcc, weighted_f1
from clue_ft.answers.scores import Scores
from clue_ft.data.examples import Answer, Example
from clue_ft.data.io.records import Node
from clue_ft.utils.errors import UserError, some


class LabelAnswer(AnswerType):
    metrics: ClassVar = {"accuracy": Accuracy()}
    optional_metrics: ClassVar = {
        formula.__name__: ConfusionMetric(formula) for formula in (macro_f1, weighted_f1, mcc)
    }

    def class_of(self, answer: Any) -> Hashable:
        return answer

    def gold_probabilities(self, scores: Scores, examples: Sequence[Example]) -> np.ndarray:
        columns = {candidate: column for column, candidate in enumerate(scores.candidates.tolist())}
        golds = [columns[example.gold] for example in examples]
        return np.exp(self.log_probabilities(scores)[np.arange(len(golds)), golds])

    def candidate_names(self, example: Example) -> Sequence[str]:
        return self.task.labels

    def to_submission(self, answer: Any) -> Any:
        return json.loads(str(answer)) if self.task.typed_as == "json" else answer

    def from_submission(self, node: Node) -> Answer:
        value, known = node.value, self.task.labels
        label = json.dumps(value) if self.task.typed_as == "json" and isinstance(value, bool | int | float) else value
        if label in known:
            return label
        labels = some(map(json.dumps, known), 15)
        if isinstance(value, bool):
            raise UserError(f"Booleans score 0: write the labels as strings ({labels}).")
        if str(value) in known:
            raise UserError(f"Write the labels as strings, in quotes ({labels}).")
        if str(value) in map(str, range(len(known))):
            raise UserError(f"That looks like a class index, which scores 0: write the label itself ({labels}).")
        raise UserError(f"The labels are {labels}.")
