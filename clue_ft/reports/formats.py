"""A table as text. Names and paths come from users, so each format escapes what it would otherwise act on."""

import re
from collections.abc import Callable

from tabulate import LATEX_ESCAPE_RULES, tabulate

from clue_ft.data.io.export import defused, delimited
from clue_ft.reports.table import Cell, Table

# Control characters, line separators, and the marks that reverse the direction of what follows.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# Beyond what tabulate escapes. After the \\ that ends a row, [ and * would be read as its options.
_LATEX_EXTRA = str.maketrans({"|": r"\textbar{}", "±": r"$\pm$", "[": "{[}", "*": "{*}"})


def show_cell(cell: Cell | None) -> str:
    if cell is None:
        return ""
    spread = "" if cell.sd is None else f" ± {cell.sd:.2f}"
    return f"{cell.mean:.2f}{spread}" + (f" ({cell.seeds})" if cell.seeds else "") + "*" * cell.marked


def visible(text: str) -> str:
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_terminal(table: Table) -> str:
    return _tabulate(table, visible, "simple") + "\n\n" + "".join(f"{visible(note)}\n" for note in table.notes)


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        text = re.sub(r"[\\`*_\[\]|~$]|(?<=\w):(?=//)", r"\\\g<0>", visible(text))
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    return _tabulate(table, escape, "pipe") + "\n\n" + "".join(f"- {escape(note)}\n" for note in table.notes)


def as_latex(table: Table) -> str:
    lines = _tabulate(table, visible, "latex_booktabs").splitlines()
    if 0 < (published := sum(row.published for row in table.rows)) < len(table.rows):
        lines.insert(-2 - published, r"\midrule")
    notes = visible(" ".join(table.notes)).translate(str.maketrans(LATEX_ESCAPE_RULES))
    text = "\n".join([*lines, "", rf"{{\footnotesize {notes}\par}}", ""])
    return "% Needs \\usepackage{booktabs}, and ctex for Chinese text.\n" + text.translate(_LATEX_EXTRA)


def as_csv(table: Table) -> str:
    """Four columns for each score, so that numbers stay numbers."""

    def escape(text: str) -> str:
        return defused(visible(text))

    def fields(cell: Cell | None) -> list[object]:
        if cell is None:
            return [None] * 4
        data = "limited or unofficial" if cell.marked else None
        return [round(cell.mean, 4), None if cell.sd is None else round(cell.sd, 4), cell.seeds, data]

    parts = ("", "_sd", "_seeds", "_data")
    heading = [*table.labels, *(escape(column + part) for column in table.columns for part in parts)]
    rows = (
        [*map(escape, row.labels), *(f for name in table.columns for f in fields(row.cells.get(name)))]
        for row in table.rows
    )
    return delimited([heading, *rows])


BY_ENDING = {".md": as_markdown, ".tex": as_latex, ".csv": as_csv, ".txt": as_terminal}


def _grid(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [[*row.labels, *(show_cell(row.cells.get(name)) for name in table.columns)] for row in table.rows]
    return [[escape(text) for text in row] for row in [[*table.labels, *table.columns], *rows]]


def _tabulate(table: Table, escape: Callable[[str], str], style: str) -> str:
    heading, *rows = _grid(table, escape)
    return tabulate(rows, heading, style, disable_numparse=True)
