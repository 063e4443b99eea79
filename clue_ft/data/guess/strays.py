"""Refusing rows and labels that would be learnt as something that they are not, such as a row of totals."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import normalized
from clue_ft.data.guess.content import width
from clue_ft.data.io.labels import label_items
from clue_ft.data.io.records import Node, as_number

_RARE = 2  # rows
_LONG_LABEL = 6  # Chinese characters
_FEW_TO_ADD = 8  # rows, among which one may be the sum of the others by chance
_MARKS = re.compile(r"[\W_]+")
_LIST_MARKS = re.compile(r"[,，、;；|┋\n]")
_TOTAL = re.compile(
    r"([合总總小共累][计計]|[总總][分和数數]|汇总|平?均[分值数]?|(sub|grand )?totals?|sum|average|mean)\W*"
)
_LIST_THEM = "If it is a label after all, list all the labels in task.labels."


def refuse_totals(task: TaskConfig, records: Sequence[Node]) -> None:
    """A spreadsheet's row of sums or means, known by its name or by its number."""
    cells = ((record, record.get(*task.fields["label"])) for record in records)
    rows = [(record, number) for record, cell in cells if cell and (number := as_number(cell.value)) is not None]
    counts = Counter(number for _, number in rows)
    total = math.fsum(number for _, number in rows)
    for at, (record, number) in enumerate(rows):
        is_at_an_end = at in (0, len(rows) - 1)
        is_unique = counts[number] == 1
        if not (is_unique or (is_at_an_end and task.answer == "number")):
            continue
        text = _text(task, record)
        is_the_sum = is_at_an_end and is_unique and len(rows) > _FEW_TO_ADD and math.isclose(2 * number, total)
        if text and ((is_the_sum and number) or (len(text) < 20 and _TOTAL.fullmatch(normalized(text)))):
            raise record.error(
                f"{text[:40]!r}, with {number:g}, looks like a total and not an example. Remove the row."
            )


def refuse_texts_as_labels(task: TaskConfig, records: Sequence[Node]) -> None:
    """A label's name is saved with the model and exported, so a text in the wrong cell would be given away."""
    rows = [(record, _labels(task, record)) for record in records]
    counts = Counter(label for _, labels in rows for label in labels)
    usual = {label for label, count in counts.items() if count > _RARE}
    longest = max(_LONG_LABEL, 2 * max(map(width, usual), default=math.inf))

    def has_labels_as_text(record: Node) -> bool:
        items = label_items(_text(task, record), task.separator)
        return bool(items) and usual.issuperset(items)

    swapped = Counter(label for record, labels in rows if has_labels_as_text(record) for label in labels)
    for record, labels in rows:
        for label in labels:
            if swapped[label] == counts[label] or (label not in usual and width(label) > longest):
                raise record.error(f"the label {label[:40]!r} looks like a text. Mend the row. {_LIST_THEM}")


def refuse_joined_labels(task: TaskConfig, records: Sequence[Node]) -> None:
    """A label that is other labels with marks between them, which `task.separator` has not cut apart."""
    known = set(task.labels)
    is_multilabel = task.answer == "labels"

    def is_joined(label: str) -> bool:
        cuts = [_MARKS.split(label), *(label.split(mark) for mark in _MARKS.findall(label))]
        if as_number(label) is None and any(len(parts) > 1 and known.issuperset(parts) for parts in cuts):
            return True
        items = [item.strip() for item in _LIST_MARKS.split(label)]
        return is_multilabel and len(items) > 1 and not known.isdisjoint(items)

    joined = set(filter(is_joined, known))
    if not joined:
        return
    cure = (
        f"Join all labels by one mark, and name it in task.separator. {_LIST_THEM}"
        if is_multilabel
        else "Set head=classification, or head=multilabel and task.separator."
    )
    for record in records:
        if found := joined.intersection(_labels(task, record)):
            raise record.error(f"{min(found)!r} may be one label or several. {cure}")


def _text(task: TaskConfig, record: Node) -> str:
    cell = record.get(*task.fields["text"])
    return str(cell.value).strip() if cell else ""


def _labels(task: TaskConfig, record: Node) -> list[str]:
    cell = record.get(*task.fields["label"])
    items = label_items(cell.value, task.separator if task.answer == "labels" else None) if cell else []
    return [label for item in items if (label := str(item).strip())]
