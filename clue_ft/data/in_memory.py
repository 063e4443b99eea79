"""Examples from Python values. They go through the task's reader, so they are checked as a file's are."""

import json
from collections.abc import Callable, Iterable, Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import Example
from clue_ft.data.io.records import SURROGATE, Document
from clue_ft.data.readers.checks import Found, checked, well_formed
from clue_ft.data.splits import read_split
from clue_ft.utils.errors import UserError, some, unexpected
from clue_ft.utils.files import digest, write_text


def read_values(task: TaskConfig, values: Any) -> list[Example]:
    """Plain values need no reader of the user's, which reads files."""
    rows = list(_rows(values))
    if rows and isinstance(rows[0], Example):
        return checked(task, [well_formed(Found(row, "inputs", at)) for at, row in enumerate(rows, 1)], labelled=False)
    text = _as_json("inputs", rows, lambda value, number: _record(task, value, number))
    return (
        read_split(task.without_plugin(), [Document("inputs", text)], labelled=False).examples if text != "[]" else []
    )


def save_values(name: str, values: Any, folder: Path) -> Path:
    """As a file that is named by its content, from which any process can read them, and a report find dev again."""

    def record(value: Any, _: int) -> Any:
        if isinstance(value, list | tuple) and not isinstance(next(iter(value), None), list):  # as C3's records are
            return {str(at): cell for at, cell in enumerate(value, 1)}
        return {"text": value} if isinstance(value, str) else value

    if isinstance(values, Mapping) or not isinstance(values, Iterable):
        raise unexpected(name, "a DataFrame, a datasets.Dataset or a list of records", values)
    if (text := _as_json(name, values, record)) == "[]":
        raise UserError(f"{name} is empty.")
    text = SURROGATE.sub(lambda match: ascii(match[0])[1:-1], text)
    if not (file := folder / f"{name}-{digest(text)}.json").is_file():
        write_text(file, text)
    return file


def _as_json(name: str, values: Any, record: Callable[[Any, int], Any]) -> str:
    """A record a line. Inside an array, one that is a list itself cannot be taken for the list of all records."""
    lines = []
    for number, value in enumerate(_rows(values), 1):
        try:
            lines.append(json.dumps(record(value, number), ensure_ascii=False, default=_plain))
        except TypeError as error:
            raise UserError(f"{name}, line {number}: {error}.") from None
    return "[" + ",\n".join(lines) + "]"


def _rows(values: Any) -> Iterable[Any]:
    if hasattr(values, "notna") and not hasattr(values, "columns"):  # a Series
        return values.astype(object).where(values.notna(), None).tolist()
    if hasattr(values, "columns") and hasattr(values, "notna"):  # a DataFrame iterates over its columns' names
        names = [str(name + 1 if isinstance(name, int) else name) for name in values.columns]
        if len(set(names)) < len(names):
            raise UserError(f"The DataFrame has two columns of one name. Its columns are {some(names, 20)}.")
        return values.astype(object).where(values.notna(), None).set_axis(names, axis=1).to_dict("records")
    if features := getattr(values, "features", None):  # a Dataset holds a class's number, and its name apart
        return ({name: _named(cell, features[name]) for name, cell in row.items()} for row in values.with_format(None))
    return [values] if isinstance(values, str | Mapping) else values


def _named(value: Any, feature: Any) -> Any:
    if isinstance(value, list):
        return [_named(item, getattr(feature, "feature", None)) for item in value]
    if isinstance(value, int) and hasattr(feature, "names"):
        return feature.names[value] if value >= 0 else None
    return value


def _record(task: TaskConfig, value: Any, number: int) -> Any:
    """The short forms, as the task's files would hold them. Anything else is taken to be such a record."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if task.reader == "tagged" and not isinstance(value, Mapping):
        return {"text": value}
    if task.reader == "texts" and not isinstance(value, Mapping):
        names = [task.fields[part][0] for part in ("text", "pair") if part in task.fields]
        if value is None:
            return dict.fromkeys(names)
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
