"""Lists of examples: every answer, the most confident errors, and what one config fixed and broke."""

from typing import Any

import numpy as np

from clue_ft.reports.analysis.subject import Absent, Subject
from clue_ft.results.dev import slices_of

Rows = list[dict[str, Any]]


def every_answer(subject: Subject) -> Rows:
    """Of the first seed, with the probability of each class or option."""
    answer_type, scores = subject.answer_type, subject.scores[0]
    shares = np.exp(answer_type.log_probabilities(scores))
    confidences, marks = answer_type.confidences(scores).tolist(), subject.marks[0].tolist()
    slices = slices_of(subject.run)
    return [
        subject.shown(row, answer)
        | {"confidence": confidences[row], "mark": marks[row]}
        | dict(zip(slices, getattr(example, "slices", ()), strict=False))
        | {f"p({name})": shares.item(row, at) for at, name in enumerate(answer_type.candidate_names(example))}
        for row, (example, answer) in enumerate(zip(subject.examples, subject.answers[0], strict=True))
    ]


def worst_errors(subject: Subject) -> Rows:
    """Those of the seeds' average, the most confident first. Numbers have no confidence, so the furthest off are."""
    answers = subject.answer_type.decode(subject.average)
    marks = subject.metric.example_scores(answers, subject.examples)
    wrong = np.flatnonzero(marks < 1).tolist()
    if subject.answer_type.continuous:
        return [subject.shown(row, answers[row]) for row in sorted(wrong, key=marks.item)]
    confidences = subject.answer_type.confidences(subject.average).tolist()
    ranked = sorted(wrong, key=lambda row: -confidences[row])
    return [subject.shown(row, answers[row]) | {"confidence": confidences[row]} for row in ranked]


def gained(winner: Subject, loser: Subject) -> Rows:
    """The examples that one gets right with every seed, and the other wrong with every seed, with its wrong answer."""
    if winner.answer_type.continuous:
        raise Absent("A number is never simply right or wrong. The slices show the differences.")
    rows = np.flatnonzero((winner.marks == 1).all(axis=0) & (loser.marks < 1).all(axis=0)).tolist()
    return [loser.shown(row, loser.answers[0][row], key="wrong answer") for row in rows]
