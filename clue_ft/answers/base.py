"""What an answer type is. The defaults are those of a choice among candidates, by softmax and argmax."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from clue_ft.answers.metrics.base import Metric
from clue_ft.answers.scores import Scores
from clue_ft.config.schema import TaskConfig, TestSet
from clue_ft.data.examples import Answer, Example
from clue_ft.data.io.records import Node
from clue_ft.utils.files import digest
from clue_ft.utils.values import show_value

Decoding = dict[str, float]  # settings that are chosen on dev and saved with the run, such as a threshold


class AnswerType(ABC):
    """All that depends on what a task's answers are, from the scores on. Each is bound to its task."""

    metrics: ClassVar[dict[str, Metric]]  # reported for every run; the first is the default
    optional_metrics: ClassVar[dict[str, Metric]] = {}  # reported when `task.metric` names them
    keyed: ClassVar[bool] = False  # a submission is one JSON object from ids to answers, and not a line for each row
    continuous: ClassVar[bool] = False  # answers are numbers, which have no candidates and no confidence
    depends_on_example: ClassVar[bool] = False  # only the test set itself can tell whether an answer is valid
    empty: ClassVar[Any] = None  # the answer that marks nothing
    decoding_keys: ClassVar[tuple[str, ...]] = ()  # what `fit_decoding` chooses, unless a key of the head does

    def __init__(self, task: TaskConfig) -> None:
        self.task = task

    # From scores to answers

    def log_probabilities(self, scores: Scores) -> np.ndarray:
        return scores.log_softmax()

    def decode(self, scores: Scores) -> list[Answer]:
        return self._chosen(scores, np.broadcast_to(scores.candidates, scores.logits.shape)).tolist()

    def confidences(self, scores: Scores) -> np.ndarray:
        """The probability of each decoded answer."""
        return np.exp(self._chosen(scores, self.log_probabilities(scores)))

    def fit_decoding(self, scores: Scores, examples: Sequence[Example], metric: Metric) -> Decoding:
        return {}

    def with_decoding(self, scores: Scores, decoding: Decoding) -> Scores:
        return scores

    def ensemble(self, members: Sequence[Scores], weights: Sequence[float] | None = None) -> Scores:
        """Average the members' probabilities, equally by default. The result's logits are their logarithms."""
        weights = weights or [1] * len(members)
        terms = [self.log_probabilities(member) + np.log(w) for member, w in zip(members, weights, strict=True)]
        return replace(members[0], logits=np.logaddexp.reduce(terms) - np.log(sum(weights)))

    def _columns(self, scores: Scores) -> np.ndarray:
        return scores.logits.argmax(axis=1)

    def _chosen(self, scores: Scores, values: np.ndarray) -> np.ndarray:
        return values[np.arange(len(values)), self._columns(scores)]

    # Metrics

    def metric(self, name: str) -> Metric | None:
        """The built-in metric of this name."""
        return (self.metrics | self.optional_metrics).get(name)

    def reported_metrics(self) -> dict[str, Metric]:
        """The built-in metrics that a run of the task reports."""
        return self.metrics | {
            name: metric for name, metric in self.optional_metrics.items() if name == self.task.metric
        }

    def class_of(self, answer: Any) -> Hashable | None:
        """The class that an answer counts for in the majority baseline and the confusion matrix, if it has one."""
        return None

    def decisions(self, answer: Any) -> set[tuple[str, Hashable]] | None:
        """What precision and recall count in an answer: each class that it gives, and where. None without classes."""
        return None if (name := self.class_of(answer)) is None else {(str(name), None)}

    def gold_probabilities(self, scores: Scores, examples: Sequence[Example]) -> np.ndarray | None:
        """The probability of each gold answer, where the scores hold it."""
        return None

    # Submission files

    def to_submission(self, answer: Any) -> Any:
        return answer

    @abstractmethod
    def from_submission(self, node: Node) -> Answer:
        """Raises a UserError that says how a valid answer is written."""

    def is_possible(self, example: Example, answer: Any) -> bool:
        return True

    def key_problems(self, keys: Sequence[Any], test: TestSet) -> Iterator[str]:
        """What is wrong with a keyed file's keys, from the facts in the task's YAML."""
        if digest(sorted(keys)) != test.ids:
            yield (
                f"has missing or unknown keys: its {len(keys):,} are not the test set's {test.rows:,}. "
                "Use the ids of the test file; with --data-dir they are listed."
            )

    def fits(self, ids: Sequence[Any], test: TestSet) -> bool:
        """Whether a file with these ids may be meant for this version of the test set."""
        return test.rows == len(ids)

    # For people

    def to_user(self, example: Example, answer: Any) -> Any:
        """The answer as `Run.predict` gives it: typed as the training file typed it."""
        return self.to_submission(answer)

    def to_json(self, example: Example, answer: Any) -> Any:
        """The same, for a line of JSON."""
        return self.to_user(example, answer)

    def to_cell(self, example: Example, answer: Any) -> Any:
        """The same, for a cell of a table."""
        return self.to_user(example, answer)

    def candidate_names(self, example: Example) -> Sequence[str]:
        """Names for the columns of the scores, where their probabilities are worth showing."""
        return ()

    def display(self, example: Example, answer: Any) -> str:
        return show_value(answer)

    def display_gold(self, example: Example) -> str:
        return self.display(example, example.gold)


def compute_metrics(
    metrics: dict[str, Metric], answers: Sequence[Any], examples: Sequence[Example]
) -> dict[str, float]:
    return {name: metric(answers, examples) for name, metric in metrics.items()}
