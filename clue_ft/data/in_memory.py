"""Examples from Python values. They go through the task's reader, so they are checked as a file's are."""

import json
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Any

from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import Example
from clue_ft.data.io.records import Document
from clue_ft.data.splits import read_split
from clue_ft.utils.errors import UserError


def read_values(task: TaskConfig, values: Iterable[Any]) -> list[Example]:
    lines = []
    for number, value in enumerate(values, 1):
        try:
            lines.append(json.dumps(_record(task, value, number), ensure_ascii=False, default=_plain))
        except TypeError as error:
            raise UserError(f"inputs, line {number}: {error}.") from None
    # Inside an array, a record that is a list itself cannot be taken for the list of all records.
    return (
        read_split(task, [Document("inputs", "[" + ",\n".join(lines) + "]")], labelled=False).examples if lines else []
    )


def _record(task: TaskConfig, value: Any, number: int) -> Any:
    """The short forms, as the task's files would hold them. Anything else is taken to be such a record."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if task.reader == "tagged" and not isinstance(value, Mapping):
        return {"text": value}
    if task.reader == "texts" and not isinstance(value, Mapping):
        names = [task.fields[part][0] for part in ("text", "pair") if part in task.fields]
        parts = list(value) if isinstance(value, list | tuple) else [value]
        if len(parts) != len(names):
            raise TypeError(f"{task.name} takes {'one text' if len(names) == 1 else 'a pair of texts'} for each input")
        return dict(zip(names, parts, strict=True))
    if task.reader == "squad" and isinstance(value, Mapping) and "question" in value and task.source.archive:
        return {"context": value.get("context"), "qas": [{"id": number, "question": value["question"]}]}
    if task.reader == "choices" and isinstance(value, Mapping) and task.source.archive:
        if missing := [name for name in ("passage", "question", "options") if name not in value]:
            raise TypeError(f"the field {missing[0]!r} is missing")
        return [[value["passage"]], [{"question": value["question"], "choice": value["options"]}]]
    return value


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    if isinstance(value, date | timedelta):  # in a column that the task does not read
        return str(value)
    raise TypeError(f"a {type(value).__name__} is neither text nor a record")
