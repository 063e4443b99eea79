"""Parsing xlsx into rows, as a spreadsheet shows them."""

import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from datetime import datetime, time
from typing import Any, NamedTuple

from clue_ft.data.io.tables import Row, Unpacking, as_row
from clue_ft.data.io.text import File, read_bytes
from clue_ft.utils.errors import UserError, first_line, some

_MOST_ROWS = 1_048_576  # in a sheet, by the format's own rule
# openpyxl gives merged ranges only when it holds a whole sheet in memory, and then makes an object for each cell.
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]{1,3})(\d+):[A-Z]{1,3}(\d+)["']""")


class Page(NamedTuple):
    title: str
    rows: list[Row]
    is_hidden: bool


def read_workbook(file: File) -> list[Page]:
    """The sheets that have any content."""
    from openpyxl.reader.excel import ExcelReader

    data = io.BytesIO(read_bytes(file))
    unpacking = Unpacking(file)
    try:
        _check_members(file, zipfile.ZipFile(data))
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no data
            reader = ExcelReader(data, read_only=True, data_only=True)
            reader.read()
            members = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
            pages = []
            for sheet in reader.wb.worksheets:
                rows = _rows(sheet, unpacking)
                _fill_merged(rows, reader.archive.read(members[sheet.title]), unpacking)
                pages.append(Page(sheet.title, rows, sheet.sheet_state != "visible"))
    except UserError:
        raise
    except Exception as error:  # from the zip, from its XML, or from what the XML lacks
        raise UserError(f"Cannot read {file} as a workbook: {first_line(error)}. Save it again as .xlsx.") from error
    return [page for page in pages if any(row.cells for row in page.rows)]


def _check_members(file: File, archive: zipfile.ZipFile) -> None:
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    if "[Content_Types].xml" not in names:
        raise UserError(f"{file} is a zip that holds {some(names, 10) or 'nothing'}. Unpack it, and name a file in it.")
    if not any(name.startswith("xl/") for name in names):
        raise UserError(f"{file} is an Office document, but no workbook. Save its table as .xlsx or .csv.")
    Unpacking(file).add(size=sum(member.file_size for member in archive.infolist()))


def _rows(sheet: Any, unpacking: Unpacking) -> list[Row]:
    sheet.reset_dimensions()  # some programs record a wrong size
    rows = []
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > _MOST_ROWS:
            raise ValueError(f"a sheet has more than {_MOST_ROWS:,} rows")
        shown = [None if cell.value is None else _as_shown(cell) for cell in cells]
        unpacking.add(cells=len(shown), size=sum(map(len, filter(None, shown))))
        rows.append(as_row(number, shown))
    return rows


def _fill_merged(rows: list[Row], xml: bytes, unpacking: Unpacking) -> None:
    """Gives a cell that is merged downwards to each row that it spans. One that is merged sideways stays one cell."""
    from openpyxl.utils import column_index_from_string

    filled = [row.number for row in rows if row.cells]
    for letters, top, bottom in _MERGED.findall(xml):
        column = column_index_from_string(letters.decode()) - 1
        spanned = filled[bisect_left(filled, int(top)) : bisect_right(filled, int(bottom))]
        unpacking.add(cells=len(spanned))
        value = rows[int(top) - 1].at(column) if spanned else None
        if value is None:
            continue
        unpacking.add(size=len(spanned) * len(value))
        for number in spanned:
            row = rows[number - 1]
            gap = max(0, column + 1 - len(row.cells))
            unpacking.add(cells=gap)
            row.cells.extend([None] * gap)
            row.cells[column] = value
            rows[number - 1] = row._replace(width=max(row.width, len(row.cells)))


def _as_shown(cell: Any) -> str:
    """The cell as it would be in a CSV, but that no number is rounded."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    if isinstance(value, float) and re.fullmatch(r"0\.0+", cell.number_format):
        padded = f"{value:.{len(cell.number_format) - 2}f}"  # which tells the code 3.10 from 3.1
        return padded if float(padded) == value else str(value)
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value).replace("_x000D_", "\r")
