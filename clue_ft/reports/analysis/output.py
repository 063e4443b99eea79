"""Writing an analysis as text, Markdown or LaTeX, and its charts as files."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tabulate import tabulate

from clue_ft.reports.analysis.analysis import Analysis
from clue_ft.reports.analysis.parts import Part, heading, parts
from clue_ft.reports.formats import markdown_text, visible
from clue_ft.reports.latex import FLOATS_NEED, escape, latex_float, latex_row
from clue_ft.results.naming import safe_name
from clue_ft.results.outputs import is_figure, is_report, record_output
from clue_ft.results.protection import check_output
from clue_ft.utils.errors import require_ending
from clue_ft.utils.files import write_text

if TYPE_CHECKING:
    from clue_ft.reports.charts import Chart

_WIDEST_CELL = 40  # characters of a text, outside the page and the DataFrames
_ROWS_ON_A_PAGE = 35  # since a float cannot break


def as_terminal(analysis: Analysis) -> str:
    blocks = [visible(f"{heading(analysis)}. {_caveats(analysis)}".strip())]
    for part in parts(analysis):
        if part.rows:
            blocks.append(f"{visible(part.title)}\n{_grid(part, visible, 'simple')}\n{visible(part.note)}")
        else:
            blocks.append(visible(f"{part.title}: {part.note}"))
    return "\n\n".join(blocks) + "\n"


def as_markdown(analysis: Analysis) -> str:
    blocks = [f"# {markdown_text(heading(analysis))}", markdown_text(_caveats(analysis))]
    for part in parts(analysis):
        blocks += [f"## {markdown_text(part.title)}", _grid(part, markdown_text, "pipe"), markdown_text(part.note)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_latex(analysis: Analysis) -> str:
    """A float for each table of scores. Lists of examples are left out, since a paper picks its own."""
    floats = []
    for part in parts(analysis):
        if part.rows and "text" not in part.rows[0]:
            caption = escape(f"{part.title}, for {heading(analysis)}. {part.note} {_caveats(analysis)}".strip())
            cells = _cells(part)
            alignment = "l".ljust(len(cells[0]), "r")
            header, *body = (latex_row(map(escape, row)) for row in cells)
            for start in range(0, len(body), _ROWS_ON_A_PAGE):
                floats.append(latex_float(caption, alignment, header, body[start : start + _ROWS_ON_A_PAGE]))
    return "\n".join([FLOATS_NEED, *floats])


FORMATS = {".txt": as_terminal, ".md": as_markdown, ".tex": as_latex}


def check_format(file: Path) -> None:
    require_ending(file, FORMATS, "For a page, use `clue-ft report RUNS --output report.html`.")


def write_analysis(analysis: Analysis, file: Path) -> None:
    check_output(file, analysis.subject.run.parts, replaces=[is_report])
    write_text(file, FORMATS[file.suffix.lower()](analysis))
    record_output(file, "report")


def charts_of(analysis: Analysis, colour: int = 0) -> list["Chart"]:
    from clue_ft.reports import charts  # which imports matplotlib

    if not (calibrated := analysis.calibration):
        return []
    reliability = [(row["confidence"], row["accuracy"], row["share"]) for row in calibrated.reliability]
    coverage = charts.Series([(row["coverage"], row["accuracy"]) for row in calibrated.coverage], colour)
    line = charts.line_chart("coverage", "accuracy", [coverage])
    return [charts.reliability_chart(reliability, colour), *filter(None, [line])]


def save_charts(analysis: Analysis, folder: Path, kind: str) -> Iterator[Path]:
    for chart in charts_of(analysis):
        file = folder / safe_name(f"{analysis.subject.run.task}-{chart.y_label}-by-{chart.x_label}.{kind}")
        check_output(file, analysis.subject.run.parts, replaces=[is_figure])
        chart.save(file, {})
        record_output(file, "figure")
        yield file


def _caveats(analysis: Analysis) -> str:
    return f"Note: {'; '.join(analysis.caveats)}." if analysis.caveats else ""


def _cells(part: Part) -> list[list[str]]:
    headings = list(dict.fromkeys(key for row in part.rows for key in row))
    return [headings, *([row.get(key, "") for key in headings] for row in part.rows)]


def _grid(part: Part, escaped: Callable[[str], str], style: str) -> str:
    def short(text: str) -> str:
        text = text.replace("\n", " / ")
        return text if len(text) <= _WIDEST_CELL or "text" not in part.rows[0] else f"{text[: _WIDEST_CELL - 1]}…"

    grid = [[escaped(short(text)) for text in row] for row in _cells(part)]
    return tabulate(grid, "firstrow", style, disable_numparse=True) if part.rows else ""
