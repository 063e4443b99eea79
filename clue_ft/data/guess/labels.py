"""The labels that a column of answers holds, with warnings of those that look like slips."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from statistics import median
from typing import Any

from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import NO_AGREEMENT, normalized
from clue_ft.data.guess.answers import MANY_VALUES, are_multi_hot, guess_separator
from clue_ft.data.guess.content import spread
from clue_ft.data.io.labels import label_items, listed, numbers_first, require_two_labels
from clue_ft.data.io.records import FORMULA_ERRORS, INVISIBLE, Node
from clue_ft.data.io.tables import Sheet
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.values import group_by

log = logging.getLogger(__name__)

_LONG_NAME = 6  # characters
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
    for no_label in ("", *FORMULA_ERRORS):
        del counts[no_label]
    if counts.keys() - {NO_AGREEMENT} == _NLI_LABELS:
        del counts[NO_AGREEMENT]
    for label in [label for label in counts if label.endswith(".0") and label[:-2] in counts]:
        counts[label[:-2]] += counts.pop(label)
    if not task.labels:
        counts = merge_spellings(counts, source)
        task.labels = sorted(counts, key=numbers_first)
    task.typed_as = None if any(kind is str for kind, _ in typed) else "json"
    require_two_labels(task, source)
    if hidden := sum(count for (kind, value), count in typed.items() if kind is str and INVISIBLE.search(value)):
        log.warning("%s: %d labels hold invisible characters, which are ignored.", source, hidden)
    are_sentences = len(counts) > 5 and median(map(len, counts)) > _LONG_NAME
    if len(counts) > max(0 if are_sentences else MANY_VALUES, 0.9 * len(values)):
        raise UserError(
            f"{source} has {len(counts):,} labels in {len(values):,} rows ({some(label[:20] for label in counts)}). "
            "Is data.columns.label the right column? Answers to be written need head=generate."
        )
    if rare := [label for label, count in counts.items() if count == 1]:
        log.warning("These labels of %s occur once, and may be typing errors: %s.", source, some(rare, 10))


def merge_spellings(counts: Counter[str], source: str) -> Counter[str]:
    """Labels that differ only by case, width, white space or invisible characters, under their usual spelling."""
    merged = Counter[str]()
    for key, spellings in group_by(counts, normalized).items():
        if len(key) == 1 and {key.lower(), key.upper()} <= set(spellings) and key.lower() != key.upper():
            raise UserError(
                f"{source} has the labels {key.upper()} and {key}, which may be one class or two. "
                "List the classes in task.labels."
            )
        usual = min(spellings, key=lambda label: (not label.isprintable(), -counts[label], len(label)))
        merged[usual] = sum(counts[label] for label in spellings)
        if len(spellings) > 1:
            log.warning("%s: the labels %s are read as one, %r.", source, some(map(repr, spellings), 10), usual)
    return merged
