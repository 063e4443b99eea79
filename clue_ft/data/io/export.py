"""Writing a table so that a spreadsheet shows text as text, and never runs it."""

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clue_ft.data.io.records import SURROGATE, as_number
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import atomic, write_text

TABLE_ENDINGS = (".csv", ".tsv", ".xlsx", ".parquet")
REMARK = " (clue_ft)"  # ends the name of a column that is for a person, and is never read as data

_XLSX_CELL, _XLSX_ROWS = 32_767, 1_048_576


def write_table(path: Path, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """A float is a number. All else is written as text."""
    ending = path.suffix.lower()
    grid: list[list[Any]] = [list(header), *([_cell(value) for value in row] for row in rows)]
    for number, row in enumerate(grid):
        if any(isinstance(cell, str) and SURROGATE.search(cell) for cell in row):
            raise UserError(
                f"Cannot write {path}: row {number} of the input holds half of a surrogate pair. Remove it."
            )
    if ending == ".xlsx":
        _write_workbook(path, grid)
    elif ending == ".parquet":
        _write_parquet(path, grid)
    else:
        inert = [[defused(cell) if isinstance(cell, str) else cell for cell in row] for row in grid]
        write_text(path, delimited(inert, "\t" if ending == ".tsv" else ","))


def defused(text: str) -> str:
    """A CSV has no types, so only a leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    is_formula = re.match(r"\s*[=+@-].|[\t\r]", text, re.DOTALL) and as_number(text) is None
    return f"'{text}" if is_formula else text


def delimited(rows: Sequence[Sequence[Any]], delimiter: str = ",") -> str:
    lines = []
    for row in rows:
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter).writerow(row)  # its own line end makes it quote both \r and \n
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    text = "".join(lines)
    # Without a byte-order mark, Excel reads Chinese in the system's legacy encoding.
    return "\ufeff" * (not text.isascii()) + text


def _cell(value: Any) -> str | float | None:
    if value is None or isinstance(value, str | float):
        return value
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict | bool) else str(value)


def _write_workbook(path: Path, grid: list[list[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    if len(grid) > _XLSX_ROWS or any(isinstance(cell, str) and len(cell) > _XLSX_CELL for row in grid for cell in row):
        raise UserError(f"{path} cannot hold over {_XLSX_ROWS:,} rows, or {_XLSX_CELL:,} characters a cell. Use .csv.")
    book = Workbook(write_only=True)
    page = book.create_sheet("predictions")

    def as_text(text: str) -> Any:
        # XML cannot hold most control characters. Excel reads them back from these escapes.
        cell = WriteOnlyCell(page, re.sub(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]", lambda m: f"_x{ord(m[0]):04X}_", text))
        cell.data_type, cell.number_format = "s", "@"
        return cell

    for row in grid:
        page.append([as_text(cell) if isinstance(cell, str) else cell for cell in row])
    saved = io.BytesIO()  # on a full disk, openpyxl would leave its zip open
    book.save(saved)
    with atomic(path) as scratch:
        scratch.write_bytes(saved.getvalue())


def _write_parquet(path: Path, grid: list[list[Any]]) -> None:
    import pyarrow
    import pyarrow.parquet

    def of_one_type(cells: list[Any]) -> list[Any]:
        has_text = any(isinstance(cell, str) for cell in cells)
        return [str(cell) if has_text and cell is not None else cell for cell in cells]

    columns = {name: of_one_type(cells) for name, *cells in zip(*grid, strict=True)}
    with atomic(path) as scratch:
        pyarrow.parquet.write_table(pyarrow.table(columns), scratch)
