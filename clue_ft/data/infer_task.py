"""What kind of task a user's training file is, written into the config as a task's YAML would have it."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any, NamedTuple

from clue_ft.config.schema import AUTO, Columns, TaskConfig
from clue_ft.data.examples import WORD, Mention
from clue_ft.data.io.columns import Fields, plain
from clue_ft.data.io.records import Node, as_number
from clue_ft.data.readers.clue import is_nested, option_style
from clue_ft.data.readers.context import NO_AGREEMENT, ReaderContext
from clue_ft.data.readers.tagged import conllu_column, holds_tags, line_layout
from clue_ft.data.splits import read_split
from clue_ft.utils.errors import UserError, some

log = logging.getLogger(__name__)

# The head for each kind of file, with its reader, answer and metric.
_KINDS = {
    "classification": ("texts", "label", "accuracy"),
    "regression": ("texts", "number", "pearson"),
    "span": ("squad", "text", "em"),
    "choice": ("choices", "option", "accuracy"),
    "tagging": ("tagged", "mentions", "f1"),
}
_SCORE_NAMES = ("score", "similarity", "分数", "得分", "相似度")
_NLI_LABELS = {"entailment", "neutral", "contradiction"}
_MANY_VALUES = 20


def with_columns(task: TaskConfig, columns: Columns) -> TaskConfig:
    given = {role: names if isinstance(names, list) else [names] for role, names in asdict(columns).items() if names}
    return replace(task, fields=task.fields | given)


class _Reading(NamedTuple):
    kind: str
    records: list[Node]
    fields: Fields | None  # where the records are flat


def infer_task(
    task: TaskConfig, files: Sequence[Path], head: str, encoding: str | None = None
) -> tuple[TaskConfig, str]:
    """The task that the files hold, and the head for it. A head other than `auto` says which kind it is."""
    asked = None if head == AUTO else head if head in _KINDS else "choice" if head == "onepass" else "classification"
    readings = [_read(task, file, asked, encoding) for file in files]
    kinds = {reading.kind for reading in readings}
    if len(kinds) > 1:
        found = ", ".join(f"{file.name} holds {reading.kind}" for file, reading in zip(files, readings, strict=True))
        raise UserError(f"The training files are not of one kind: {found}. If they are, set `head` to that kind.")
    kind, records, fields = readings[0]
    reader, answer, metric = _KINDS[kind]
    task = replace(task, reader=reader, answer=answer, metric=metric if task.metric == AUTO else task.metric)
    if flat := {file: own.fields for file, own in zip(files, readings, strict=True) if own.fields}:
        task.fields = _shared_columns(kind, flat)
    if fields and reader == "texts" and "pair" not in task.fields:
        for name in fields.unused_texts([name for names in task.fields.values() for name in names]):
            log.warning("The column %r is not used. If it is a second text, set data.columns.pair=%s.", name, name)
    answers = (record.field(*task.fields["label"]) for reading in readings for record in reading.records)
    if kind == "classification":
        _find_classes(task, list(answers))
    elif kind == "regression":
        task.heads = task.heads | {kind: _scaling([answer.number() for answer in answers])}
    elif kind == "choice":
        task.typed_as = option_style(records, fields, None) if fields else "text"
    elif kind == "tagging":
        _find_tags(task, files, encoding)
    columns = "".join(f", {role} {' '.join(map(repr, names))}" for role, names in task.fields.items())
    labels = f"; labels {some(task.labels, 10)}" if task.labels else ""
    log.info("%s: %s%s%s", some(file.name for file in files), kind, columns, labels)
    return task, kind if head == AUTO else head


def _read(task: TaskConfig, file: Path, asked: str | None, encoding: str | None) -> _Reading:
    layout = line_layout(file, encoding)
    if layout == "conllu" and "label" in task.fields and not conllu_column(task):
        raise UserError(f"For {file}, data.columns.label is one of upos, xpos and {WORD}.")
    records = [] if layout else ReaderContext(task, labelled=True, encoding=encoding).records(file)
    is_flat = bool(records) and isinstance(records[0].value, dict) and not is_nested(records[0])
    fields = Fields(records, task, can_be_set=True, as_typed=True) if is_flat else None
    if fields:
        fields.check_named()
        return _Reading(asked or _kind(records, fields), records, fields)
    kind = "tagging" if not records else "choice" if isinstance(records[0].value, list) else "span"
    return _Reading(kind, records, None)


def _kind(records: list[Node], fields: Fields) -> str:
    if fields.options() and not fields.named("text"):
        return "choice"
    if not fields.find("label"):
        fields.texts(is_pair=False)  # of two faults, a user looks for the text's first
    names = fields.need("label")
    answers = [record.field(*names) for record in records]
    if not fields.named("text") and fields.find("question") and fields.find("context"):
        contexts = (record.field(*fields.find("context")).text() for record in records)
        inside = [not isinstance(a.value, str) or a.label() in text for a, text in zip(answers, contexts, strict=True)]
        if plain(names[0]) in ("answer", "answers", "答案") or (all(inside) and len({a.shown() for a in answers}) > 2):
            return "span"
    if all(map(holds_tags, answers[:20])):
        return "tagging"
    numbers = [number for answer in answers if (number := as_number(answer.value)) is not None]
    values = set(numbers)
    if len(values) > 2 and len(numbers) >= 0.8 * len(answers):  # a stray N/A is then reported with its line
        are_fractions = any(not value.is_integer() for value in values)
        are_scattered = len(values) > max(_MANY_VALUES, len(answers) / 2)
        if are_fractions or are_scattered or plain(names[0]) in _SCORE_NAMES:
            return "regression"
    return "classification"


def _shared_columns(kind: str, by_file: dict[Path, Fields]) -> dict[str, list[str]]:
    """Each role, with the name that it has in each file."""
    (first, shared), *others = ((file, _columns(kind, fields)) for file, fields in by_file.items())
    for file, columns in others:
        differing = (shared.keys() ^ columns.keys()) - {"id"}
        if shared.get("options") != columns.get("options"):  # these names are a list of columns, and not alternatives
            differing.add("options")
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
        is_pair = kind != "tagging" and bool(fields.find("pair"))
        found = dict(zip(("text", "pair"), fields.texts(is_pair), strict=True))
    found |= {"label": fields.need("label"), "id": fields.find("id")}
    return {role: names for role, names in found.items() if names}


def _find_classes(task: TaskConfig, answers: list[Node]) -> None:
    counts = Counter(answer.label() for answer in answers)
    if counts.keys() - {NO_AGREEMENT} == _NLI_LABELS:
        del counts[NO_AGREEMENT]
    for label in [label for label in counts if label.endswith(".0") and label[:-2] in counts]:
        counts[label[:-2]] += counts.pop(label)
    tag = next((answer for answer in answers if re.match(r"(\[.*')?[BI]-\w", answer.label())), None)
    if tag and any(label.startswith(("I-", "[")) for label in counts) and not task.labels:
        raise tag.error(
            f"{tag.shown()} looks like a tagging. Save it as BIO: a token and its tag a line, "
            "and an empty line after each sentence."
        )
    task.labels = task.labels or sorted(counts, key=_numbers_first)
    task.typed_as = None if any(isinstance(answer.value, str) for answer in answers) else "json"
    file = " and ".join(map(str, {id(answer.document): answer.document for answer in answers}.values()))
    if "" in counts:
        raise next(answer for answer in answers if not answer.label()).error("the label is empty.")
    if len(task.labels) < 2:
        raise UserError(f"{file} has only the label {task.labels[0]!r}, so there is nothing to tell apart.")
    if len(counts) > max(_MANY_VALUES, 0.9 * len(answers)):
        raise UserError(
            f"{file} has {len(counts):,} labels in {len(answers):,} rows ({some(label[:20] for label in counts)}). "
            "Is data.columns.label the right column?"
        )
    if rare := [label for label, count in counts.items() if count == 1]:
        log.warning("These labels of %s occur once, and may be typing errors: %s.", file, some(rare, 10))
    spellings = Counter(label.casefold() for label in counts)
    if alike := [label for label in counts if spellings[label.casefold()] > 1]:
        log.warning("These labels of %s differ only in case, and count as different: %s.", file, some(alike, 10))


def _numbers_first(label: str) -> tuple[bool, float, str]:
    number = as_number(label)
    return number is None, number or 0, label


def _scaling(values: list[float]) -> dict[str, Any]:
    """A new head's outputs start near 0 and move slowly, so prices or years are learnt in standard units."""
    center, spread = fmean(values), pstdev(values)
    return {} if abs(center) <= 5 and 0.1 <= spread <= 3 else {"center": center, "scale": spread or 1.0}


def _find_tags(task: TaskConfig, files: Sequence[Path], encoding: str | None) -> None:
    split = read_split(task, files, labelled=True, encoding=encoding)
    examples = split.examples
    mentions: list[Mention] = [mention for example in examples for mention in example.gold]
    task.labels = task.labels or sorted({mention.label for mention in mentions})
    if not task.labels:
        raise UserError(f"{split.source} marks nothing in its texts, so there is nothing to learn.")
    covered = sum(len("".join(mention.text.split())) for mention in mentions)
    if covered == sum(len("".join(example.texts[0].split())) for example in examples):
        task.heads = task.heads | {"tagging": {"outside": False}}
    task.baselines = ["dictionary", *["jieba"] * (task.labels == [WORD])]
