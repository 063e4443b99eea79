"""Multiple choice: the answer is the index of one of the example's options."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clue_ft.answers.scores import Scores
from clue_ft.answers.single_label import LabelAnswer
from clue_ft.data.examples import Answer
from clue_ft.data.io.records import Node
from clue_ft.data.readers.clue import option_names
from clue_ft.utils.errors import UserError
from clue_ft.utils.values import group_by


class OptionAnswer(LabelAnswer):
    """As classes, options count by their position."""

    depends_on_example = True

    def ensemble(self, members: Sequence[Scores], weights: Sequence[float] | None = None) -> Scores:
        """Blanks are still decoded jointly, if any member's were."""
        groups = next((member.groups for member in members if member.groups is not None), None)
        return replace(super().ensemble(members, weights), groups=groups)

    def _columns(self, scores: Scores) -> np.ndarray:
        return super()._columns(scores) if scores.groups is None else _assign(scores.logits, scores.groups)

    def from_submission(self, node: Node) -> Answer:
        value = node.value
        if isinstance(value, str) and len(value) < 4 and value.isdecimal():
            return int(value)  # bert4keras, which is on the board, writes C3's indices as strings
        if type(value) is int and 0 <= value < 1000:
            return value
        raise UserError("Write the chosen option's index as a number, from 0.")

    def is_possible(self, example: Any, answer: Any) -> bool:
        return answer < len(example.options)

    def to_user(self, example: Any, answer: Any) -> Any:
        """By the name that the option had in the training file: a letter, a number or its text."""
        if not self.task.typed_as:
            return answer
        name = option_names(example.options, self.task.typed_as)[answer]
        return int(name) if self.task.typed_as == "number" else name

    def candidate_names(self, example: Any) -> Sequence[str]:
        return self._position_names(len(example.options))

    def decisions(self, answer: Any) -> set[tuple[str, Hashable]]:
        return {(self._position_names(answer + 1)[answer], None)}

    def _position_names(self, count: int) -> list[str]:
        # The options' texts differ from row to row, and may repeat in one.
        return option_names([""] * count, "letter" if self.task.typed_as == "text" else self.task.typed_as)

    def display(self, example: Any, answer: Any) -> str:
        return example.options[answer]


def _assign(logits: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Optimal assignment within each group. Examples that outnumber the columns keep their own best."""
    from scipy.optimize import linear_sum_assignment

    columns = logits.argmax(axis=1)
    for rows in map(np.array, group_by(range(len(groups)), groups.tolist().__getitem__).values()):
        options = np.isfinite(logits[rows[0]]).sum()
        chosen_rows, chosen_columns = linear_sum_assignment(logits[rows, :options], maximize=True)
        columns[rows[chosen_rows]] = chosen_columns
    return columns
