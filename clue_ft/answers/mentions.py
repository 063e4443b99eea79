"""Sequence tagging: the answer is a tuple of mentions.

Scores have one of two forms: BIO logits for each character, or candidate mentions with a logit each, which may overlap.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from clue_ft.answers.base import AnswerType
from clue_ft.answers.candidates import average, sigmoid, to_logit
from clue_ft.answers.metrics.mention_f1 import MentionMetric
from clue_ft.answers.scores import Candidates, Scores
from clue_ft.answers.tags import tagged_indices, to_mentions, viterbi
from clue_ft.data.examples import WORD, Answer, Example
from clue_ft.data.io.records import Node
from clue_ft.data.readers.tagged import nested_mentions
from clue_ft.utils.errors import UserError, unknown


class MentionsAnswer(AnswerType):
    metrics: ClassVar = {name: MentionMetric(name) for name in ("f1", "precision", "recall", "macro_f1")}
    empty = ()

    def decode(self, scores: Scores) -> list[Answer]:
        if scores.lists_mentions:
            self._check_labels(scores)
            return [tuple(mention for mention, logit in own.items() if logit > 0) for own in scores.mention_logits()]
        names = scores.candidates.tolist()
        return [to_mentions(text, indices, path, names) for text, indices, path, _ in self._best_paths(scores)]

    def confidences(self, scores: Scores) -> np.ndarray:
        """The probability of each text's least certain decision: on a tag, or on taking or leaving a candidate."""
        if scores.lists_mentions:
            return sigmoid(min(map(abs, own.values()), default=np.inf) for own in scores.mention_logits())
        return np.exp([logs.min(initial=0) for *_, logs in self._best_paths(scores)])

    def ensemble(self, members: Sequence[Scores], weights: Sequence[float] | None = None) -> Scores:
        """Among members that list candidates, the BIO members are averaged first, and then vote as one."""
        if not any(member.lists_mentions for member in members):
            return super().ensemble(members, weights)
        weighted = list(zip(members, weights or [1] * len(members), strict=True))
        voters = [(member.mention_logits(), weight) for member, weight in weighted if member.lists_mentions]
        if taggers := [(member, weight) for member, weight in weighted if not member.lists_mentions]:
            tags, tag_weights = zip(*taggers, strict=True)
            voters.append((self._as_candidates(super().ensemble(tags, tag_weights)), sum(tag_weights)))
        votes, totals = zip(*voters, strict=True)
        shares = [total / sum(totals) for total in totals]
        means = [average(of_text, shares) for of_text in zip(*votes, strict=True)]
        return Scores.from_candidates(members[0].ids, members[0].texts(), means)

    def _best_paths(self, scores: Scores) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
        """Each text, the indices of its tagged characters, their decoded tags, and those tags' log-probabilities."""
        all_logs = self.log_probabilities(scores)
        start = 0
        for text in scores.texts():
            indices = tagged_indices(text)
            logs = all_logs[start + indices]
            path = viterbi(logs)
            yield text, indices, path, logs[np.arange(len(path)), path]
            start += len(text)

    def _as_candidates(self, scores: Scores) -> list[Candidates]:
        """The mentions that BIO scores decode to, each with the probability of its least certain tag."""
        names = scores.candidates.tolist()
        candidates = []
        for text, indices, path, logs in self._best_paths(scores):
            mentions = to_mentions(text, indices, path, names)
            least = [logs[(m.start <= indices) & (indices < m.end)].min() for m in mentions]
            candidates.append(dict(zip(mentions, to_logit(np.exp(least)), strict=True)))
        return candidates

    def _check_labels(self, scores: Scores) -> None:
        assert scores.mention_labels is not None
        if wrong := set(scores.mention_labels.tolist()) - set(self.task.labels):
            raise UserError(f"head.scores: {unknown('label', min(wrong), self.task.labels)}")

    def decisions(self, answer: Any) -> set[tuple[str, Hashable]]:
        return {(mention.label, (mention.start, mention.end)) for mention in answer}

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
