"""A report as a file, in the format that its name's ending says."""

from pathlib import Path

from clue_ft.reports.formats import as_csv, as_markdown, as_terminal
from clue_ft.reports.latex import as_latex
from clue_ft.reports.table import Study, Table, models_table
from clue_ft.results.outputs import is_report
from clue_ft.results.protection import check_output
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import write_text

_PAGES = (".html", ".htm")
TABLES = {".md": as_markdown, ".tex": as_latex, ".csv": as_csv, ".txt": as_terminal}


def is_page(file: Path) -> bool:
    return file.suffix.lower() in _PAGES


def check_ending(file: Path) -> None:
    if file.suffix.lower() not in (*_PAGES, *TABLES):
        raise UserError(f"Cannot tell a format from {file}. End its name with .html, {', '.join(TABLES)}.")


def write_report(file: Path, study: Study, table: Table, data_dir: str | None, comparison: str | None = None) -> None:
    check_ending(file)
    check_output(file, [part for run in study.runs for part in run.parts], replaces=[is_report])
    if file.suffix.lower() in TABLES:
        write_text(file, TABLES[file.suffix.lower()](table))
        return
    from clue_ft.reports.page import as_page  # which imports matplotlib

    write_text(file, as_page(study, table if table.baseline else models_table(study), data_dir, comparison))
