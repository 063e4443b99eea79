"""A table's delimiter, sheet and header, and from those its records."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import median
from typing import Any

from clue_ft.data.guess.columns import is_obvious, plain
from clue_ft.data.guess.content import Nature, are_numbers, nature_of, spread
from clue_ft.data.io.records import Node, Skip, as_number
from clue_ft.data.io.tables import Row, Sheet, as_literal, as_row, read_delimited, read_workbook
from clue_ft.data.io.text import Dialect, File, lines_of
from clue_ft.utils.errors import UserError

log = logging.getLogger(__name__)

_DELIMITERS = ",\t;|"
_ODD_DELIMITER = re.compile(r"_[!-/:-@|~]+_|<sep>|\[sep\]| ?([|#@$&:~^*=+-])\1+ ?|[\x01\x1f]", re.IGNORECASE)
_EXCELS_HINT = re.compile(r"\Asep=(.)(?=\r|\n)")
_HEADER_WITHIN = 20  # rows that are not empty
_FEW_ROWS = 4
_SHORT_NAME = 5  # characters


@dataclass
class TableReader:
    names: list[str]  # of the columns that the task or the user gave, which help to find the header
    labelled: bool
    is_pair: bool
    dialect: Dialect
    repairs: Counter[str]
    skip: Skip

    def delimiter(self, file: File, text: str) -> str | None:
        """None where a line is one cell."""
        if self.dialect.delimiter:
            return {"tab": "\t", "\\t": "\t"}.get(self.dialect.delimiter, self.dialect.delimiter)
        if hint := _EXCELS_HINT.match(text):
            return hint[1]
        sample, usual = text[:100_000], _usual_delimiter(file)
        lines = [line for line in lines_of(sample)[: -1 if len(text) > len(sample) else None] if line.strip()][:200]
        odd = _ODD_DELIMITER.search(lines[0]) if lines else None
        needs_cells = self.labelled or self.is_pair  # or else each line may be a text that happens to hold a comma
        if needs_cells and odd and _is_delimiter(odd[0], lines):
            return odd[0]

        def merit(delimiter: str) -> tuple[int, bool, bool, bool]:
            """The one that brings out the most known names, or else cuts all rows alike."""
            cut = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
            rows = [row for cells in cut if (row := as_row(0, cells)).cells][:200]
            widths = [row.width for row in rows[len(rows) // 2 : -1] or rows]
            is_table = sum(row.width > 1 for row in rows) > min(1, len(rows) / 2) or delimiter == usual
            known = max((_known_cells(row, self.names) for row in rows[:_HEADER_WITHIN]), default=0) * is_table
            is_even = _is_even(widths) and (needs_cells or usual in (",", delimiter))
            return known, is_even, is_even and delimiter == "\t" and not known, delimiter == usual

        best = max(_DELIMITERS, key=merit)
        return best if any(merit(best)[:2]) or sum(best in line for line in lines) > len(lines) / 2 else None

    def read_text(self, file: File, text: str, delimiter: str | None) -> list[Node]:
        sheet, text = Sheet(str(file), ""), re.sub(r"(?<=\n)\ufeff", "", text)  # joined files leave these marks inside
        text = _EXCELS_HINT.sub("", text).removesuffix("\x1a")
        rows = read_delimited(text, delimiter or _usual_delimiter(file), sheet, self.repairs)
        if not rows:
            raise UserError(f"{file} is empty.")
        place = self._header(rows)
        first = [cell for cell in rows[0].cells if cell]
        is_a_guess = not _known_cells(rows[0], self.names) and not all(map(str.isascii, first))
        if place == 0 and self.dialect.header is None and (is_a_guess or (len(first), file.suffix) == (1, ".txt")):
            cure = "If it is an example, set data.header=false, or for predict add --no-header."
            log.warning("%s: the first line, %r, is taken for a header. %s", file, " ".join(first)[:40], cure)
        if delimiter is None and not self.labelled and (empty := len(re.findall(r"\n\s*?(?=\n)", text.strip()))):
            self.repairs["empty lines, which get no answer"] += empty
        return self._records(sheet, rows, place, allows_notes=False)

    def read_workbook(self, file: File) -> list[Node]:
        """The first sheet with a header that is known, or else the first."""
        if not (pages := read_workbook(file)):
            raise UserError(f"{file} is empty.")
        title = max(pages, key=lambda title: _find_header(pages[title], self.names) is not None)
        if len(pages) > 1:
            log.warning("%s has %d sheets, of which only %r is read.", file, len(pages), title)
        sheet, rows = Sheet(f"{file}, sheet {title!r}", "", "row"), pages[title]
        return self._records(sheet, rows, self._header(rows), allows_notes=True)

    def _header(self, rows: list[Row]) -> int | None:
        if self.dialect.header is False:
            return None
        if (place := _find_header(rows, self.names)) is not None:
            return place
        width = _usual_width(rows)
        place = next(at for at, row in enumerate(rows) if len(row.cells) >= width)
        is_expected = self.labelled and not any(name.isdecimal() for name in self.names)
        is_header = len(rows[place].cells) > 1 and _differs_from(rows[place], spread(rows[place + 1 :]), is_expected)
        return place if is_header or self.dialect.header else None

    def _records(self, sheet: Sheet, rows: list[Row], place: int | None, allows_notes: bool) -> list[Node]:
        """In a workbook, a note beside the table shifts no cell, as a stray delimiter does."""
        if place is None:
            usual = Counter(row.width for row in spread(rows)).most_common(1)[0][0]
            header, body = [None] * min(usual, max(len(row.cells) for row in spread(rows))), rows
        else:
            header, body = rows[place].cells, rows[place + 1 :]
        if place:
            self.repairs["rows above the header skipped"] += place
        columns = dict(enumerate(_column_names(header)))
        for row in body if allows_notes else ():
            beside = enumerate(row.cells[len(header) :], len(header))
            columns |= {at: str(at + 1) for at, cell in beside if cell is not None}
        records, places, width = [], sorted(columns.items()), max(columns) + 1
        for number, cells, _ in body:
            if len(cells) > width:
                cure = "Put a text that holds the delimiter in double quotes."
                self.skip(sheet.error(number, f"the row has {len(cells)} cells for {width} columns. {cure}"))
            elif cells == header:
                self.repairs["repeated headers skipped"] += 1
            else:
                records.append(
                    Node({name: cells[at] if at < len(cells) else None for at, name in places}, sheet, number)
                )
        if not body or all(row.cells == header for row in body):
            raise UserError(f"{sheet} has a header and no rows.")
        for name in columns.values():
            _parse_lists(records, name)
        return records


def _usual_delimiter(file: File) -> str:
    return "," if file.suffix.lower() == ".csv" else "\t"


def _is_delimiter(odd: str, lines: list[str]) -> bool:
    """It may instead be a part of a cell, or two usual delimiters round an empty one."""
    is_alone = not re.search(r"[\t|]", lines[0].replace(odd, ""))
    return is_alone and _is_even([line.count(odd) + 1 for line in lines])


def _is_even(widths: list[int]) -> bool:
    """Whether nearly all rows have one number of cells, and more than one."""
    width, count = Counter(widths or [1]).most_common(1)[0]
    return width > 1 and count >= 0.8 * len(widths)


def _differs_from(row: Row, below: Sequence[Row], is_expected: bool) -> bool:
    """Whether a row of unknown words is a header. A word above numbers shows it. If one is expected, less will do."""
    columns = [
        (cell, values)
        for at, cell in enumerate(row.cells)
        if (values := [other.cells[at] for other in below if other.cells[at : at + 1] not in ([], [None])])
    ]
    texts = [(cell, values) for cell, values in columns if cell and nature_of(values) is Nature.TEXT]
    are_names = all(
        re.fullmatch(r"[A-Za-z_]\w*", cell, re.ASCII) or len(cell) <= min(8, 0.6 * median(map(len, values)))
        for cell, values in texts
    )
    above_numbers = [cell for cell, values in columns if cell and len(values) > 2 and are_numbers(values)]
    if any(re.match(r"[^\W\d]", cell) for cell in above_numbers):
        return are_names or all(len(cell) <= _SHORT_NAME for cell, _ in texts)
    if all(cell == str(at) for at, cell in enumerate(filter(None, row.cells))) and len(below) >= _FEW_ROWS:
        return bool(texts)  # pandas' 0, 1, 2
    if not is_expected or any(cell in values or as_number(cell) is not None for cell, values in columns):
        return False
    return are_names or len(below) < _FEW_ROWS


def _parse_lists(records: list[Node], name: str) -> None:
    """Only where the whole column is such, since a single text may look like a list."""
    parse, cells = cache(as_literal), (record.value[name] for record in records)
    if all(cell is None or parse(cell) is not None for cell in cells):
        for record in records:
            record.value[name] = record.value[name] and parse(record.value[name])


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
    at, cell = next((at, cell) for at, cell in enumerate(row.cells) if _known_cells(Row(0, [cell], 1), names))
    is_letter = re.fullmatch("[A-Ha-h]", cell) and cell not in names
    recurs = any(other.cells[at : at + 1] == [cell] and other.cells != row.cells for other in below[:200])
    if any(name.isdecimal() for name in names):
        return bool(is_letter or recurs)
    others = Row(0, [None if place == at else other for place, other in enumerate(row.cells)], row.width)
    return recurs and len(row.cells) > 1 and not _differs_from(others, spread(below), is_expected=True)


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
