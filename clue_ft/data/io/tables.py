"""CSV, TSV, xlsx and Parquet as people save them, as records that know their row."""

import csv
import io
import logging
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any, NamedTuple

from clue_ft.data.io.columns import is_obvious, plain
from clue_ft.data.io.records import MAX_TEXT_CHARACTERS, Document, Node, Steps
from clue_ft.data.io.text import MAX_FILE_BYTES, File, read_bytes, read_text
from clue_ft.utils.errors import UserError, first_line

log = logging.getLogger(__name__)

_WORKBOOKS = (".xlsx", ".xlsm")
_UNREADABLE = (".xls", ".ods", ".numbers", ".et")
_DELIMITERS = ",\t;|"
_HEADER_WITHIN = 20  # rows that are not empty


class Row(NamedTuple):
    number: int
    cells: list[Any]  # None for an empty one; none of those at the end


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


def is_table(file: File, encoding: str | None) -> bool:
    """JSON has been read under any name, so a text file is a table only if it does not start as JSON does."""
    ending = file.suffix.lower()
    if ending in (".csv", ".tsv", ".tab", ".txt"):
        return not re.match(r'\s*(\{\s*"|\[\s*[\[{])', read_text(file, encoding))
    return ending in (*_WORKBOOKS, *_UNREADABLE, ".parquet")


def read_table(file: File, wanted: dict[str, list[str]], repairs: Counter[str], encoding: str | None) -> list[Node]:
    """`wanted` has the column names that the task or the user gave, which help to find the header."""
    ending, names = file.suffix.lower(), [name for own in wanted.values() for name in own]
    if ending in _UNREADABLE:
        raise UserError(f"Cannot read {file}: {ending} is not supported. Save it as .xlsx or .csv.")
    if ending == ".parquet":
        return _read_parquet(file)
    sheet, rows = (
        _read_workbook(file, names) if ending in _WORKBOOKS else _read_delimited(file, names, repairs, encoding)
    )
    if not rows:
        raise UserError(f"{file} is empty.")
    place = _find_header(rows, names)
    if place is None and not any(name.isdecimal() for name in names) and _usual_width(rows) > 1:
        place = next(at for at, row in enumerate(rows) if len(row.cells) >= _usual_width(rows))
    header = [None] * _usual_width(rows) if place is None else rows[place].cells
    if place:
        repairs["rows above the header skipped"] += place
    body = rows if place is None else rows[place + 1 :]
    if ending in _WORKBOOKS:  # a note beside the table shifts no cell, as a stray delimiter does
        header = header + [None] * (max(len(row.cells) for row in rows) - len(header))
    columns, records = _column_names(header), []
    for number, cells in body:
        if len(cells) > len(columns):
            cure = "Put a text that holds the delimiter in double quotes."
            raise sheet.error(number, f"the row has {len(cells)} cells for {len(columns)} columns. {cure}")
        if cells == header and any(header):
            repairs["repeated headers skipped"] += 1
        else:
            records.append(Node(dict.fromkeys(columns) | dict(zip(columns, cells, strict=False)), sheet, number))
    if not records:
        raise UserError(f"{file} has a header and no rows.")
    return records


def _row(number: int, values: list[Any]) -> Row:
    cells = [None if isinstance(value, str) and not value.strip() else value for value in values]
    while cells and cells[-1] is None:
        cells.pop()
    return Row(number, cells)


def _known_cells(row: Row, names: list[str]) -> int:
    given = {plain(name) for name in names if not name.isdecimal()}
    cells = {plain(cell) for cell in row.cells if isinstance(cell, str) and len(cell) < 200}
    return sum(is_obvious(cell) or cell in given for cell in cells)


def _find_header(rows: list[Row], names: list[str]) -> int | None:
    """The early row with the most known names. One alone may be chance, unless only narrower rows lie above it."""
    best, place, widest = (0, 0), None, 0
    for at, row in enumerate(rows[:_HEADER_WITHIN]):
        known, width = _known_cells(row, names), sum(cell is not None for cell in row.cells)
        is_title = width == 1 and _usual_width(rows) > 2
        stands_out = known and width > widest and not is_title and not _is_a_label(row, rows[at + 1 :], names)
        if (known > 1 or stands_out) and (known, width) > best:
            best, place = (known, width), at
        widest = max(widest, width)
    return place


def _is_a_label(row: Row, below: list[Row], names: list[str]) -> bool:
    """Whether the row's one known name is only a value of its column, as the class A or 问题 would be."""
    at, cell = next((at, cell) for at, cell in enumerate(row.cells) if _known_cells(Row(0, [cell]), names))
    is_letter = re.fullmatch("[A-Ha-h]", cell) and cell not in names
    recurs = any(other.cells[at : at + 1] == [cell] and other.cells != row.cells for other in below[:200])
    return any(name.isdecimal() for name in names) and bool(is_letter or recurs)


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows[:200])
    return max(widths, key=lambda width: (widths[width], width))


def _column_names(header: list[Any]) -> list[str]:
    """A column without a name goes by its number. Two of one name become a choice that the user has to make."""
    names: list[str] = []
    for number, cell in enumerate(header, 1):
        name = str(number) if cell is None else str(cell).strip()
        while name in names:
            name += "_"
        names.append(name)
    return names


def _read_delimited(
    file: File, names: list[str], repairs: Counter[str], encoding: str | None
) -> tuple[Sheet, list[Row]]:
    sheet, text, ending = Sheet(str(file), ""), read_text(file, encoding).removesuffix("\x1a"), file.suffix.lower()
    text = re.sub(r"(?<=\n)\ufeff", "", text)  # joined files leave byte-order marks inside
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARACTERS + 1))
    if hint := re.match(r"sep=(.)(?=\r|\n)", text):  # Excel's
        text, delimiter = text[hint.end() :], hint[1]
    else:
        delimiter = _choose_delimiter(text[:100_000], names, "," if ending == ".csv" else "\t")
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
            return sheet, literal
    if merged:
        repairs[f"quoted cells that seem to hold whole rows, first on line {merged[0].number}"] += len(merged)
    return sheet, rows


def _looks_merged(row: Row, delimiter: str) -> bool:
    """Two stray quotation marks make one cell of the rows between them, each of whose lines is then a full row."""
    lines = re.split(r"[\r\n]+", delimiter.join(cell or "" for cell in row.cells))
    return len(lines) > 1 and all(line.count(delimiter) >= len(row.cells) - 1 > 0 for line in lines)


def _choose_delimiter(sample: str, names: list[str], usual: str) -> str:
    """The one that brings out the most known names. Else another must do better than the usual one on every row."""

    def merit(delimiter: str) -> tuple[int, bool, bool]:
        lines = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
        rows = [row for cells in lines if (row := _row(0, cells)).cells][:200]
        known = max((_known_cells(row, names) for row in rows[:_HEADER_WITHIN]), default=0)
        widths = {len(row.cells) for row in rows[len(rows) // 2 : -1] or rows}
        return known, len(widths) == 1 and widths != {1} and (usual == "," or delimiter == usual), delimiter == usual

    return max(_DELIMITERS, key=merit)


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
            if (row := _row(number, cells)).cells:
                yield row
            number = reader.line_num + 1
    except csv.Error as error:
        cure = 'A cell that starts with " must end with it, and have each " inside it doubled.'
        raise sheet.error(number, f"cannot tell where a cell ends ({error}). {cure}") from None


def _read_workbook(file: File, names: list[str]) -> tuple[Sheet, list[Row]]:
    """The first visible sheet with a header that is known, or else the first with any content."""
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
    filled = [title for title, rows in pages.items() if rows]
    if not filled:
        raise UserError(f"{file} is empty.")
    title = next((title for title in filled if _find_header(pages[title], names) is not None), filled[0])
    if len(filled) > 1:
        log.warning("%s has %d sheets, of which only %r is read.", file, len(filled), title)
    return Sheet(f"{file}, sheet {title!r}", "", "row"), pages[title]


def _page_rows(page: Any) -> list[Row]:
    page.reset_dimensions()  # some programs record a wrong size
    rows = (_row(number, list(map(_as_shown, cells))) for number, cells in enumerate(page.iter_rows(), 1))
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


def _read_parquet(file: File) -> list[Node]:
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
