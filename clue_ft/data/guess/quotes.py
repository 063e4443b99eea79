"""Whether quotation marks quote cells or are text. Two stray ones would make one cell of all the rows between them."""

import re
from collections import Counter
from collections.abc import Callable

from clue_ft.data.io.tables import Row, Sheet, read_delimited
from clue_ft.data.io.text import lines_of
from clue_ft.utils.errors import UserError

_PARAGRAPHS = 5  # a text that has more lines is unusual
_MANY_LINES = 10
_HABIT = 3  # so many cells of several lines are no accident


def read_rows(text: str, delimiter: str, sheet: Sheet, is_table: bool, repairs: Counter[str]) -> list[Row]:
    """With quoting where that swallows no rows. Otherwise without it, where that is how such files are written.

    Args:
        text: The file's content.
        delimiter: What parts the cells.
        sheet: Names the file in errors.
        is_table: Whether a file of one column is a table too, and not a text a line.
        repairs: Is told where marks are read as text.
    """
    try:
        rows = read_delimited(text, delimiter, sheet, quoted=True)
    except UserError:
        if delimiter != "\t":
            raise
        return read_delimited(text, delimiter, sheet, quoted=False)
    if '"' not in text or len(delimiter) > 1:
        return rows
    literal = read_delimited(text, delimiter, sheet, quoted=False)
    # A row spans the lines up to the next row's.
    ends = [*(row.number - 1 for row in rows[1:]), len(literal)]
    spans = [(row, literal[row.number - 1 : end]) for row, end in zip(rows, ends, strict=True) if row.cells]
    plain = [row for row, lines in spans if len(lines) == 1]
    width = Counter(row.width for row in plain or rows).most_common(1)[0][0]
    if width > 1:
        swallows = _swallows_rows(plain, width, delimiter)
    else:
        swallows = _swallows_lines(len(spans) - len(plain), is_table)
    row, lines = next(((row, lines) for row, lines in spans if swallows(row, lines)), (None, []))
    if row is None:
        return rows
    # Spreadsheets quote in a TSV, and most other programs write a quotation mark as it is.
    fits = delimiter == "\t" and max(len(line.cells) for line in literal) <= width
    if fits if width > 1 else not is_table:
        repairs[f"quotation marks read as text, first on line {row.number}"] += 1
        return literal
    raise sheet.error(
        row.number,
        f"a quotation mark opens a cell that runs to line {lines[-1].number}, over what look like rows of their own. "
        "If they are, set data.quotes=false, and if it is one cell, data.quotes=true (for predict, --no-quotes or "
        "--quotes).",
    )


def _swallows_rows(plain: list[Row], width: int, delimiter: str) -> Callable[[Row, list[Row]], bool]:
    """Tells whether a row's lines would be rows themselves: as wide as the others, and with values like theirs."""
    columns = [{shape(row.at(at)) for row in plain} for at in range(width)]
    closed = {at: shapes for at, shapes in enumerate(columns) if 2 * len(shapes) <= len(plain) + 4}

    def is_usual(line: Row) -> bool:
        return 2 * sum(shape(line.at(at)) in shapes for at, shapes in closed.items()) >= len(closed)

    def swallows(row: Row, lines: list[Row]) -> bool:
        if len(lines) == 1:
            return delimiter == "\t" and row.width < width == lines[0].width
        filled = [line for line in lines if line.cells]
        full = [line for line in filled if line.width == width]
        if delimiter != "\t" and len(full) < min(_MANY_LINES, max(3, len(plain))):
            full = list(filter(is_usual, full))
        return len(full) > max(1, len(filled) / 2)

    return swallows


def _swallows_lines(long_cells: int, is_table: bool) -> Callable[[Row, list[Row]], bool]:
    """The same for one column, where any line could be a row. In a table, only an unusual cell raises the doubt."""

    def swallows(row: Row, lines: list[Row]) -> bool:
        if len(lines) == 1 or not is_table:
            return len(lines) > 1
        cell = str(row.cells[0])
        is_inch_mark = cell[-1].isdecimal()
        return long_cells < _HABIT and (is_inch_mark or sum(map(bool, lines_of(cell))) > _PARAGRAPHS)

    return swallows


def shape(cell: str | None) -> str:
    """A value without its digits, so that ids, dates and numbers are each alike."""
    return re.sub(r"\d+", "0", (cell or "").strip().strip('"'))
