"""Precision, recall and F1 of each class or type of entity, and the confusion matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from clue_ft.data.examples import Answer
from clue_ft.reports.analysis.subject import Absent, Subject

_LARGEST_MATRIX = 20
_OTHERS = "…"
_NOTHING = -1  # on the side of a decision that lacks it


class Confusion(NamedTuple):
    labels: list[str]
    counts: list[list[int]]  # [gold, predicted], summed over the seeds
    merged: int  # labels that the last row and column stand for together, if there were too many to show


def per_class(subject: Subject) -> dict[str, dict[str, float]]:
    """In percent, as the mean over the seeds. A class that is neither gold nor ever predicted is left out."""
    decisions = subject.answer_type.decisions
    if decisions(subject.examples[0].gold) is None:
        raise Absent("The answers have no classes.")
    golds = [decisions(example.gold) or set() for example in subject.examples]
    by_seed = [[decisions(answer) or set() for answer in answers] for answers in subject.answers]
    labels = _in_order(subject, {name for side in (golds, *by_seed) for made in side for name, _ in made})
    numbers = {label: number for number, label in enumerate(labels)}
    tables = []
    for predictions in by_seed:
        pairs = [
            [numbers[decision[0]] if decision in side else _NOTHING for side in (gold, predicted)]
            for gold, predicted in zip(golds, predictions, strict=True)
            for decision in gold | predicted
        ]
        true, found = np.array(pairs).reshape(-1, 2).T
        if not pairs:
            raise Absent("Neither the gold answers nor the model mark anything.")
        tables.append(precision_recall_fscore_support(true, found, labels=range(len(labels)), zero_division=0))
    return {
        label: {"precision": 100 * precision, "recall": 100 * recall, "f1": 100 * f1, "support": round(support)}
        for label, (precision, recall, f1, support) in zip(labels, np.mean(tables, axis=0).T.tolist(), strict=True)
    }


def confusion(subject: Subject) -> Confusion:
    def classes(answers: Sequence[Answer]) -> list[str]:
        return [name for answer in answers for name, _ in subject.answer_type.decisions(answer) or ()]

    if subject.answer_type.class_of(subject.examples[0].gold) is None:
        raise Absent("An answer is not one class.")
    gold = classes([example.gold for example in subject.examples]) * len(subject.answers)
    predicted = classes([answer for answers in subject.answers for answer in answers])
    labels = _in_order(subject, {*gold, *predicted})
    if len(labels) == 1:
        return Confusion(labels, [[len(gold)]], 0)
    counts = confusion_matrix(gold, predicted, labels=labels)
    if len(labels) <= _LARGEST_MATRIX:
        return Confusion(labels, counts.tolist(), 0)
    errors = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    worst = np.sort(np.argsort(-errors, kind="stable")[: _LARGEST_MATRIX - 1])
    kept = np.eye(len(labels), dtype=int)[worst]  # [shown, labels]
    merging = np.vstack([kept, 1 - kept.sum(axis=0)])
    shown = [*(labels[number] for number in worst), _OTHERS]
    return Confusion(shown, (merging @ counts @ merging.T).tolist(), len(labels) - len(worst))


def _in_order(subject: Subject, found: set[str]) -> list[str]:
    """That of the task's labels. Options have none, and go by their number."""
    listed = [label for label in subject.answer_type.task.labels if label in found]
    return listed + sorted(found - set(listed), key=lambda name: (len(name), name))
