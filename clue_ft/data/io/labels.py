"""Labels as files write them: wrapped in lists or joined in a cell, and the order that they are listed in."""

import re
from typing import Any

from clue_ft.config.schema import TaskConfig
from clue_ft.data.io.records import as_number
from clue_ft.data.io.tables import as_literal
from clue_ft.utils.errors import UserError


def listed(value: Any) -> list[Any]:
    """A list of labels, however it is wrapped."""
    if isinstance(value, str) and value.startswith('{"choices"'):
        value = as_literal(value) or value
    value = value.get("choices", value) if isinstance(value, dict) else value  # Label Studio's short exports
    return value if isinstance(value, list) else [value]


def label_items(value: Any, separator: str | None) -> list[Any]:
    return (
        split_labels(value, separator)
        if separator and isinstance(value, str) and listed(value) == [value]
        else listed(value)
    )


def split_labels(cell: str, separator: str) -> list[str]:
    """A comma or a semicolon may be typed in either width."""
    pattern = next((f"[{alike}]" for alike in (",，、", ";；") if separator in alike), re.escape(separator))
    return [part.strip() for part in re.split(pattern, cell) if part.strip()]


def numbers_first(label: str) -> tuple[bool, float, str]:
    number = as_number(label)
    return number is None, number or 0, label


def require_two_labels(task: TaskConfig, source: str) -> None:
    if len(task.labels) < 2:
        only = f"only the label {task.labels[0]!r}" if task.labels else "no label"
        raise UserError(f"{source} has {only}, so there is nothing to tell apart.")
