"""Parsing delimited text, xlsx and Parquet into rows that know their number."""

import ast
import csv
import io
import json
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any, NamedTuple

from clue_ft.data.io.records import MAX_TEXT_CHARACTERS, Document, Node, Steps
from clue_ft.data.io.text import MAX_FILE_BYTES, File, lines_of, read_bytes
from clue_ft.utils.errors import UserError, first_line

_LONGEST_LITERAL = 100_000


class Row(NamedTuple):
    number: int
    cells: list[Any]  # None for an empty one; none of those at the end
    width: int  # with those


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


def read_delimited(text: str, delimiter: str, sheet: Sheet, repairs: Counter[str]) -> list[Row]:
    """Only a single character goes with quoting."""
    if len(delimiter) > 1:
        rows = (as_row(number, line.split(delimiter)) for number, line in enumerate(lines_of(text), 1))
        return [row for row in rows if row.cells]
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARACTERS + 1))
    return _read_quoted(text, delimiter, sheet, repairs)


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


def _read_quoted(text: str, delimiter: str, sheet: Sheet, repairs: Counter[str]) -> list[Row]:
    try:
        rows = list(_split(text, delimiter, sheet, quoted=True))
    except UserError:
        if delimiter != "\t":
            raise
        rows = None
    # Spreadsheets quote in a TSV, and most other programs write a quotation mark as it is.
    merged = [row for row in rows or () if _looks_merged(row, delimiter)]
    if rows is None or (delimiter == "\t" and merged):
        literal = list(_split(text, delimiter, sheet, quoted=False))
        if rows is None or max(len(row.cells) for row in literal) <= max(len(row.cells) for row in rows):
            repairs.update(f"quotation marks read as text, first on line {row.number}" for row in merged[:1])
            return literal
    if merged:
        repairs[f"quoted cells that seem to hold whole rows, first on line {merged[0].number}"] += len(merged)
    return rows


def _looks_merged(row: Row, delimiter: str) -> bool:
    """Two stray quotation marks make one cell of the rows between them, each of whose lines is then a full row."""
    lines = re.split(r"[\r\n]+", delimiter.join(cell or "" for cell in row.cells))
    return len(lines) > 1 and all(line.count(delimiter) >= len(row.cells) - 1 > 0 for line in lines)


def _split(text: str, delimiter: str, sheet: Sheet, quoted: bool) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
    )
    number = 1
    try:
        for cells in reader:
            if (row := as_row(number, cells)).cells:
                yield row
            number = reader.line_num + 1
    except csv.Error as error:
        cure = 'A cell that starts with " must end with it, and have each " inside it doubled.'
        raise sheet.error(number, f"cannot tell where a cell ends ({error}). {cure}") from None


def read_workbook(file: File) -> dict[str, list[Row]]:
    """The visible sheets that have any content, by title."""
    import openpyxl

    data = io.BytesIO(read_bytes(file))
    try:
        if sum(member.file_size for member in zipfile.ZipFile(data).infolist()) > MAX_FILE_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_FILE_BYTES:,} bytes")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
            book = openpyxl.load_workbook(data, read_only=True, data_only=True)
            pages = {page.title: _page_rows(page) for page in book.worksheets if page.sheet_state == "visible"}
    except Exception as error:  # from the zip, from its XML, or from what the XML lacks
        raise UserError(f"Cannot read {file} as a workbook: {first_line(error)}. Save it again as .xlsx.") from error
    return {title: rows for title, rows in pages.items() if rows}


def _page_rows(page: Any) -> list[Row]:
    page.reset_dimensions()  # some programs record a wrong size
    rows = (as_row(number, list(map(_as_shown, cells))) for number, cells in enumerate(page.iter_rows(), 1))
    return [row for row in rows if row.cells]


def _as_shown(cell: Any) -> str | None:
    """The cell as it would be in a CSV."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return None if value is None else str(value).replace("_x000D_", "\r")


def read_parquet(file: File) -> list[Node]:
    import pyarrow
    import pyarrow.parquet

    try:
        source = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(read_bytes(file)))
        if sum(source.metadata.row_group(n).total_byte_size for n in range(source.num_row_groups)) > MAX_FILE_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_FILE_BYTES:,} bytes")
        rows = source.read(use_threads=False).to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UserError(f"Cannot read {file} as Parquet: {first_line(error)}.") from error
    sheet = Sheet(str(file), "", "row")
    records = [
        Node({name: value for name, value in row.items() if not name.startswith("__index_level_")}, sheet, number)
        for number, row in enumerate(rows, 1)
    ]
    if not (filled := [record for record in records if any(value is not None for value in record.value.values())]):
        raise UserError(f"{file} is empty.")
    return filled
