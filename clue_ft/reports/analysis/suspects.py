"""Training labels that may be wrong, by a cross-validation's out-of-fold answers."""

from typing import Any, NamedTuple

import numpy as np

from clue_ft.data.examples import Answer
from clue_ft.data.leaks import copy_hashes
from clue_ft.reports.analysis.subject import Absent, Subject
from clue_ft.results.finished import DEV
from clue_ft.utils.values import group_by

_NUMBERS_LISTED = 0.05  # of a regression's rows, none of which is exactly right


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
    """Labels are written as `predict` writes them."""
    example, to_json = subject.examples[suspect.row], subject.answer_type.to_json
    return {
        "id": example.id,
        "label": to_json(example, example.reference),
        "suggested": to_json(example, suspect.suggested),
        "label_probability": suspect.probability,
        "text": example.excerpt(),
    }


def _require_folds(subject: Subject) -> None:
    if subject.split != DEV or not subject.run.config["data.folds"]:
        raise Absent("Only a cross-validation shows wrong labels. Train with data.folds=5, and name its folder.")
