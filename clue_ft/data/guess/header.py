"""Which row of a table is its header, if any."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import Any

from clue_ft.data.guess.columns import is_obvious, plain
from clue_ft.data.guess.content import Nature, are_numbers, nature_of, spread
from clue_ft.data.guess.quotes import shape
from clue_ft.data.io.records import as_number
from clue_ft.data.io.tables import Row

HEADER_WITHIN = 20  # rows that are not empty
_FEW_ROWS = 4
_SHORT_NAME = 5  # characters
_ROWS_SEEN = 200


def find_header(rows: list[Row], names: list[str]) -> int | None:
    """The early row with the most known names, among rows that are not empty. No example lies above it.

    One name alone may be chance, unless only narrower rows lie above it.
    """
    usual = usual_width(rows)
    best = (0, 0)
    place = None
    widest = 0
    for at, row in enumerate(rows[:HEADER_WITHIN]):
        known = known_cells(row, names)
        width = row.filled
        if place is not None and best[1] >= usual and not _replaces(row, rows[place], names):
            continue
        is_title = width == 1 and usual > 2
        stands_out = known and width > widest and not is_title
        is_named = len(_known_words(row, names)) > 0 and known > 1
        is_candidate = is_named or (stands_out and not _is_a_value(row, rows[at + 1 :], names))
        if is_candidate and (known, width) > best and not _are_examples(rows[:at], rows[at + 1 :], usual):
            best = (known, width)
            place = at
        widest = max(widest, width)
    return place


def known_cells(row: Row, names: list[str]) -> int:
    return len(_known(row, names))


def usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows[:_ROWS_SEEN])
    return max(widths, key=lambda width: (widths[width], width))


def differs_from(row: Row, below: Sequence[Row], is_expected: bool) -> bool:
    """Whether a row of unknown words is a header. A word above numbers shows it. If one is expected, less will do."""
    columns = [
        (cell, values)
        for at, cell in enumerate(row.cells)
        if (values := [value for other in below if (value := other.at(at)) is not None])
    ]
    texts = [(cell, values) for cell, values in columns if cell and nature_of(values) is Nature.TEXT]
    are_names = all(
        is_identifier(cell) or len(cell) <= min(8, 0.6 * median(map(len, values))) for cell, values in texts
    )
    above_numbers = [cell for cell, values in columns if cell and len(values) > 2 and are_numbers(values)]
    if any(re.match(r"[^\W\d]", cell) for cell in above_numbers):
        return are_names or all(len(cell) <= _SHORT_NAME for cell, _ in texts)
    if all(cell == str(at) for at, cell in enumerate(filter(None, row.cells))) and len(below) >= _FEW_ROWS:
        return bool(texts)  # pandas' 0, 1, 2
    if not is_expected or any(cell in values or as_number(cell) is not None for cell, values in columns):
        return False
    return are_names or len(below) < _FEW_ROWS


def is_identifier(cell: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_]\w*", cell, re.ASCII))


def column_names(header: list[Any]) -> list[str]:
    """A column without a name goes by its number. Two of one name become a choice that the user has to make."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        typed = str(number) if cell is None else str(cell).strip()
        name = next((own for own in (typed, f"{typed}_", f"{typed}__") if own not in names), f"{typed}_{number}")
        while name in names:
            name += f"_{number}"
        names[name] = None
    return list(names)


def _known(row: Row, names: list[str]) -> set[str]:
    given = {plain(name) for name in names if not name.isdecimal()}
    cells = {plain(cell) for cell in row.cells if isinstance(cell, str) and len(cell) < 200}
    return {cell for cell in cells if is_obvious(cell) or cell in given}


def _known_words(row: Row, names: list[str]) -> set[str]:
    """Without the letters of options, which are as often grades or answers."""
    return {cell for cell in _known(row, names) if len(cell) > 1 or not cell.isascii()}


def _replaces(row: Row, header: Row, names: list[str]) -> bool:
    """Whether a header that is as wide as the table is only a title after all, such as `标题,十二月`."""
    is_weak = known_cells(header, names) == 1 and not set(header.cells) & set(names)
    return is_weak and len(_known_words(row, names)) == row.filled


def _are_examples(above: list[Row], below: list[Row], usual: int) -> bool:
    """Whether rows above a header fill the table's columns, and are many or hold values that recur in them."""
    full = [row for row in above if row.filled >= usual]
    seen = {(at, _pattern(cell)) for row in (below[:_ROWS_SEEN] if full else ()) for at, cell in enumerate(row.cells)}
    recurring = [row for row in full if any((at, _pattern(cell)) in seen for at, cell in enumerate(row.cells) if cell)]
    return len(full) > _FEW_ROWS or bool(recurring)


def _pattern(cell: str | None) -> str | None:
    """A title may give a count or a date, so those recur only as they are."""
    return shape(cell) if cell and len(re.findall(r"[^\W\d]", cell)) > 3 else cell


def _is_a_value(row: Row, below: list[Row], names: list[str]) -> bool:
    """Whether the row's known names are only values of their columns, as the class A or 问题 would be."""
    known = _known(row, names)
    places = {at for at, cell in enumerate(row.cells) if isinstance(cell, str) and plain(cell) in known}
    are_letters = not _known_words(row, names) and not set(row.cells) & set(names)
    others = Row(0, [None if at in places else cell for at, cell in enumerate(row.cells)], row.width)
    recurs = any(
        other.at(at) == row.cells[at] and other.cells != row.cells for other in below[:_ROWS_SEEN] for at in places
    )
    if any(name.isdecimal() for name in names):
        return are_letters or recurs
    if len(row.cells) == 1:
        return are_letters
    return (recurs or are_letters) and not differs_from(others, spread(below), is_expected=True)
