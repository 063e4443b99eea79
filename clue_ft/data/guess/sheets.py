"""Which sheets of a workbook hold its examples."""

from clue_ft.data.account import Account
from clue_ft.data.guess.header import find_header, usual_width
from clue_ft.data.io.text import Dialect, File
from clue_ft.data.io.workbook import Page
from clue_ft.utils.errors import UserError, some, unknown

_ALL = "all"


def choose_sheets(
    file: File, pages: list[Page], names: list[str], dialect: Dialect, account: Account, to_predict: bool
) -> list[Page]:
    """Hidden sheets are passed over. In labelled data, so are those without a header that are too narrow."""
    titles = [page.title for page in pages]
    if dialect.sheet in titles:
        return [pages[titles.index(dialect.sheet)]]
    visible = {page.title: [row for row in page.rows if row.cells] for page in pages if not page.is_hidden}
    if not visible:
        raise UserError(f"{file} is empty.")
    headed = [title for title, rows in visible.items() if find_header(rows, names) is not None]
    first = next(iter(headed or visible))
    width = 0 if to_predict else usual_width(visible[first])  # one column is enough to hold texts
    tables = [title for title, rows in visible.items() if title in headed or usual_width(rows) >= width]
    if dialect.is_lenient and not dialect.sheet:
        tables = [first]
    if len(tables) > 1 and dialect.sheet not in (None, _ALL):  # with one table, the name is meant for another file
        raise UserError(f"{file}: {unknown('sheet', str(dialect.sheet), titles)}")
    if len(tables) > 1 and not dialect.sheet:
        raise UserError(
            f"{file} has tables on {len(tables)} sheets: {some(map(repr, tables), 10)}. {sheet_cure(first)} "
            f"To read them as one, name {_ALL!r} instead."
        )
    for page in pages:
        if page.title not in tables:
            rows = account.enter([row for row in page.rows if row.cells])
            account.pass_over(len(rows), f"rows on the sheet {page.title!r} not read")
    return [page for page in pages if page.title in tables]


def sheet_cure(title: str) -> str:
    return f"Name one, as in data.sheet={title} (for predict, --sheet {title})."
