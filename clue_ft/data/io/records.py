"""JSON values that know where they stand in their file, so that every complaint can name a line."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from clue_ft.utils.errors import UserError, some

MAX_RECORD_CHARACTERS = 100_000_000  # a SQuAD-style file is one record
MAX_TEXT_CHARACTERS = 1_000_000
MAX_NESTING = 64

INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]|^[\u200c\u200d]+|[\u200c\u200d]+$")

FORMULA_ERRORS = frozenset(["#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"])

Steps = tuple[str | int, ...]
Skip = Callable[[UserError], None]  # takes the fault of a row that is left out

_DECODER = json.JSONDecoder()
_BETWEEN_RECORDS = re.compile(r"[\s\ufeff\x1a]*")  # joined files leave byte-order marks inside, DOS an end mark
_BETWEEN_ITEMS = re.compile(r"[\s,:]*")
_RECORD_LINE = re.compile(r'\{"[^\r\n]*(?=[\r\n]*\Z|[\r\n]+\{)')
_MOST_BROKEN_LINES = 100  # the JSON parser counts lines from the top for each
SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True)
class Document:
    name: str
    text: str

    def __str__(self) -> str:
        return self.name

    def line_at(self, offset: int) -> int:
        return bisect_left(self._line_ends, offset) + 1

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n" if "\n" in self.text else "\r", self.text)]

    @cached_property
    def _offsets(self) -> Callable[[int], dict[str | int, int]]:
        return cache(lambda start: dict(_children(self.text, start)))

    def error(self, offset: int, cause: str) -> UserError:
        return UserError(f"{self.name}, line {self.line_at(offset)}: {cause}")

    def offset_of(self, start: int, path: Steps) -> int:
        """Walks the text again, which only errors need. A record that was reshaped ends the walk early."""
        for step in path:
            if self.text[start] not in "[{" or step not in self._offsets(start):
                break
            start = self._offsets(start)[step]
        return start

    def lack(self, name: str, record: dict[str, Any]) -> str:
        present = some((key for key, value in record.items() if value is not None), 8) or "no fields"
        return f"the field {name!r} is missing or null; the record has {present}."

    def records(self, skip: Skip | None = None) -> list["Node"]:
        """The values of a JSON-lines file, or the items of a file that is one JSON array."""
        values = self.values(skip)
        return values[0].items() if len(values) == 1 and isinstance(values[0].value, list) else values

    def values(self, skip: Skip | None = None) -> list["Node"]:
        """The top-level values. They are found by parsing, since strings may hold U+2028 and other line breaks.

        `skip` is told of each broken line in a file of JSON lines, which is otherwise an error.
        """
        nodes, faults, offset = [], [], _skip(_BETWEEN_RECORDS, self.text, 0)
        while offset < len(self.text):
            try:
                value, end = self._parse(offset)
                nodes.append(Node(value, self, offset))
            except UserError as error:
                faults.append(error)
                line = _RECORD_LINE.match(self.text, offset)
                if skip is None or line is None or len(faults) > _MOST_BROKEN_LINES:
                    raise faults[0] from None
                skip(error)
                end = line.end()
            offset = _skip(_BETWEEN_RECORDS, self.text, end)
        if not nodes:
            raise faults[0] if faults else UserError(f"{self.name} is empty.")
        return nodes

    def _parse(self, start: int) -> tuple[Any, int]:
        too_deep = f"the record is nested deeper than the limit of {MAX_NESTING} levels."
        try:
            value, end = _DECODER.raw_decode(self.text, start)
        except json.JSONDecodeError as error:
            # A record that lacks its end is noticed only where the next line starts, or the file ends.
            runs_on = error.pos == len(self.text) or (error.colno == 1 and self.text[error.pos] == "{")
            cause = (
                "the record is not closed" if runs_on else f"{error.msg.removesuffix(' at')} at column {error.colno}"
            )
            raise self.error(start if runs_on else error.pos, f"this is not valid JSON ({cause}).") from None
        except RecursionError:
            raise self.error(start, too_deep) from None
        except ValueError:
            raise self.error(start, "the record holds a number with thousands of digits.") from None
        if end - start > MAX_RECORD_CHARACTERS:
            raise self.error(start, f"the record is over the limit of {MAX_RECORD_CHARACTERS:,} characters.")
        brackets = self.text.count("[", start, end) + self.text.count("{", start, end)
        if brackets > MAX_NESTING and _nesting(value) > MAX_NESTING:
            raise self.error(start, too_deep)
        return value, end


@dataclass(slots=True)
class Node:
    value: Any
    document: Document
    start: int  # of the top-level value that holds this one
    path: Steps = ()
    index: str | None = None  # the row's label in the index of the DataFrame that was saved

    def error(self, cause: str) -> UserError:
        return self.document.error(self.document.offset_of(self.start, self.path), cause)

    def get(self, *names: str) -> "Node | None":
        """The first of these fields that is present and not null."""
        fields = self._expect(dict, "an object")
        for name in names:
            if fields.get(name) is not None:
                return self._child(name)
        return None

    def field(self, *names: str) -> "Node":
        node = self.get(*names)
        if node is None:
            raise self.error(self.document.lack(names[0], self.value))
        return node

    @property
    def is_empty(self) -> bool:
        return all(value is None for value in self.value.values())

    def lacks_only_the_value_of(self, names: Sequence[str], beside: Sequence[str]) -> bool:
        """Whether these fields are null or NaN, or missing where none but those `beside` could hold the value."""
        fields = self._expect(dict, "an object")
        values = [fields[name] for name in names if name in fields]
        if not values:
            return fields.keys() <= set(beside)
        return all(value is None or value != value for value in values)

    def fields(self) -> dict[str, "Node"]:
        return {name: self._child(name) for name in self._expect(dict, "an object")}

    def items(self) -> list["Node"]:
        return [self._child(index) for index in range(len(self._expect(list, "a list")))]

    def text(self) -> str:
        """Spreadsheets turn text such as 1902 into numbers, so numbers count as text."""
        if type(self.value) in (int, float) and self.value == self.value:
            return str(self.value)
        text: str = self._expect(str, "text")
        if len(text) > MAX_TEXT_CHARACTERS:
            raise self.error(f"{self._name()} is over the limit of {MAX_TEXT_CHARACTERS:,} characters.")
        if SURROGATE.search(text):
            raise self.error(f"{self._name()} holds half of a surrogate pair, which is no character. Remove it.")
        return text

    def texts(self) -> tuple[str, ...]:
        return tuple(item.text() for item in self.items())

    def integer(self) -> int:
        match = re.fullmatch(r"\s*(-?\d{1,18})(\.0*)?\s*", str(self.value))
        if match is None:
            raise self.error(f"{self._name()} should be a whole number, not {self.shown()}.")
        return int(match[1])

    def number(self) -> float:
        value = as_number(self.value)
        if value is None:
            raise self.error(f"{self._name()} should be a number, not {self.shown()}.")
        return value

    def label(self) -> str:
        """As it was typed, but for what cannot be seen."""
        return json.dumps(self.value) if isinstance(self.value, bool) else INVISIBLE.sub("", self.text()).strip()

    def with_value(self, value: Any) -> "Node":
        """Another value, at the same place in the file."""
        return Node(value, self.document, self.start, self.path, self.index)

    def shown(self) -> str:
        text = json.dumps(self.value, ensure_ascii=False, default=str)
        return text if len(text) <= 40 else f"{text[:40]}..."

    def _child(self, step: str | int) -> "Node":
        return Node(self.value[step], self.document, self.start, (*self.path, step))

    def _name(self) -> str:
        names = [step for step in self.path if isinstance(step, str)]
        return repr(names[-1]) if names else "the record"

    def _expect(self, kind: type, described: str) -> Any:
        if not isinstance(self.value, kind):
            raise self.error(f"{self._name()} should be {described}, not {self.shown()}.")
        return self.value


def with_index(rows: list[Node], index: Sequence[Any]) -> list[Node]:
    """Gives the rows the labels of a DataFrame's index, unless those repeat or only count from 0."""
    labels = [str(label) for label in index]
    if len(set(labels)) == len(labels) == len(rows) and labels != [str(at) for at in range(len(rows))]:
        for row, label in zip(rows, labels, strict=True):
            row.index = label
    return rows


def as_number(value: Any) -> float | None:
    """Spreadsheets write 3,5 for 3.5 in much of the world. 3,500 could be either, and is no number here."""
    text = re.sub(r"^([+-]?\d+),(\d{1,2}|\d{4,})$", r"\1.\2", str(value).strip().replace("．", ".").replace("－", "-"))
    is_number = re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text) and abs(float(text)) < 1e30
    return float(text) if is_number else None


def _skip(pattern: re.Pattern[str], text: str, offset: int) -> int:
    match = pattern.match(text, offset)
    return match.end() if match else offset


def _children(text: str, start: int) -> Iterator[tuple[str | int, int]]:
    """Key and offset of each value in the valid object or array at `start`."""
    offset, index = _skip(_BETWEEN_ITEMS, text, start + 1), 0
    while text[offset] not in "]}":
        key: str | int = index
        if text[start] == "{":
            key, end = _DECODER.raw_decode(text, offset)
            offset = _skip(_BETWEEN_ITEMS, text, end)
        yield key, offset
        offset, index = _skip(_BETWEEN_ITEMS, text, _DECODER.raw_decode(text, offset)[1]), index + 1


def _nesting(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth
