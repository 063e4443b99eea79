"""Rows that know their number, and parsing delimited text into them."""

import ast
import csv
import io
import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from clue_ft.data.io.records import Document, Steps
from clue_ft.data.io.text import MAX_FILE_BYTES, lines_of
from clue_ft.utils.errors import UserError

_CELL_BYTES = 32  # what even an empty cell takes in memory
_LONGEST_LITERAL = 100_000


class Row(NamedTuple):
    number: int
    cells: list[Any]  # None for an empty one; none of those at the end
    width: int  # with those

    @property
    def filled(self) -> int:
        return sum(cell is not None for cell in self.cells)

    def at(self, column: int) -> Any:
        return self.cells[column] if column < len(self.cells) else None


@dataclass
class Unpacking:
    """Counts what a file unpacks to, so that a small one cannot fill the memory."""

    file: object
    size: int = 0

    def add(self, size: int = 0, cells: int = 0) -> None:
        self.size += size + cells * _CELL_BYTES
        if self.size > MAX_FILE_BYTES:
            raise UserError(f"{self.file} unpacks to more than the limit of {MAX_FILE_BYTES:,} bytes. Use fewer rows.")


@dataclass(frozen=True)
class Sheet(Document):
    """A table in place of a JSON text. A node's `start` is the number of its row."""

    unit: str = "line"

    def error(self, offset: int, cause: str) -> UserError:
        return UserError(f"{self.name}, {self.unit} {offset}: {cause}")

    def offset_of(self, start: int, path: Steps) -> int:
        return start

    def lack(self, name: str, record: dict[str, Any]) -> str:
        if name in record:
            return f"the cell under {name!r} is empty. Fill it in, or remove the row."
        return f"there is no column {name!r}; the columns are {', '.join(record)}."


def as_row(number: int, values: list[Any]) -> Row:
    cells = [None if isinstance(value, str) and not value.strip() else value for value in values]
    while cells and cells[-1] is None:
        cells.pop()
    return Row(number, cells, len(values))


def read_delimited(text: str, delimiter: str, sheet: Sheet, quoted: bool) -> list[Row]:
    """Every row, also the empty ones. Only a single character goes with quoting."""
    if quoted and len(delimiter) == 1:
        return list(_read_quoted(text, delimiter, sheet))
    return [as_row(number, line.split(delimiter) if line else []) for number, line in numbered_lines(text)]


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The end of the last line starts no further one."""
    lines = lines_of(text)
    return list(enumerate(lines if lines[-1] else lines[:-1], 1))


def as_literal(cell: str) -> Any:
    """A list, tuple or dict as Python or NumPy prints it, which is how pandas saves one. None for any other text."""
    if len(cell) > _LONGEST_LITERAL or not re.fullmatch(r"\s*[\[({].*[\])}]\s*", cell, re.DOTALL):
        return None
    items = re.findall(r"'[^']*'|[\d.]+", cell)
    is_numpys = cell.strip()[1:-1].split() == " ".join(items).split()  # which puts no commas between them
    source = f"[{','.join(items)}]" if is_numpys and cell.strip()[0] == "[" else cell
    try:
        with warnings.catch_warnings(action="ignore"):
            value = json.loads(json.dumps(ast.literal_eval(source.strip()), default=sorted))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    return value if isinstance(value, list | dict) else None


def _read_quoted(text: str, delimiter: str, sheet: Sheet) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text) + 1))  # a text's own limit has a better message
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    number = 1
    try:
        for cells in reader:
            yield as_row(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise sheet.error(
            number,
            f'cannot tell where a cell ends ({error}). A cell that starts with " must end with it, and have each " '
            "inside it doubled. If quotation marks are only text, set data.quotes=false (for predict, --no-quotes).",
        ) from None
