"""The formats of a table, by the ending of a file's name."""

from clue_ft.reports.formats import as_csv, as_markdown, as_terminal
from clue_ft.reports.latex import as_latex

TABLES = {".md": as_markdown, ".tex": as_latex, ".csv": as_csv, ".txt": as_terminal}
