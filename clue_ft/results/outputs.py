"""Recognise the files that commands write, by their content. Only these may be replaced by a new output.

Nothing is recorded about an output, so it is recognised after a move, on another machine and from any release.
"""

import csv
import json
import re
import zipfile
from pathlib import Path

from clue_ft.data.io.export import TABLE_ENDINGS

_OPENING_CHARACTERS = 1 << 20
_REPORT = re.compile(
    r"""
      \s*<!doctype\ html>.{0,400}<title>clue_ft\ report</title>
    | %\ Needs\ \\usepackage\{booktabs[,a-z]*\},\ and\ ctex
    | (model|variant|task|step),[^\n]*_sd,[^\n]*_seeds,[^\n]*_data
    | (\|\ )?(model|variant|task|step)\ [^\n]*\n[-:|\ ]+\n.*[Mm]ean\ ±\ sd\ over
    """,
    re.VERBOSE | re.DOTALL,
)
_LAST_COLUMNS = re.compile(r"\0prediction(_new)*(\0(probability|top\d+|p\([^\0]*\))(_new)*)*\Z")
_FIELDS = {"id", "label", "answer", "probability", "probabilities"}
_MATPLOTLIB_SIGNS = (b"%PDF-1.4\n%\xac\xdc \xab\xba", b"tEXtSoftware\0Matplotlib")


def is_report(file: Path) -> bool:
    return bool(_REPORT.match(_opening(file)))


def is_figure(file: Path) -> bool:
    with file.open("rb") as handle:
        opening = handle.read(100)
    return any(sign in opening for sign in _MATPLOTLIB_SIGNS)


def is_predictions(file: Path) -> bool:
    """A table to which the user has added a column at the end, such as of corrections, is no longer one."""
    opening = _opening(file)
    if opening.startswith('{\n "'):  # CMRC's and ChID's submission format, with its unusual indent of 1
        return all(isinstance(answer, str | int) for answer in json.loads(file.read_bytes()).values())
    if opening.startswith('{"id": '):
        row = json.loads(opening.partition("\n")[0])
        return len(row) > 1 and row.keys() <= _FIELDS
    return file.suffix.lower() in TABLE_ENDINGS and bool(_LAST_COLUMNS.search("\0".join(_header(file))))


def is_submission(file: Path) -> bool:
    with zipfile.ZipFile(file) as archive:
        return all(re.fullmatch(r"\w+_predict(_\w+)?\.json", name) for name in archive.namelist())


def is_manifest(file: Path) -> bool:
    return json.loads(file.read_bytes()).keys() >= {"clue_ft", "board", "sha256", "files"}


def _opening(file: Path) -> str:
    with file.open(encoding="utf-8-sig", errors="replace") as handle:
        return handle.read(_OPENING_CHARACTERS)


def _header(file: Path) -> list[str]:
    """A table's column names. A workbook has none here unless its only sheet is the one that `predict` writes."""
    ending = file.suffix.lower()
    if ending == ".parquet":
        import pyarrow.parquet

        return pyarrow.parquet.read_schema(file).names
    if ending == ".xlsx":
        import pandas as pd

        sheets = pd.read_excel(file, sheet_name=None, nrows=0)
        return list(sheets["predictions"]) if list(sheets) == ["predictions"] else []
    with file.open(encoding="utf-8-sig", newline="") as handle:
        return next(csv.reader(handle, delimiter="\t" if ending == ".tsv" else ","))
