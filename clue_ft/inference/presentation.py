"""Predictions for a user's own file: answers as that user types them, with their probabilities."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from clue_ft.answers.base import AnswerType
from clue_ft.answers.scores import Scores
from clue_ft.data.examples import Example
from clue_ft.data.io.records import Node
from clue_ft.data.readers.squad import is_nested


def as_dicts(
    answer_type: AnswerType, examples: Sequence[Example], scores: Scores, top_k: int | None
) -> Iterator[dict[str, Any]]:
    for example, answer, confidence, each in _predictions(answer_type, examples, scores, top_k):
        row = {"id": example.id, "label": answer_type.to_json(example, answer)}
        row |= {} if confidence is None else {"probability": confidence}
        yield row | ({"probabilities": each} if each else {})


def as_table(
    answer_type: AnswerType, examples: Sequence[Example], scores: Scores, records: Sequence[Node], top_k: int | None
) -> tuple[list[str], list[list[Any]]]:
    """The input's own columns if it has a record for each example, and then the new ones."""
    inputs = [record.value for record in records if isinstance(record.value, dict)]
    if len(inputs) != len(examples) or is_nested(records[0]):
        inputs = [{"id": example.id, "text": "\n".join(example.texts)} for example in examples]
    elif records[0].index is not None:
        inputs = [{"index": record.index} | row for record, row in zip(records, inputs, strict=True)]
    added = [
        {"prediction": answer_type.to_cell(example, answer)}
        | ({} if confidence is None else {"probability": confidence})
        | _as_cells(each, ranked=top_k is not None)
        for example, answer, confidence, each in _predictions(answer_type, examples, scores, top_k)
    ]
    old, new = (list(dict.fromkeys(name for row in rows for name in row)) for rows in (inputs, added))
    suffix = ""
    while any(name + suffix in old for name in new):  # the input may be an earlier output
        suffix += "_new"
    rows = [[*map(first.get, old), *map(second.get, new)] for first, second in zip(inputs, added, strict=True)]
    return [*old, *(name + suffix for name in new)], rows


def _predictions(
    answer_type: AnswerType, examples: Sequence[Example], scores: Scores, top_k: int | None
) -> Iterator[tuple[Example, Any, float | None, dict[str, float]]]:
    """Each example, its answer, that answer's probability, and that of every label or option, or of the best few."""
    shares = np.exp(answer_type.log_probabilities(scores)).round(6)
    confidences = [None if np.isnan(share) else share for share in answer_type.confidences(scores).round(6).tolist()]
    for row, (example, answer) in enumerate(zip(examples, answer_type.decode(scores), strict=True)):
        names = answer_type.candidate_names(example)
        own = shares[row, : len(names)] if names else np.zeros(0)
        shown = range(len(names)) if top_k is None else np.argsort(-own, kind="stable")[:top_k].tolist()
        yield example, answer, confidences[row], {names[column]: own.item(column) for column in shown}


def _as_cells(shares: dict[str, float], ranked: bool) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for rank, (name, share) in enumerate(shares.items(), 1):
        cells |= {f"top{rank}": name, f"p(top{rank})": share} if ranked else {f"p({name})": share}
    return cells
