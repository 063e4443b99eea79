"""The training file as a spreadsheet, with its suspect labels on top, for a person to correct and train on again."""

import logging
from pathlib import Path
from typing import Any

from clue_ft.data.io.export import REMARK, TABLE_ENDINGS, write_table
from clue_ft.reports.analysis.subject import Absent, Subject
from clue_ft.reports.analysis.suspects import find_conflicts, find_suspects
from clue_ft.results.dev import SourceRows
from clue_ft.results.outputs import is_report, record_output
from clue_ft.results.protection import check_output
from clue_ft.utils.errors import UserError, require_ending, some

_ADDED = ("suggested", "label_probability", "note")
_SERIES = ("options", "labels")  # roles that have several columns, where the others' names are alternatives

Row = dict[str, Any]

log = logging.getLogger(__name__)


def write_spreadsheet(subject: Subject, file: Path) -> None:
    """No label is changed."""
    require_ending(file, TABLE_ENDINGS)
    source = subject.access.rows(subject.run.parts[0], "train")
    if not source.cells:
        raise UserError("The training file has no row for each example, so mend it by the ids that --json lists.")
    fields = subject.run.folder.config().task.fields
    label = _column_of("label", fields)
    rows = [_with_common_names(row, fields) for row in source.cells]
    if subject.answer_type.class_of(subject.examples[0].gold) is not None:
        rows = [_with_plain_class(row, label) for row in rows]
    try:
        remarks = _remarks(subject, source, [row.get(label) for row in rows])
    except Absent as reason:
        raise UserError(str(reason)) from None
    columns = list(dict.fromkeys(name for row in rows for name in row))
    order = dict.fromkeys([*remarks, *range(len(rows))])
    grid = [[*map(rows[at].get, columns), *map(remarks.get(at, {}).get, _ADDED)] for at in order]
    check_output(file, subject.run.parts, replaces=[is_report])
    write_table(file, [*columns, *(name + REMARK for name in _ADDED)], grid)
    record_output(file, "report")
    if broken := len(source.faults) - source.examples.count(None):
        log.warning("%s lacks %d of the rows, which are too broken to read. %s", file, broken, some(source.faults))


def _with_common_names(row: Row, fields: dict[str, list[str]]) -> Row:
    """Each role gets one named column, also where files name it differently or have no header."""
    renamed = {}
    for role, names in fields.items():
        present = next((name for name in names if name in row), None)
        common = _column_of(role, fields)
        if role not in _SERIES and present and common not in row:
            renamed[present] = common
    return {renamed.get(name, name): cell for name, cell in row.items()}


def _with_plain_class(row: Row, label: str) -> Row:
    """Layouts such as fastText's give it as a list of one."""
    match row.get(label):
        case [only]:
            return row | {label: only}
    return row


def _column_of(role: str, fields: dict[str, list[str]]) -> str:
    return next((name for name in fields.get(role, ()) if not name.isdecimal()), role)


def _remarks(subject: Subject, source: SourceRows, labels: list[Any]) -> dict[int, Row]:
    """The added cells, by row, in the order in which to show those rows."""
    places = source.places_of(subject.examples)
    remarks: dict[int, Row] = {}
    for suspect in find_suspects(subject):
        place = places[suspect.row]
        # Written as the label is, so that it can be pasted over it.
        is_list = isinstance(labels[place], list) and subject.answer_type.task.answer == "labels"
        write = subject.answer_type.to_json if is_list else subject.answer_type.to_cell
        suggested = write(subject.examples[suspect.row], suspect.suggested)
        probability = None if suspect.probability is None else round(suspect.probability, 4)
        remarks[place] = {"suggested": suggested, "label_probability": probability}
    for number, copies in enumerate(find_conflicts(subject), 1):
        for copy in copies:
            remarks.setdefault(places[copy], {})["note"] = f"conflict {number}"
    return remarks | {at: {"note": "unusable, so skipped"} for at, made in enumerate(source.examples) if made is None}
