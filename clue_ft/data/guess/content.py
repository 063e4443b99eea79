"""What a column is, by its values alone."""

import re
from collections.abc import Sequence
from enum import Enum
from statistics import median
from typing import Any, TypeVar

from clue_ft.data.io.records import as_number

T = TypeVar("T")

_SAMPLE = 1000
_CODE = re.compile(r"https?://\S+|(?=.*\d)[\w.:/?=&#-]+( [\d:]+)?", re.ASCII)  # an id, a date or a link
_DATE = re.compile(r"\d[\d年月日号时分秒点:/. -]*")


class Nature(Enum):
    """Each value completes "It holds ...", for a column that is not used."""

    EMPTY = "nothing"
    CONSTANT = "one value"
    SERIAL = "row numbers, ids or dates"
    FLAG = "0 and 1"
    NUMBER = "numbers"
    CLASS = "a few values"
    LIST = "lists"
    TEXT = "text"


ANSWERS = (Nature.FLAG, Nature.NUMBER, Nature.CLASS, Nature.LIST)


def spread(items: Sequence[T]) -> Sequence[T]:
    """A sample from all over a file, which may be sorted by class. Its stride is odd, in case two classes alternate."""
    return items[:: len(items) // _SAMPLE | 1]


def nature_of(values: Sequence[Any]) -> Nature:
    filled = [value for value in values if value not in (None, "", [], {})]
    if not filled:
        return Nature.EMPTY
    if any(isinstance(value, list | dict) for value in filled):
        return Nature.LIST
    texts = [str(value).strip() for value in filled]
    distinct, count = set(texts), len(texts)
    if sum(text.lower() in ("true", "false") or as_number(text) in (0, 1) for text in texts) >= 0.9 * count:
        return Nature.FLAG
    if len(distinct) == 1 and count > 2:
        return Nature.CONSTANT
    are_all_different = len(distinct) > max(2, 0.95 * count)
    if are_numbers(texts):
        return Nature.SERIAL if are_all_different and all(map(str.isdecimal, texts)) else Nature.NUMBER
    if are_all_different and are_codes(texts):
        return Nature.SERIAL
    # A cell may join several labels.
    parts = [part.strip() for text in texts for part in re.split("[,;|、]", text)]
    length = median(map(width, parts))
    most = 0.75 * count if length <= 4 else 0.5 * count if length <= 10 else 0
    return Nature.CLASS if min(len(distinct), len(set(parts))) <= most else Nature.TEXT


def width(text: str) -> float:
    """Its length in Chinese characters, each of which says about as much as four Latin letters."""
    return len(text) / (4 if text.isascii() else 1)


def are_codes(values: Sequence[Any]) -> bool:
    """Whether all are ids, numbers, dates or links."""
    texts = [str(value).strip() for value in values if value is not None]
    return all(_CODE.fullmatch(text) or _DATE.fullmatch(text) for text in texts)


def are_numbers(values: Sequence[Any]) -> bool:
    """But for a stray N/A."""
    return sum(as_number(value) is not None for value in values) >= 0.9 * len(values)
