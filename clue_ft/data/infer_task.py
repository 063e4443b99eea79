"""The task that a user's training files hold, written into the config as a task's YAML would have it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any, NamedTuple

from clue_ft.config.schema import AUTO, Columns, TaskConfig
from clue_ft.data.examples import NO_ANSWER, WORD, Example, Mention
from clue_ft.data.guess.answers import guess_kind, listed
from clue_ft.data.guess.columns import Fields
from clue_ft.data.guess.content import Nature, spread
from clue_ft.data.guess.labels import find_classes, find_label_sets
from clue_ft.data.guess.layout import token_layout
from clue_ft.data.io.layouts import LINE_LAYOUTS
from clue_ft.data.io.records import Node, as_number
from clue_ft.data.io.text import GUESSED, Dialect
from clue_ft.data.readers.clue import is_nested, option_style
from clue_ft.data.readers.context import ReaderContext
from clue_ft.data.readers.tagged import conllu_column, mention_parts
from clue_ft.data.splits import read_split
from clue_ft.utils.errors import UserError, some, unknown
from clue_ft.utils.memory import pausing_gc

log = logging.getLogger(__name__)

# The head for each kind of file, with its reader, answer and metric.
KINDS = {
    "classification": ("texts", "label", "accuracy"),
    "multilabel": ("texts", "labels", "micro_f1"),
    "regression": ("texts", "number", "pearson"),
    "span": ("squad", "text", "em"),
    "choice": ("choices", "option", "accuracy"),
    "tagging": ("tagged", "mentions", "f1"),
}
_KINDS_OF_HEADS = {AUTO: None, "likelihood": None, "onepass": "choice", "generate": "span"}
_READ_BESIDE = {"span": ("is_impossible", "answer_start")}  # columns that have no role of their own


class _Reading(NamedTuple):
    file: Path
    kind: str
    records: list[Node]
    fields: Fields | None  # where the records are flat
    layout: str | None


def with_columns(task: TaskConfig, columns: Columns) -> TaskConfig:
    given = {role: names if isinstance(names, list) else [names] for role, names in asdict(columns).items() if names}
    return replace(task, fields=task.fields | given)


@pausing_gc()
def infer_task(
    task: TaskConfig, files: Sequence[Path], head: str, dialect: Dialect = GUESSED
) -> tuple[TaskConfig, str]:
    """The task, and the head for it. A head other than `auto` says which kind it is."""
    asked = head if head in KINDS else _KINDS_OF_HEADS.get(head, "classification")
    if task.layout not in (None, *LINE_LAYOUTS):
        raise unknown("task.layout", str(task.layout), LINE_LAYOUTS)
    readings = [_read(task, file, asked, dialect) for file in files]
    kinds = {reading.kind for reading in readings}
    if len(kinds) > 1 and kinds != {"classification", "multilabel"}:
        found = ", ".join(f"{reading.file.name} holds {reading.kind}" for reading in readings)
        raise UserError(f"The training files are not of one kind: {found}. If they are, set `head` to that kind.")
    kind, first, source = max(kinds), readings[0], " and ".join(map(str, files))
    reader, answer, metric = KINDS[kind]
    metric = metric if task.metric == AUTO else task.metric
    task = replace(task, reader=reader, answer=answer, metric=metric, layout=first.layout)
    if flat := {reading.file: reading.fields for reading in readings if reading.fields}:
        task.fields = _shared_columns(kind, flat)
        task.unused_columns = {name: why for file in flat for name, why in _unused(task, kind, file, flat[file])}
    records = [record for reading in readings for record in reading.records if isinstance(record.value, dict)]
    answers = [node for record in records if (node := record.get(*task.fields.get("label", [])))]
    if kind == "classification":
        checker = ReaderContext(task, labelled=True)  # many missing labels are a better cause than too few classes
        checker.check_skipped(len([*checker.each(records, lambda record: record.field(*task.fields["label"]))]))
        find_classes(task, answers, source)
    elif kind == "multilabel":
        find_label_sets(task, answers, source)
    elif kind == "regression":
        numbers = (as_number(value) for node in answers for value in listed(node.value))
        task.heads = task.heads | {kind: _scaling([number for number in numbers if number is not None] or [0])}
    elif kind == "choice":
        task.typed_as = option_style(first.records, first.fields, None) if first.fields else "text"
    elif kind == "span":
        task.heads = task.heads | {"likelihood": {"name": "generate"}}  # there are no options to score
        _find_unanswerable(task, read_split(task, files, labelled=True, dialect=dialect).examples, first)
    else:
        _find_ends(task, records if first.fields and not first.layout else [], source)
        _find_tags(task, read_split(task, files, labelled=True, dialect=dialect).examples, source)
    columns = "".join(f", {role} {some(map(repr, names), 10)}" for role, names in task.fields.items())
    labels = f"; labels {some(task.labels, 10)}" if task.labels else ""
    unused = f"; not used: {some(map(repr, task.unused_columns), 10)}" if task.unused_columns else ""
    log.info("%s: %s%s%s%s", some(file.name for file in files), kind, columns, labels, unused)
    return task, kind if head == AUTO else head


def _read(task: TaskConfig, file: Path, asked: str | None, dialect: Dialect) -> _Reading:
    tokens = token_layout(file, dialect.encoding)
    if tokens == "conllu" and "label" in task.fields and not conllu_column(task):
        raise UserError(f"For {file}, data.columns.label is one of upos, xpos and {WORD}.")
    if tokens:
        return _Reading(file, "tagging", [], None, None)
    reader = ReaderContext(task, labelled=True, dialect=dialect)
    records = reader.records(file)
    reader.check_skipped(len(records))
    if not records:
        raise UserError(f"{file} holds no examples.")
    if not isinstance(records[0].value, dict) or is_nested(records[0]):
        return _Reading(file, "choice" if isinstance(records[0].value, list) else "span", records, None, None)
    fields = Fields(records, task, can_be_set=True, as_typed=True)
    fields.check_named()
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


def _unused(task: TaskConfig, kind: str, file: Path, fields: Fields) -> Iterator[tuple[str, str]]:
    """Each column without a role, and what it holds. One that looks as if it should have a role gets a warning."""
    used = {*(name for names in task.fields.values() for name in names), *_READ_BESIDE.get(kind, ())}
    used.update(fields.find("tokens") if kind == "tagging" else ())
    unused = {name: nature for name, nature in fields.natures.items() if name not in used}
    for name, nature in unused.items():
        if fields.could_be_pair(name) and task.reader == "texts" and "pair" not in task.fields:
            cure = f"If it is a second text, set data.columns.pair={name}."
            log.warning("%s: the column %r is not used. %s", file, name, cure)
        yield name, f"it holds {nature.value}"
    if kind == "classification" and (others := fields.other_answers(label := task.fields["label"][0])):
        cure = f"If it is {others[0]!r}, set data.columns.label={others[0]}."
        log.warning("%s: the label is taken to be %r. %s", file, label, cure)
    flags = [name for name, nature in fields.natures.items() if nature is Nature.FLAG]
    if kind == "classification" and len(flags) > 2 and task.fields["label"][0] in flags:
        cure = f"If each is a label, set data.columns.labels=[{','.join(flags)}]."
        log.warning("%s: of its columns of 0 and 1, only %r is used. %s", file, task.fields["label"][0], cure)


def _scaling(values: list[float]) -> dict[str, Any]:
    """A new head's outputs start near 0 and move slowly, so prices or years are learnt in standard units."""
    center, sd = fmean(values), pstdev(values)
    return {} if abs(center) <= 5 and 0.1 <= sd <= 3 else {"center": center, "scale": sd or 1.0}


def _find_unanswerable(task: TaskConfig, examples: Sequence[Example], reading: _Reading) -> None:
    count = sum(example.gold == (NO_ANSWER,) for example in examples)
    if count and task.unanswerable is None:
        task.unanswerable = True
        if reading.fields and "is_impossible" not in reading.fields.names:
            cure = "If they only lack an answer so far, set task.unanswerable=false."
            log.warning("%s: %d questions without an answer are read as unanswerable. %s", reading.file, count, cure)


def _find_ends(task: TaskConfig, records: Sequence[Node], source: str) -> None:
    """Whether bare places include their end. An empty mention says yes, and one that ends with its text says no."""
    places = []
    for record in spread(records):
        with suppress(UserError, KeyError):
            text, items = record.field(*task.fields["text"]).text(), record.field(*task.fields["label"]).items()
            places += [(text, start, end) for start, end, _, said in map(mention_parts, items) if said is None]
    if not places or task.typed_as or any(end == len(text) for text, _, end in places):
        return
    if any(start == end for _, start, end in places):
        task.typed_as = "inclusive"
        return
    text, start, end = places[0]
    cure = f"If it is {text[start : end + 1]!r}, set task.typed_as=inclusive."
    log.warning("%s: ends are read as exclusive, so the first mention is %r. %s", source, text[start:end], cure)


def _find_tags(task: TaskConfig, examples: Sequence[Example], source: str) -> None:
    mentions: list[Mention] = [mention for example in examples for mention in example.gold]
    task.labels = task.labels or sorted({mention.label for mention in mentions})
    if not task.labels:
        raise UserError(f"{source} marks nothing in its texts, so there is nothing to learn.")
    covered = sum(len("".join(mention.text.split())) for mention in mentions)
    if covered == sum(len("".join(example.texts[0].split())) for example in examples):
        task.heads = task.heads | {"tagging": {"outside": False}}
    task.baselines = ["dictionary", *["jieba"] * (task.labels == [WORD])]
