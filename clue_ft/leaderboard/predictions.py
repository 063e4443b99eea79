"""Reading anybody's prediction file, and finding what the leaderboard would score as wrong without a word."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from clue_ft.answers.registry import answer_type_of
from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import Answer
from clue_ft.data.io.records import Document, Node
from clue_ft.utils.errors import UserError, some


@dataclass
class Predictions:
    ids: list[Any] = field(default_factory=list)  # None where a row has none
    answers: list[Answer | None] = field(default_factory=list)  # None where the answer is not valid
    problems: list[str] = field(default_factory=list)  # each with its cure
    layout_problems: list[str] = field(default_factory=list)  # we can read past these, and the leaderboard may not


def read_predictions(document: Document, task: TaskConfig) -> Predictions:
    """Raises UserError only if the file cannot be read at all."""
    predictions, values = Predictions(), document.values()
    answer_type = answer_type_of(task)
    nodes = (
        _keyed_answers(values, predictions)
        if answer_type.keyed
        else _row_answers(document, values, task.answer_key, predictions)
    )
    faults: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        predictions.answers.append(None)
        if node is not None:
            try:
                predictions.answers[-1] = answer_type.from_submission(node)
            except UserError as cure:
                faults[str(cure)].append(node)
    for advice, wrong in faults.items():
        others = f", and {len(wrong) - 1:,} more like it" if len(wrong) > 1 else ""
        predictions.problems.append(str(wrong[0].error(f"the answer is {wrong[0].shown()}{others}. {advice}")))
    return predictions


def _keyed_answers(values: list[Node], predictions: Predictions) -> list[Node | None]:
    root = values[0]
    if len(values) > 1 or not isinstance(root.value, dict):
        raise root.error("this task takes one JSON object from ids to answers, not lines or a list.")
    keys = Counter(
        key for key, _ in json.JSONDecoder(object_pairs_hook=list).raw_decode(root.document.text, root.start)[0]
    )
    if repeated := [key for key, count in keys.items() if count > 1]:
        predictions.problems.append(f"{root.document.name} repeats the keys {some(repeated)}. Give each once.")
    predictions.ids = list(root.value)
    return list(root.fields().values())


def _row_answers(document: Document, values: list[Node], key: str, predictions: Predictions) -> list[Node | None]:
    rows = values[0].items() if len(values) == 1 and isinstance(values[0].value, list) else values
    if not any(isinstance(row.value, dict) and key in row.value for row in rows):
        example = f'{{"id": 0, "{key}": ...}}'
        raise values[0].error(f'no row has a "{key}". This task takes one JSON object a line, such as {example}.')
    if rows is not values or len(document.text.removesuffix("\n").split("\n")) != len(rows):
        shape = "is a JSON array" if rows is not values else "has blank lines, or rows that are not one a line"
        predictions.layout_problems.append(f"{document.name} {shape}. Write exactly one JSON object a line.")
    labels = [row.get(key) if isinstance(row.value, dict) else None for row in rows]
    if bare := [row for row, label in zip(rows, labels, strict=True) if label is None]:
        error: UserError = bare[0].error(f'the row has no "{key}" ({len(bare):,} rows in all). Give every row one.')
        predictions.problems.append(str(error))
    predictions.ids = [row.value.get("id") if isinstance(row.value, dict) else None for row in rows]
    return labels
