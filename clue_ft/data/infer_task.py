"""The task that a user's training files hold, written into the config as a task's YAML would have it."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from clue_ft.config.schema import AUTO, TaskConfig
from clue_ft.data.account import Account
from clue_ft.data.examples import NO_ANSWER, WORD, Example, Mention
from clue_ft.data.guess.answers import guess_kind
from clue_ft.data.guess.columns import Fields
from clue_ft.data.guess.context import GuessingContext
from clue_ft.data.guess.labels import find_classes, find_label_sets, merge_spellings
from clue_ft.data.guess.layout import token_layout
from clue_ft.data.guess.offsets import has_inclusive_ends
from clue_ft.data.guess.readers import option_style
from clue_ft.data.guess.strays import refuse_joined_labels, refuse_texts_as_labels, refuse_totals
from clue_ft.data.guess.tagged import control_joiner, raw_mentions
from clue_ft.data.guess.unused import unused_columns
from clue_ft.data.io.labels import listed
from clue_ft.data.io.layouts import LINE_LAYOUTS
from clue_ft.data.io.records import Node, as_number
from clue_ft.data.io.text import GUESSED, Dialect
from clue_ft.data.kinds import KINDS, of_kind, settle_regression, settle_spans, settle_tagging
from clue_ft.data.readers.squad import is_nested
from clue_ft.data.readers.tagged import conllu_column
from clue_ft.data.splits import read_split
from clue_ft.utils.errors import UserError, some, unknown
from clue_ft.utils.garbage import pausing_gc
from clue_ft.utils.values import group_by

log = logging.getLogger(__name__)


class _Reading(NamedTuple):
    file: Path
    kind: str
    records: list[Node]
    fields: Fields | None  # where the records are flat
    layout: str | None


@pausing_gc()
def infer_task(
    task: TaskConfig, files: Sequence[Path], wanted: str | None = AUTO, dialect: Dialect = GUESSED
) -> tuple[TaskConfig, str]:
    """Return the task and its kind, which is also its usual head. `wanted` is what `kind_for` gives."""
    asked = wanted if wanted in KINDS else None
    if task.layout not in (None, *LINE_LAYOUTS):
        raise unknown("task.layout", str(task.layout), LINE_LAYOUTS)
    readings = [_read(task, file, asked, dialect) for file in files]
    kinds = {reading.kind for reading in readings}
    if len(kinds) > 1 and kinds != {"classification", "multilabel"}:
        found = ", ".join(f"{reading.file.name} holds {reading.kind}" for reading in readings)
        raise UserError(f"The training files are not of one kind: {found}. If they are, set `head` to that kind.")
    kind = max(kinds)
    first = readings[0]
    source = " and ".join(map(str, files))
    task = replace(of_kind(task, kind), layout=first.layout)
    if flat := {reading.file: reading.fields for reading in readings if reading.fields}:
        task.fields = _shared_columns(kind, flat)
        task.unused_columns = {
            name: why for fields in flat.values() for name, why in unused_columns(task, kind, fields).items()
        }
    records = [record for reading in readings for record in reading.records if isinstance(record.value, dict)]
    answers = [node for record in records if (node := record.get(*task.fields.get("label", [])))]
    if kind == "classification":
        _check_labels_are_given(records, task.fields["label"])
    if kind in ("classification", "multilabel"):
        are_listed = bool(task.labels)
        find_labels = find_classes if kind == "classification" else find_label_sets
        find_labels(task, answers, source)
        if not are_listed and "label" in task.fields and task.typed_as != "multi_hot":
            refuse_totals(task, records)
            if asked != "classification":
                refuse_joined_labels(task, records)
            refuse_texts_as_labels(task, records)
    elif kind == "regression":
        refuse_totals(task, records)
        numbers = (as_number(value) for node in answers for value in listed(node.value))
        settle_regression(task, [number for number in numbers if number is not None] or [0])
    elif kind == "choice":
        task.typed_as = option_style(first.records, first.fields, None) if first.fields else "text"
    elif kind == "span":
        examples = read_split(task, files, labelled=True, dialect=dialect).examples
        _find_unanswerable(task, examples, first)
        settle_spans(task, examples, source, wanted)
    else:
        if first.fields and not first.layout:
            task.separator = task.separator or next(filter(None, map(control_joiner, answers)), None)
            _find_ends(task, records)
        examples = read_split(task, files, labelled=True, dialect=dialect).examples
        task.labels = task.labels or _tag_types([mention for example in examples for mention in example.gold], source)
        settle_tagging(task, examples, source)
    columns = "".join(f", {role} {some(map(repr, names), 10)}" for role, names in task.fields.items())
    labels = f"; labels {some(task.labels, 10)}" if task.labels else ""
    unused = f"; not used: {some(map(repr, task.unused_columns), 10)}" if task.unused_columns else ""
    log.info("%s: %s%s%s%s", some(file.name for file in files), kind, columns, labels, unused)
    return task, kind


def _read(task: TaskConfig, file: Path, asked: str | None, dialect: Dialect) -> _Reading:
    tokens = token_layout(file, dialect.encoding)
    if tokens == "conllu" and "label" in task.fields and not conllu_column(task):
        raise UserError(f"For {file}, data.columns.label is one of upos, xpos and {WORD}.")
    if tokens:
        return _Reading(file, "tagging", [], None, None)
    reader = GuessingContext(task, labelled=True, dialect=dialect)
    records = reader.records(file)
    reader.account.check_skipped()
    if not records:
        raise UserError(f"{file} holds no examples.")
    if not isinstance(records[0].value, dict) or is_nested(records[0]):
        return _Reading(file, "choice" if isinstance(records[0].value, list) else "span", records, None, None)
    fields = Fields(records, task, can_be_set=True, as_typed=True)
    fields.check_named()
    fields.refuse_verdicts()
    return _Reading(file, asked or guess_kind(records, fields), records, fields, reader.layout)


def _shared_columns(kind: str, by_file: dict[Path, Fields]) -> dict[str, list[str]]:
    """Each role, with the name that it has in each file."""
    (first, shared), *others = ((file, _columns(kind, fields)) for file, fields in by_file.items())
    for file, columns in others:
        differing = (shared.keys() ^ columns.keys()) - {"id"}
        # These are lists of columns, where the other roles' names are alternatives.
        differing |= {role for role in ("options", "labels") if shared.get(role) != columns.get(role)}
        if differing:
            raise UserError(f"{first} and {file} differ in their {some(sorted(differing))} column. Give both the same.")
        shared = {role: list(dict.fromkeys(names + columns[role])) for role, names in shared.items() if role in columns}
    return shared


def _columns(kind: str, fields: Fields) -> dict[str, list[str]]:
    if kind == "span":
        found = {role: fields.need(role) for role in ("context", "question")}
    elif kind == "choice":
        found = {role: fields.find(role) for role in ("context", "question")}
        found["options"] = fields.options() or fields.need("options")
    elif kind == "tagging" and fields.find("tokens"):
        found = {}
    else:
        found = dict(zip(("text", "pair"), fields.texts(kind != "tagging" and fields.has_pair()), strict=True))
    flags = fields.flags() if kind == "multilabel" else []
    found |= {"labels": flags} if flags else {"label": fields.need("label")}
    if found.get("text", []) == found.get("label"):
        fields.lack("text")
    return {role: names for role, names in (found | {"id": fields.find("id")}).items() if names}


def _check_labels_are_given(records: list[Node], names: list[str]) -> None:
    """Many missing labels are a better cause than too few classes."""
    account = Account(may_skip=True)
    list(account.each(account.enter(records), lambda record: record.field(*names)))
    account.close()


def _find_unanswerable(task: TaskConfig, examples: Sequence[Example], reading: _Reading) -> None:
    """A mark or an empty list says that there is no answer. An empty cell may only have none so far."""
    if task.unanswerable is not None or all(example.gold != (NO_ANSWER,) for example in examples):
        return
    if reading.fields and "is_impossible" not in reading.fields.names:
        cells = ((record, record.get(*task.fields["label"])) for record in reading.records)
        if empty := [record for record, cell in cells if cell is None or not str(cell.value).strip()]:
            raise empty[0].error(
                f"the answer is empty, in {len(empty):,} of {len(reading.records):,} rows. Set task.unanswerable=true "
                "if their contexts give none, or task.unanswerable=false if they are not labelled yet."
            )
    task.unanswerable = True


def _find_ends(task: TaskConfig, records: Sequence[Node]) -> None:
    if task.typed_as not in (None, "inclusive", "exclusive"):
        raise unknown("task.typed_as", str(task.typed_as), ("inclusive", "exclusive"))
    spans = raw_mentions(records, task.fields.get("text", []), task.fields["label"])
    if task.typed_as is None and has_inclusive_ends(spans):
        task.typed_as = "inclusive"


def _tag_types(mentions: Sequence[Mention], source: str) -> list[str]:
    """Parts of speech such as `Ng` and `ng` differ by their case, so only types that look the same are merged."""
    counts = Counter(mention.label for mention in mentions)
    by_case = group_by(counts, lambda label: "".join(filter(str.isupper, label)))
    merged = (merge_spellings(Counter({label: counts[label] for label in own}), source) for own in by_case.values())
    return sorted(label for own in merged for label in own)
