"""A table as text. Names and paths come from users, so each format escapes what it would otherwise act on."""

import re
from collections.abc import Callable
from typing import Any

from tabulate import tabulate

from clue_ft.data.io.export import defused, delimited
from clue_ft.reports.significance import LEVEL
from clue_ft.reports.table import Cell, Gap, Table

# Control characters, line separators, and the marks that reverse the direction of what follows.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def show_cell(cell: Cell | None) -> str:
    if cell is None:
        return ""
    spread = "" if cell.sd is None else f" ± {cell.sd:.2f}"
    remarks = ", ".join(([str(cell.seeds)] if cell.seeds else []) + doubts(cell))
    return f"{cell.mean:.2f}{spread}" + (f" ({remarks})" if remarks else "") + ("*" if cell.marked else "")


def doubts(cell: Cell) -> list[str]:
    """What inflates the score, in the words that every format puts beside it."""
    found = [f"best of {cell.tried}"] if cell.tried > 1 else []
    return [*found, "leaked"] if cell.leaked else found


def visible(text: str) -> str:
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_terminal(table: Table) -> str:
    return tabulated(table, visible, "simple") + "\n\n" + "".join(f"{visible(note)}\n" for note in table.notes)


def markdown_text(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|~$]|(?<=\w):(?=//)", r"\\\g<0>", visible(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def as_markdown(table: Table) -> str:
    notes = "".join(f"- {markdown_text(note)}\n" for note in table.notes)
    return f"{tabulated(table, markdown_text, 'pipe')}\n\n{notes}"


def as_records(table: Table) -> list[dict[str, Any]]:
    """Several fields for each score, so that numbers stay numbers."""
    any_best_of = any(cell.tried > 1 for row in table.rows for cell in row.cells.values())

    def fields(cell: Cell | None) -> dict[str, Any]:
        values = {
            "": cell and cell.mean,
            "_sd": cell and cell.sd,
            "_seeds": cell and cell.seeds,
            "_data": cell and _data_remark(cell),
        }
        if any_best_of or table.baseline:
            values["_configs"] = cell and cell.tried
        if table.baseline:
            values |= {f"_{name}": getattr(cell and cell.gap, name, None) for name in Gap._fields}
        return values

    return [
        dict(zip(table.labels, row.labels, strict=True))
        | {name + part: value for name in table.columns for part, value in fields(row.cells.get(name)).items()}
        for row in table.rows
    ]


def _data_remark(cell: Cell) -> str | None:
    if cell.leaked:
        return "leaked"
    return "limited or unofficial" if cell.marked else None


def as_csv(table: Table) -> str:
    def field(value: Any) -> Any:
        if isinstance(value, float):
            return round(value, 4) if abs(value) >= 0.001 else float(f"{value:.2g}")  # a small p is not 0
        return defused(visible(value)) if isinstance(value, str) else value

    records = as_records(table)
    return delimited([list(map(field, row)) for row in [records[0], *(record.values() for record in records)]])


def differences(table: Table) -> list[list[str]]:
    """A heading, and a line for each difference from the baseline. Empty if there is none."""
    lines = [
        [*row.labels, name, f"{gap.delta:+.2f}", show_interval(gap), _show_p(gap.p_raw), _show_p(gap.p), _verdict(gap)]
        for row in table.rows
        for name in table.columns
        if name in row.cells and (gap := row.cells[name].gap)
    ]
    return [[*table.labels, "task", "difference", "95% interval", "raw p", "Holm p", ""], *lines] if lines else []


def show_interval(gap: Gap) -> str:
    return "" if gap.low is None else f"{gap.low:+.2f} to {gap.high:+.2f}"


def _show_p(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def _verdict(gap: Gap) -> str:
    if gap.p is None:
        return "not tested"
    return "" if gap.p >= LEVEL else "better" if gap.delta > 0 else "worse"


def tabulated(table: Table, escape: Callable[[str], str], style: str) -> str:
    scores = [[*row.labels, *(show_cell(row.cells.get(name)) for name in table.columns)] for row in table.rows]
    grids = filter(None, ([[*table.labels, *table.columns], *scores], differences(table)))
    escaped = ([[escape(text) for text in row] for row in grid] for grid in grids)
    return "\n\n".join(tabulate(grid, "firstrow", style, disable_numparse=True) for grid in escaped)
