"""A table's delimiter, sheet and header, and from those its records."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache

from clue_ft.data.account import Account
from clue_ft.data.guess.content import are_codes, spread
from clue_ft.data.guess.header import (
    HEADER_WITHIN,
    column_names,
    differs_from,
    find_header,
    is_identifier,
    known_cells,
    usual_width,
)
from clue_ft.data.guess.quotes import read_rows
from clue_ft.data.guess.sheets import choose_sheets, sheet_cure
from clue_ft.data.io.records import Node, with_index
from clue_ft.data.io.tables import Row, Sheet, Unpacking, as_literal, as_row, read_delimited
from clue_ft.data.io.text import Dialect, File, lines_of
from clue_ft.data.io.workbook import read_workbook
from clue_ft.utils.errors import UserError

_DELIMITERS = ",\t;|"
_ODD_DELIMITER = re.compile(
    r"_[!-/:-@|~]+_|[<\[|]sep[>\]|]| ?([|#@$&:~^*=+-])\1+ ?|([|#@$&~^*])[!#-/:-@^|~]{1,3}\2|[\x01\x1f]", re.IGNORECASE
)
_EXCELS_HINT = re.compile(r"\Asep=(.)(?=\r|\n)")
_FENCED = re.compile(r"```\w*\r?\n(.*\n)```\s*", re.DOTALL)
_TITLE_ROWS = 5
_TABLE_ENDINGS = (".csv", ".tsv")
_HEADER_CURE = (
    "Set data.header=true if it is a header, and data.header=false if it is an example "
    "(for predict, --header or --no-header)."
)


@dataclass
class TableReader:
    names: list[str]  # of the columns that the task or the user gave, which help to find the header
    labelled: bool
    is_pair: bool
    dialect: Dialect
    account: Account
    keeps_empty_rows: bool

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
        is_expected = odd and (needs_cells or known_cells(as_row(0, lines[0].split(odd[0])), self.names))
        if odd and is_expected and _is_delimiter(odd[0], lines):
            return odd[0]

        def merit(delimiter: str) -> tuple[int, bool, bool, bool]:
            """The one that brings out the most known names, or else cuts all rows alike."""
            cut = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
            rows = [row for cells in cut if (row := as_row(0, cells)).cells][:200]
            widths = [row.width for row in rows[len(rows) // 2 : -1] or rows]
            fewest = min(1, len(rows) / 2) if needs_cells else len(rows) / 2
            is_table = sum(row.width > 1 for row in rows) > fewest or delimiter == usual
            known = max((known_cells(row, self.names) for row in rows[:HEADER_WITHIN]), default=0) if is_table else 0
            is_even = _is_even(widths) and (needs_cells or usual in (",", delimiter))
            return known, is_even, is_even and delimiter == "\t" and not known, delimiter == usual

        best = max(_DELIMITERS, key=merit)
        return best if any(merit(best)[:2]) or sum(best in line for line in lines) > len(lines) / 2 else None

    def read_text(self, file: File, text: str, delimiter: str | None) -> list[Node]:
        sheet = Sheet(str(file), "")
        delimiter = delimiter or _usual_delimiter(file)
        is_table = file.suffix.lower() in _TABLE_ENDINGS
        if self.dialect.quotes is None:
            rows = read_rows(_without_leftovers(text), delimiter, sheet, is_table, self.account.repairs)
        else:
            rows = read_delimited(_without_leftovers(text), delimiter, sheet, self.dialect.quotes)
        filled = [row for row in rows if row.cells]
        if not filled:
            raise UserError(f"{file} is empty.")
        has_one_column = 2 * sum(len(row.cells) > 1 for row in filled) <= len(filled)
        is_lines = has_one_column and not is_table
        header = self._header(sheet, filled, is_lines)
        if has_one_column and not self.labelled and (header is None or len(header.cells) == 1):
            rows = [_as_one_cell(row, delimiter) for row in rows]
        else:
            rows = [row for row in rows if row.width > 1 or row.cells]  # a line without a delimiter has no cells
            is_lines = False
        if not is_lines:
            rows = _without_empty_end(rows, keeps_quoted=has_one_column)
        return self._records(sheet, rows, header, allows_notes=False)

    def read_workbook(self, file: File) -> list[Node]:
        records: list[Node] = []
        pages = read_workbook(file)
        for page in choose_sheets(file, pages, self.names, self.dialect, self.account, self.keeps_empty_rows):
            sheet = Sheet(f"{file}, sheet {page.title!r}", "", "row")
            header = self._header(sheet, [row for row in page.rows if row.cells], is_lines=False)
            own = self._records(sheet, _without_empty_end(page.rows, keeps_quoted=False), header, allows_notes=True)
            if records and own and not _have_the_same_columns(records[0], own[0]):
                raise UserError(f"{sheet} has other columns than {records[0].document}. {sheet_cure(page.title)}")
            records += own
        return records

    def _header(self, sheet: Sheet, rows: list[Row], is_lines: bool) -> Row | None:
        if self.dialect.header is False:
            return None
        place = find_header(rows, self.names)
        if place is not None:
            if is_lines and self.dialect.header is None and self._may_be_a_text(rows[place]):
                raise sheet.error(rows[place].number, f"{rows[place].cells[0]!r} may be a text. {_HEADER_CURE}")
            return rows[place]
        width = usual_width(rows)
        words = [name for name in self.names if not name.isdecimal()]
        # In one column, a title above the header is as wide as the table.
        named = [row for row in rows[:_TITLE_ROWS] if len(row.cells) == width == 1 and row.cells[0] in words]
        if named and self.dialect.header:
            return named[0]
        if named and self.keeps_empty_rows and not is_lines:
            raise sheet.error(named[0].number, f"{named[0].cells[0]!r} may be a header. {_HEADER_CURE}")
        place = next(at for at, row in enumerate(rows) if len(row.cells) >= width)
        first = rows[place]
        if self.dialect.header:
            return first
        below = spread(rows[place + 1 :])
        is_expected = self.labelled and not any(name.isdecimal() for name in self.names)
        typed = [cell for cell in first.cells if cell]
        if len(first.cells) > 1 and differs_from(first, below, is_expected):
            if not all(map(str.isascii, typed)):
                self.account.repairs[f"lines taken for a header ({' '.join(typed)[:40]})"] += 1
            return first
        is_chinese = not all(str(cell).isascii() for row in below for cell in row.cells)
        if self.keeps_empty_rows and not is_lines and is_chinese and all(map(is_identifier, typed)):
            raise sheet.error(first.number, f"{' '.join(typed)[:40]!r} may be a header. {_HEADER_CURE}")
        return None

    def _may_be_a_text(self, row: Row) -> bool:
        """In a file with a text a line, a word such as 问题 is as likely a text as a column's name."""
        name = row.cells[0].strip()
        is_a_name = name.isascii() or name in (*self.names, "文本", "句子")
        return self.keeps_empty_rows and len(row.cells) == 1 and not is_a_name

    def _records(self, sheet: Sheet, rows: list[Row], header: Row | None, allows_notes: bool) -> list[Node]:
        """In a workbook, a note beside the table shifts no cell, as a stray delimiter does."""
        body = self._body(sheet, self.account.enter(rows), header)
        sample = spread([row for row in body if row.cells])
        if not sample:
            raise UserError(f"{sheet} has a header and no rows.")
        usual = Counter(row.width for row in sample).most_common(1)[0][0]
        names = header.cells if header else [None] * min(usual, max(len(row.cells) for row in sample))
        columns = dict(enumerate(column_names(names)))
        for row in body if allows_notes else ():
            beside = enumerate(row.cells[len(names) :], len(names))
            columns |= {at: str(at + 1) for at, cell in beside if cell is not None}
        Unpacking(sheet).add(cells=len(body) * len(columns))
        places = sorted(columns.items())
        width = max(columns) + 1
        # A last column that is mostly empty would hide a stray delimiter, but for the row's own width.
        ends_empty = 2 * sum(len(row.cells) < width for row in sample) > len(sample)
        has_room = ends_empty and usual == width and not allows_notes
        records = []
        for row in body:
            count = row.width if has_room and len(row.cells) == width else len(row.cells)
            if count > width:
                cure = "Put a text that holds the delimiter in double quotes."
                self.account.skip(sheet.error(row.number, f"the row has {count} cells for {width} columns. {cure}"))
            else:
                records.append(Node({name: row.at(at) for at, name in places}, sheet, row.number))
        for name in columns.values():
            _parse_lists(records, name, self.dialect.is_lenient)
        has_index = header is not None and header.cells[0] is None  # pandas leaves the index's column unnamed
        index = [record.value["1"] for record in records] if has_index else []
        return with_index(records, index if are_codes(index) and None not in index else [])

    def _body(self, sheet: Sheet, rows: list[Row], header: Row | None) -> list[Row]:
        """The rows that are examples. In a file to predict an empty row is one, so that the later ids stay right."""
        names = set(header.cells) if header and header.filled > 1 else None
        body = []
        for row in rows:
            if header and row.number <= header.number:
                is_title = row.cells and row.number < header.number
                if is_title and self.keeps_empty_rows and not self.dialect.header:
                    raise sheet.error(
                        row.number,
                        f"this row lies above the header, in {sheet.unit} {header.number}, and would get no answer. "
                        "Move it below, or if it is a title, set data.header=true (for predict, --header).",
                    )
                self.account.pass_over(1, "rows above the header skipped" if is_title else None)
            elif not row.cells and not self.keeps_empty_rows:
                self.account.pass_over(1)
            elif header and row.cells == header.cells and not (self.keeps_empty_rows and len(row.cells) == 1):
                self.account.pass_over(1, "repeated headers skipped")
            elif names and row.at(0) in names and set(row.cells) == names:
                raise sheet.error(row.number, "a second header has the columns in another order. Split the file here.")
            else:
                body.append(row)
        return body


def _without_leftovers(text: str) -> str:
    """Joined files leave byte-order marks, DOS an end mark, Markdown a fence, and writers on Windows a second CR."""
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    text = _EXCELS_HINT.sub("", re.sub(r"(?<=\n)\ufeff", "", text)).removesuffix("\x1a")
    return text.replace("\r\r\n", "\r\n") if text.count("\r\r\n") == text.count("\n") else text


def _as_one_cell(row: Row, delimiter: str) -> Row:
    """Where there is one column, a delimiter can only be a part of the text."""
    return as_row(row.number, [delimiter.join(cell or "" for cell in row.cells)]) if row.width > 1 else row


def _without_empty_end(rows: list[Row], keeps_quoted: bool) -> list[Row]:
    """Spreadsheets and editors leave empty rows below a table. In one column, `""` is written on purpose."""
    end = len(rows)
    while not rows[end - 1].cells and not (keeps_quoted and rows[end - 1].width):
        end -= 1
    return rows[:end]


def _have_the_same_columns(first: Node, second: Node) -> bool:
    """But for notes beside the table, which go by their numbers."""
    return all(name.isdecimal() for name in first.value.keys() ^ second.value.keys())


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


def _parse_lists(records: list[Node], name: str, is_lenient: bool) -> None:
    """Only where most of the column is such. A single text may look like a list, and a single list be typed over."""
    parse = cache(as_literal)
    filled = [record.value for record in records if record.value[name] is not None]
    sample = [parse(row[name]) is not None for row in (filled if is_lenient else spread(filled))]
    if all(sample) if is_lenient else 2 * sum(sample) > len(sample):
        for row in filled:
            if (parsed := parse(row[name])) is not None:
                row[name] = parsed
