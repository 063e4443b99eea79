"""The labels that a column of answers holds, with warnings of those that look like slips."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import NO_AGREEMENT
from clue_ft.data.guess.answers import MANY_VALUES, are_multi_hot, guess_separator, label_items, listed
from clue_ft.data.guess.content import spread
from clue_ft.data.io.records import INVISIBLE, Node, as_number
from clue_ft.data.io.tables import Sheet
from clue_ft.utils.errors import UserError, some

log = logging.getLogger(__name__)

_NLI_LABELS = {"entailment", "neutral", "contradiction"}


def find_classes(task: TaskConfig, answers: list[Node], source: str) -> None:
    values = [value for answer in answers for value in listed(answer.value)]
    tag = next((answer for answer in spread(answers) if re.match(r"[BI]-\w", str(answer.value))), None)
    if tag and any(str(value).startswith("I-") for value in spread(values)) and not task.labels:
        raise tag.error(
            f"{tag.shown()} looks like a tagging. Save it as BIO: a token and its tag a line, "
            "and an empty line after each sentence."
        )
    _count_labels(task, values, source)


def find_label_sets(task: TaskConfig, answers: list[Node], source: str) -> None:
    if flags := task.fields.get("labels"):
        if len(task.labels or flags) != len(flags):
            raise UserError(f"task.labels must name the {len(flags)} columns of labels in order: {some(flags, 10)}.")
        task.labels = task.labels or flags
        return
    cells = [answer.value for answer in answers]
    bits = [re.split(r"[ ,]+", cell.strip()) if isinstance(cell, str) else listed(cell) for cell in cells]
    if are_multi_hot(bits):
        task.typed_as, task.labels = "multi_hot", task.labels or [str(place) for place in range(len(bits[0]))]
        task.separator = task.separator or ("," if "," in str(cells[0]) else " ")
    else:
        task.separator = task.separator or guess_separator([c for c in cells if listed(c) == [c]], is_certain=True)
        _count_labels(task, [item for cell in cells for item in label_items(cell, task.separator)], source)


def _count_labels(task: TaskConfig, values: Sequence[Any], source: str) -> None:
    """Sets the task's labels, unless the user has listed them. What is no label is reported when its row is read."""
    typed = Counter((type(value), value) for value in values if not isinstance(value, list | dict | None))
    counts = Counter[str]()
    for (_, value), count in typed.items():
        with suppress(UserError):
            counts[Node(value, Sheet(source, ""), 0).label()] += count
    del counts[""]
    if counts.keys() - {NO_AGREEMENT} == _NLI_LABELS:
        del counts[NO_AGREEMENT]
    for label in [label for label in counts if label.endswith(".0") and label[:-2] in counts]:
        counts[label[:-2]] += counts.pop(label)
    task.labels = task.labels or sorted(counts, key=_numbers_first)
    task.typed_as = None if any(kind is str for kind, _ in typed) else "json"
    if len(task.labels) < 2:
        only = f"only the label {task.labels[0]!r}" if task.labels else "no label"
        raise UserError(f"{source} has {only}, so there is nothing to tell apart.")
    if hidden := sum(count for (kind, value), count in typed.items() if kind is str and INVISIBLE.search(value)):
        log.warning("%s: %d labels hold invisible characters, which are ignored.", source, hidden)
    if len(counts) > max(MANY_VALUES, 0.9 * len(values)):
        raise UserError(
            f"{source} has {len(counts):,} labels in {len(values):,} rows ({some(label[:20] for label in counts)}). "
            "Is data.columns.label the right column?"
        )
    if rare := [label for label, count in counts.items() if count == 1]:
        log.warning("These labels of %s occur once, and may be typing errors: %s.", source, some(rare, 10))
    spellings = Counter(label.casefold() for label in counts)
    if alike := [label for label in counts if spellings[label.casefold()] > 1]:
        log.warning("These labels of %s differ only in case, and count as different: %s.", source, some(alike, 10))


def _numbers_first(label: str) -> tuple[bool, float, str]:
    number = as_number(label)
    return number is None, number or 0, label
