"""Whether quotation marks quote cells or are text. Two stray ones would make one cell of all the rows between them."""

import re
from collections import Counter
from collections.abc import Callable

from clue_ft.data.guess.content import spread
from clue_ft.data.io.tables import Row, Sheet, read_delimited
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
        swallows = _swallows_rows([row for row, _ in spans], width, delimiter)
    else:
        swallows = _swallows_lines(plain, len(spans) - len(plain), is_table)
    suspects = [(row, lines) for row, lines in spans if swallows(row, lines)]
    if len(spans) - len(plain) - len(suspects) >= max(_HABIT, len(suspects)):  # its writer does quote line ends
        suspects = [(row, lines) for row, lines in suspects if len(lines) >= _MANY_LINES]
    if not suspects:
        if width == 1 and len(plain) < len(spans):
            repairs["quoted cells of several lines read as one text each"] += len(spans) - len(plain)
        return rows
    row, lines = suspects[0]
    # Spreadsheets quote in a TSV, and most other programs write a quotation mark as it is.
    fits = delimiter == "\t" and max(len(line.cells) for line in literal) <= width
    if (width > 1 and fits) or (width == 1 and not is_table):
        repairs[f"quotation marks read as text, first on line {row.number}"] += 1
        return literal
    raise sheet.error(
        row.number,
        f"a quotation mark opens a cell that runs to line {lines[-1].number}, over what look like rows of their own. "
        "If they are, set data.quotes=false, and if it is one cell, data.quotes=true (for predict, --no-quotes or "
        "--quotes).",
    )


def _swallows_rows(rows: list[Row], width: int, delimiter: str) -> Callable[[Row, list[Row]], bool]:
    """Tells whether a row's lines would be rows themselves: as wide as the others, and with values like theirs."""
    sample = spread(rows)
    columns = [{shape(row.at(at)) for row in sample} for at in range(width)]
    closed = {at: shapes for at, shapes in enumerate(columns) if 2 * len(shapes) <= len(sample) + 2}

    def is_usual(line: Row) -> bool:
        """A line whose text holds the delimiter is wider, so that its last cells count from its end."""
        extra = line.width - width
        if extra < 0 or (extra and not closed):
            return False
        known = sum(bool({shape(line.at(at)), shape(line.at(at + extra))} & closed[at]) for at in closed)
        return 2 * known >= len(closed)

    def swallows(row: Row, lines: list[Row]) -> bool:
        if len(lines) == 1:
            return delimiter == "\t" and row.width < width == lines[0].width
        filled = [line for line in lines if line.cells]
        full = sum(line.width == width for line in filled)
        is_plain = delimiter == "\t" or full >= min(_MANY_LINES, max(3, len(rows) - 1))
        return max(sum(map(is_usual, filled)), full if is_plain else 0) > max(1, len(filled) / 2)

    return swallows


def _swallows_lines(plain: list[Row], long_cells: int, is_table: bool) -> Callable[[Row, list[Row]], bool]:
    """The same for one column, where any line could be a row. In a table, only an unusual cell raises the doubt."""
    longest = max((len(row.at(0) or "") for row in plain), default=0)

    def swallows(row: Row, lines: list[Row]) -> bool:
        if len(lines) == 1 or not is_table:
            return len(lines) > 1
        cell = row.at(0) or " "
        count = sum(bool(line.cells) for line in lines)
        if long_cells >= _HABIT:
            return count > _MANY_LINES and len(cell) > _MANY_LINES * longest and len(plain) > long_cells
        is_inch_mark = cell[-1].isdecimal()
        is_outsize = count > 2 and len(cell) > 2 * longest and len(plain) > _MANY_LINES
        return is_inch_mark or is_outsize or count > _PARAGRAPHS

    return swallows


def shape(cell: str | None) -> str:
    """A value without its digits, so that ids, dates and numbers are each alike."""
    return re.sub(r"\d+", "0", (cell or "").strip().strip('"'))
