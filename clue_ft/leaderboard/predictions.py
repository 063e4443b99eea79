"""Reading anybody's prediction file, and finding what the leaderboard would score as wrong without a word."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from clue_ft.config import TaskConfig
from clue_ft.data.examples import Answer, Mentions
from clue_ft.data.records import Document, Node
from clue_ft.data.tagged import nested_mentions
from clue_ft.errors import UserError, some, unknown
from clue_ft.leaderboard.formats import is_keyed


@dataclass
class Predictions:
    ids: list[Any] = field(default_factory=list)  # None where a row has none
    answers: list[Answer | None] = field(default_factory=list)  # None where the answer is not valid
    problems: list[str] = field(default_factory=list)  # each with its cure
    layout_problems: list[str] = field(default_factory=list)  # we can read past these, and the leaderboard may not


def read_predictions(document: Document, task: TaskConfig) -> Predictions:
    """Raises UserError only if the file cannot be read at all."""
    predictions, values = Predictions(), document.values()
    nodes = (
        _keyed_answers(values, predictions)
        if is_keyed(task)
        else _row_answers(document, values, task.answer_key, predictions)
    )
    faults: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        answer = None if node is None else _valid_answer(node, task)
        predictions.answers.append(answer)
        if node is not None and answer is None:
            faults[_fault(node.value, task)].append(node)
    for cure, wrong in faults.items():
        others = f", and {len(wrong) - 1:,} more like it" if len(wrong) > 1 else ""
        predictions.problems.append(str(wrong[0].error(f"the answer is {wrong[0].shown()}{others}. {cure}")))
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
        raise values[0].error(f'this task takes one JSON object a line, such as {{"id": 0, "{key}": ...}}.')
    if rows is not values or len(document.text.removesuffix("\n").split("\n")) != len(rows):
        shape = "is a JSON array" if rows is not values else "has blank lines, or rows that are not one a line"
        predictions.layout_problems.append(f"{document.name} {shape}. Write exactly one JSON object a line.")
    labels = [row.get(key) if isinstance(row.value, dict) else None for row in rows]
    if bare := [row for row, label in zip(rows, labels, strict=True) if label is None]:
        error: UserError = bare[0].error(f'the row has no "{key}" ({len(bare):,} rows in all). Give every row one.')
        predictions.problems.append(str(error))
    predictions.ids = [row.value.get("id") if isinstance(row.value, dict) else None for row in rows]
    return labels


def _valid_answer(node: Node, task: TaskConfig) -> Answer | None:
    value = node.value
    if task.answer == "mentions":
        return _valid_mentions(node, task)
    if task.answer == "number":
        return float(value) if type(value) in (int, float) and abs(value) < 1e300 else None
    if task.typed_as == "json":
        value = json.dumps(value) if isinstance(value, bool | int | float) else value
    if task.answer == "text":
        return value if isinstance(value, str) else None
    if task.answer == "label":
        return value if value in task.labels else None
    if task.answer == "option" and isinstance(value, str) and len(value) < 4 and value.isdecimal():
        return int(value)  # bert4keras, which is on the board, writes C3's indices as strings
    return value if type(value) is int and 0 <= value < (10 if task.answer == "blank" else 1000) else None


def _valid_mentions(node: Node, task: TaskConfig) -> Mentions | None:
    try:
        mentions = sorted({mention for mention, _ in nested_mentions(node)})
    except UserError:
        return None
    placed = {(mention.label, mention.text) for mention in mentions}
    is_whole = len(placed) == sum(map(len, node.value.values())) and node.value.keys() <= set(task.labels)
    return (
        tuple(mentions) if is_whole and all(m.start >= 0 and m.end - m.start == len(m.text) for m in mentions) else None
    )


def _fault(value: Any, task: TaskConfig) -> str:
    if task.answer == "number":
        return "Write each answer as a number."
    if task.answer == "mentions":
        if isinstance(value, dict) and (wrong := value.keys() - set(task.labels)):
            return f"{unknown('label', min(wrong), task.labels)} A wrong one scores 0."
        return 'Write {"label": {"text": [[start, end]]}}, in which the end is that of the last character.'
    if task.answer == "text":
        return "Write each answer as a string."
    if task.answer != "label":
        return f"Write the chosen option's index as a number, from 0{' to 9' if task.answer == 'blank' else ''}."
    labels = some(map(json.dumps, task.labels), 15)
    if isinstance(value, bool):
        return f"Booleans score 0: write the labels as strings ({labels})."
    if str(value) in task.labels:
        return f"Write the labels as strings, in quotes ({labels})."
    if str(value) in map(str, range(len(task.labels))):
        return f"That looks like a class index, which scores 0: write the label itself ({labels})."
    return f"The labels are {labels}."
