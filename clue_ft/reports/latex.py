"""A table as LaTeX. One against a baseline is a whole float, with its caption, for a paper to take as it is."""

from collections.abc import Iterable

from tabulate import LATEX_ESCAPE_RULES

from clue_ft.reports.formats import doubts, tabulated, visible
from clue_ft.reports.significance import LEVEL
from clue_ft.reports.table import Cell, Table

FLOATS_NEED = r"% Needs \usepackage{booktabs,graphicx}, and ctex for Chinese text."

# Beyond what tabulate escapes. After the \\ that ends a row, [ and * would be read as its options.
_EXTRA = {"|": r"\textbar{}", "±": r"$\pm$", "[": "{[}", "*": "{*}"}
_MARKS = {0.01: r"\ddagger", LEVEL: r"\dagger"}


def as_latex(table: Table) -> str:
    if table.baseline:
        return _as_float(table)
    lines = tabulated(table, visible, "latex_booktabs").translate(str.maketrans(_EXTRA)).splitlines()
    if 0 < (published := sum(row.published for row in table.rows)) < len(table.rows):
        lines.insert(-2 - published, r"\midrule")
    notes = rf"{{\footnotesize {escape(' '.join(table.notes))}\par}}"
    return "\n".join([r"% Needs \usepackage{booktabs}, and ctex for Chinese text.", *lines, "", notes, ""])


def _as_float(table: Table) -> str:
    rivals = {name: [row.cells[name] for row in table.rows if name in row.cells] for name in table.columns}
    best = {name: max((c.mean for c in cells if not c.apart), default=0) for name, cells in rivals.items()}
    body: list[str] = []
    for row in table.rows:
        cells = {name: row.cells.get(name) for name in table.columns}
        scores = [_score(cell, best[name]) if cell else "" for name, cell in cells.items()]
        if body:
            body.append(r"\addlinespace")
        body.append(latex_row([*map(escape, row.labels), *scores]))
        if any(gaps := [_gap(cell) if cell else "" for cell in cells.values()]):
            body.append(latex_row([""] * len(row.labels) + gaps))
    tested = any(cell.gap and cell.gap.p is not None for row in table.rows for cell in row.cells.values())
    marks = "; ".join(f"${mark}$: $p < {level}$" for level, mark in reversed(_MARKS.items()))
    legend = "The best mean is in bold." + (f" {marks}." if tested else "")
    caption = " ".join([escape(table.notes[0]), legend, *map(escape, table.notes[1:])])
    alignment = "l" * len(table.labels) + "c" * len(table.columns)
    header = latex_row(map(escape, (*table.labels, *table.columns)))
    kind = "table*" if len(table.columns) > 3 else "table"
    return "\n".join([FLOATS_NEED, latex_float(caption, alignment, header, body, kind, label="tab:study")])


def latex_float(
    caption: str, alignment: str, header: str, body: list[str], kind: str = "table", label: str = ""
) -> str:
    """It shrinks to the width of the text if it must. All arguments are LaTeX."""
    return "\n".join(
        [
            rf"\begin{{{kind}}}[t]",
            r"\centering",
            rf"\caption{{{caption}}}",
            rf"\label{{{label}}}\smallskip" if label else r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            header,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\end{{{kind}}}",
            "",
        ]
    )


def latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _score(cell: Cell, best: float) -> str:
    mean = f"{cell.mean:.2f}"
    p = cell.gap.p if cell.gap else None
    marks = next((mark for level, mark in _MARKS.items() if p is not None and p < level), "")
    if cell.marked:
        marks += "*"
    parts = [
        rf"\mathbf{{{mean}}}" if mean == f"{best:.2f}" and not cell.apart else mean,
        "" if cell.sd is None else rf" \pm {cell.sd:.2f}",
        f"^{{{marks}}}" if marks else "",
    ]
    remarks = ", ".join(doubts(cell))
    return f"${''.join(parts)}$" + (rf" {{\scriptsize ({remarks})}}" if remarks else "")


def _gap(cell: Cell) -> str:
    if (gap := cell.gap) is None:
        return ""
    interval = "" if gap.low is None else rf"\ [{gap.low:+.2f}, {gap.high:+.2f}]"
    return rf"{{\scriptsize ${gap.delta:+.2f}{interval}$}}"


def escape(text: str) -> str:
    return visible(text).translate(str.maketrans(LATEX_ESCAPE_RULES | _EXTRA))
