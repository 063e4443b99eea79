"""Sequence tagging: the answer is a tuple of mentions, decoded from a BIO tag for each character."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from clue_ft.answers.base import AnswerType
from clue_ft.answers.metrics.mention_f1 import MentionMetric
from clue_ft.answers.scores import Scores
from clue_ft.answers.tags import tagged_indices, to_mentions, viterbi
from clue_ft.data.examples import WORD, Answer, Example
from clue_ft.data.io.records import Node
from clue_ft.data.readers.tagged import nested_mentions
from clue_ft.utils.errors import UserError, unknown


class MentionsAnswer(AnswerType):
    metrics: ClassVar = {name: MentionMetric(name) for name in ("f1", "precision", "recall", "macro_f1")}
    empty = ()

    def decode(self, scores: Scores) -> list[Answer]:
        names = scores.candidates.tolist()
        return [to_mentions(text, indices, viterbi(logs), names) for text, indices, logs in self._texts(scores)]

    def confidences(self, scores: Scores) -> np.ndarray:
        """The probability of each text's least certain tag."""
        chosen = (logs[np.arange(len(logs)), viterbi(logs)] for _, _, logs in self._texts(scores))
        return np.exp([logs.min(initial=0) for logs in chosen])

    def _texts(self, scores: Scores) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each text, the indices of its tagged characters, and their log-probabilities."""
        assert scores.lengths is not None and scores.characters is not None
        ends = np.cumsum(scores.lengths)[:-1]
        for codes, logs in zip(
            np.split(scores.characters, ends), np.split(self.log_probabilities(scores), ends), strict=True
        ):
            text = "".join(map(chr, codes.tolist()))
            indices = tagged_indices(text)
            yield text, indices, logs[indices]

    def to_submission(self, answer: Any) -> Any:
        """CLUENER's layout, in which the end is inclusive."""
        nested: dict[str, dict[str, list[list[int]]]] = {}
        for start, end, label, text in answer:
            nested.setdefault(label, {}).setdefault(text, []).append([start, end - 1])
        return nested

    def from_submission(self, node: Node) -> Answer:
        if isinstance(node.value, dict) and (wrong := node.value.keys() - set(self.task.labels)):
            raise UserError(f"{unknown('label', min(wrong), self.task.labels)} A wrong one scores 0.")
        with suppress(UserError):
            mentions = sorted({mention for mention, _ in nested_mentions(node)})
            all_placed = len({(m.label, m.text) for m in mentions}) == sum(map(len, node.value.values()))
            if all_placed and all(m.start >= 0 and m.end - m.start == len(m.text) for m in mentions):
                return tuple(mentions)
        raise UserError('Write {"label": {"text": [[start, end]]}}, in which the end is that of the last character.')

    def to_user(self, example: Example, answer: Any) -> Any:
        return answer

    def to_json(self, example: Example, answer: Any) -> Any:
        return self.to_submission(answer)

    def to_cell(self, example: Example, answer: Any) -> Any:
        return self.display(example, answer)

    def display(self, example: Example, answer: Any) -> str:
        """北京/address 李明/name, or the words alone where they have no other label."""
        return " ".join(m.text if m.label == WORD else f"{m.text}/{m.label}" for m in answer)
