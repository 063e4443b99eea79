"""Predictions for a user's own file: answers as that user types them, with their probabilities."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from clue_ft.answers.base import AnswerType
from clue_ft.answers.scores import Scores
from clue_ft.data.examples import Example
from clue_ft.data.io.records import Node
from clue_ft.data.readers.clue import is_nested


def as_lines(answer_type: AnswerType, examples: Sequence[Example], scores: Scores) -> str:
    lines = []
    for example, answer, confidence, each in _predictions(answer_type, examples, scores):
        row = {"id": example.id, "label": answer_type.to_json(example, answer)}
        row |= {} if confidence is None else {"probability": confidence}
        lines.append(json.dumps(row | ({"probabilities": each} if each else {}), ensure_ascii=False) + "\n")
    return "".join(lines)


def as_table(
    answer_type: AnswerType, examples: Sequence[Example], scores: Scores, records: Sequence[Node]
) -> tuple[list[str], list[list[Any]]]:
    """The input's own columns if it has a record for each example, and then the new ones."""
    inputs = [record.value for record in records if isinstance(record.value, dict)]
    if len(inputs) != len(examples) or is_nested(records[0]):
        inputs = [{"id": example.id, "text": "\n".join(example.texts)} for example in examples]
    added = [
        {"prediction": answer_type.to_cell(example, answer)}
        | ({} if confidence is None else {"probability": confidence})
        | {f"p({name})": share for name, share in each.items()}
        for example, answer, confidence, each in _predictions(answer_type, examples, scores)
    ]
    old, new = (list(dict.fromkeys(name for row in rows for name in row)) for rows in (inputs, added))
    suffix = ""
    while any(name + suffix in old for name in new):  # the input may be an earlier output
        suffix += "_new"
    rows = [[*map(first.get, old), *map(second.get, new)] for first, second in zip(inputs, added, strict=True)]
    return [*old, *(name + suffix for name in new)], rows


def _predictions(
    answer_type: AnswerType, examples: Sequence[Example], scores: Scores
) -> Iterator[tuple[Example, Any, float | None, dict[str, float]]]:
    """Each example, its answer, that answer's probability, and the probability of every label or option."""
    shares = np.exp(answer_type.log_probabilities(scores)).round(6)
    confidences = [None if np.isnan(share) else share for share in answer_type.confidences(scores).round(6).tolist()]
    for row, (example, answer) in enumerate(zip(examples, answer_type.decode(scores), strict=True)):
        names = answer_type.candidate_names(example)
        yield example, answer, confidences[row], dict(zip(names, shares[row].tolist(), strict=False)) if names else {}
