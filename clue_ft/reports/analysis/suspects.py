"""Training labels that may be wrong, by a cross-validation's out-of-fold answers, and a spreadsheet to mend them in."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clue_ft.data.examples import Answer
from clue_ft.data.io.export import TABLE_ENDINGS, write_table
from clue_ft.data.leaks import copy_hashes
from clue_ft.reports.analysis.subject import Absent, Subject
from clue_ft.results.finished import DEV
from clue_ft.results.outputs import is_report, record_output
from clue_ft.results.protection import check_output
from clue_ft.utils.errors import UserError, require_ending
from clue_ft.utils.values import group_by

_NUMBERS_LISTED = 0.05  # of a regression's rows, none of which is exactly right
_ADDED_COLUMNS = ("suggested", "label_probability", "note")


class Suspect(NamedTuple):
    row: int
    suggested: Answer
    probability: float | None  # that the model gives the present label


def find_suspects(subject: Subject) -> list[Suspect]:
    """The rows that the seeds' average answers otherwise, those whose label it finds least likely first."""
    _require_folds(subject)
    answer_type, scores, examples = subject.answer_type, subject.average, subject.examples
    answers = answer_type.decode(scores)
    marks = subject.metric.example_scores(answers, examples)
    rows = np.flatnonzero(marks < 1).tolist()
    if (likelihood := answer_type.gold_probabilities(scores, examples)) is not None:
        return [Suspect(row, answers[row], likelihood.item(row)) for row in sorted(rows, key=likelihood.item)]
    if answer_type.continuous:
        rows = sorted(rows, key=marks.item)[: max(1, round(_NUMBERS_LISTED * len(examples)))]
    else:
        rows.sort(key=answer_type.confidences(scores).item, reverse=True)
    return [Suspect(row, answers[row], None) for row in rows]


def find_conflicts(subject: Subject) -> list[list[int]]:
    """The rows of each example that occurs several times, and not always with the same answer."""
    _require_folds(subject)
    copies = group_by(range(len(subject.examples)), copy_hashes(subject.examples).item).values()
    return [rows for rows in copies if len({subject.examples[row].gold for row in rows}) > 1]


def described(subject: Subject, suspect: Suspect) -> dict[str, Any]:
    """Labels are written as the training file writes them."""
    example, to_json = subject.examples[suspect.row], subject.answer_type.to_json
    return {
        "id": example.id,
        "label": to_json(example, example.reference),
        "suggested": to_json(example, suspect.suggested),
        "label_probability": suspect.probability,
        "text": example.excerpt(),
    }


def write_spreadsheet(subject: Subject, file: Path) -> None:
    """Every row of the training file with its own columns, the suspects first. No label is changed."""
    require_ending(file, TABLE_ENDINGS)
    try:
        suspects, conflicts = find_suspects(subject), find_conflicts(subject)
    except Absent as reason:
        raise UserError(str(reason)) from None
    source = subject.access.rows(subject.run.parts[0], "train")
    if not source.cells:
        raise UserError("The training file has no row for each example, so mend it by the ids that --json lists.")
    places = source.places_of(subject.examples)
    added: dict[int, dict[str, Any]] = {}
    for suspect in suspects:
        suggested = subject.answer_type.to_cell(subject.examples[suspect.row], suspect.suggested)
        probability = None if suspect.probability is None else round(suspect.probability, 4)
        added[places[suspect.row]] = {"suggested": suggested, "label_probability": probability}
    for number, rows in enumerate(conflicts, 1):
        for row in rows:
            added.setdefault(places[row], {})["note"] = f"conflict {number}"
    own = list(dict.fromkeys(name for row in source.cells for name in row))
    names = {name: _unused(name, own) for name in _ADDED_COLUMNS}
    order = dict.fromkeys([*added, *range(len(source.cells))])
    grid = [[*map(source.cells[at].get, own), *map(added.get(at, {}).get, _ADDED_COLUMNS)] for at in order]
    check_output(file, subject.run.parts, replaces=[is_report])
    write_table(file, [*own, *names.values()], grid)
    record_output(file, "report")


def _unused(name: str, taken: list[str]) -> str:
    return _unused(f"{name}_new", taken) if name in taken else name


def _require_folds(subject: Subject) -> None:
    if subject.split != DEV or not subject.run.config["data.folds"]:
        raise Absent("Only a cross-validation shows wrong labels. Train with data.folds=5, and name its folder.")
