"""Predictions for a user's own file: answers as that user types them, with their probabilities."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from clue_ft.config import TaskConfig
from clue_ft.data.examples import Answer, BlankExample, ChoiceExample, Example, TextExample, show_mentions, texts
from clue_ft.data.readers import is_nested, option_names
from clue_ft.data.records import Node
from clue_ft.leaderboard.formats import as_json
from clue_ft.scoring.scores import Scores


def as_typed(task: TaskConfig, example: Example, answer: Answer) -> Any:
    """A label in the type that the training file had, and an option by the name that it had there."""
    if isinstance(example, ChoiceExample) and isinstance(answer, int) and task.typed_as:
        name = option_names(example.options, task.typed_as)[answer]
        return int(name) if task.typed_as == "number" else name
    return answer if isinstance(answer, tuple) else as_json(task, answer)


def as_lines(task: TaskConfig, examples: Sequence[Example], scores: Scores) -> str:
    lines = []
    for example, answer, confidence, each in _predictions(task, examples, scores):
        row = {"id": example.id, "label": as_json(task, answer) if isinstance(answer, tuple) else answer}
        row |= {} if confidence is None else {"probability": confidence}
        lines.append(json.dumps(row | ({"probabilities": each} if each else {}), ensure_ascii=False) + "\n")
    return "".join(lines)


def as_table(
    task: TaskConfig, examples: Sequence[Example], scores: Scores, records: Sequence[Node]
) -> tuple[list[str], list[list[Any]]]:
    """The input's own columns if it has a record for each example, and then the new ones."""
    given = [record.value for record in records if isinstance(record.value, dict)]
    if len(given) != len(examples) or is_nested(records[0]):
        given = [{"id": example.id, "text": "\n".join(texts(example))} for example in examples]
    added = [
        {"prediction": show_mentions(answer) if isinstance(answer, tuple) else answer}
        | ({} if confidence is None else {"probability": confidence})
        | {f"p({name})": share for name, share in each.items()}
        for _, answer, confidence, each in _predictions(task, examples, scores)
    ]
    own, new = (list(dict.fromkeys(name for row in rows for name in row)) for rows in (given, added))
    suffix = ""
    while any(name + suffix in own for name in new):  # the input may be an earlier output
        suffix += "_new"
    rows = [[*map(first.get, own), *map(second.get, new)] for first, second in zip(given, added, strict=True)]
    return [*own, *(name + suffix for name in new)], rows


def _predictions(
    task: TaskConfig, examples: Sequence[Example], scores: Scores
) -> Iterator[tuple[Example, Any, float | None, dict[str, float]]]:
    """Each example, its answer, that answer's probability, and the probability of every label or option."""
    shares = np.exp(scores.log_probabilities()).round(6) if task.answer in ("label", "option", "blank") else None
    confidences = [None if np.isnan(share) else share for share in scores.confidences().round(6).tolist()]
    for row, (example, answer) in enumerate(zip(examples, scores.answers(), strict=True)):
        names = task.labels if isinstance(example, TextExample) else []
        if isinstance(example, ChoiceExample | BlankExample):
            # Options' texts differ from row to row, and may repeat in one.
            names = option_names(example.options, "letter" if task.typed_as == "text" else task.typed_as)
        each = {} if shares is None else dict(zip(names, shares[row].tolist(), strict=False))
        yield example, as_typed(task, example, answer), confidences[row], each
