"""Checking the examples that a user's code has made, and giving their fields the types that the library expects."""

import json
import math
import reprlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import (
    NO_AGREEMENT,
    NO_ANSWER,
    BlankExample,
    ChoiceExample,
    Example,
    Mention,
    Span,
    SpanExample,
    TaggedExample,
    TextExample,
)
from clue_ft.data.io.records import SURROGATE
from clue_ft.utils.errors import UserError, some

EXAMPLE_TYPES: dict[str, type[Example]] = {
    "texts": TextExample,
    "keywords": TextExample,
    "coreference": TextExample,
    "tagged": TaggedExample,
    "squad": SpanExample,
    "choices": ChoiceExample,
    "blanks": BlankExample,
    "one_blank": BlankExample,
}
_PUBLIC = tuple(dict.fromkeys(EXAMPLE_TYPES.values()))
_KEYED = ("text", "blank")  # the answer types whose predictions are written as an object, by id


class Found(NamedTuple):
    """An example, and where it came from."""

    example: Any
    source: str
    number: int  # from 1

    def error(self, cause: str) -> UserError:
        key = f" (id {self.example.id!r})" if isinstance(self.example, Example) else ""
        return UserError(f"{self.source}, example {self.number}{key}: {cause}")


class _Fault(Exception):
    """What is wrong with one example. `_changed` says which."""


def well_formed(found: Found) -> Found:
    """With Python's own numbers, tuples for lists, and a `Mention` for each tuple of offsets."""
    if not isinstance(found.example, _PUBLIC):
        names = ", ".join(kind.__name__ for kind in _PUBLIC)
        raise found.error(f"expected one of clue_ft's {names}, got {type(found.example).__name__}.")
    return found._replace(example=_changed(found, _typed_fields))


def checked(task: TaskConfig, found: Sequence[Found], labelled: bool) -> list[Example]:
    """Holds well-formed examples to the task. Unless `labelled`, their answers are dropped."""
    expected = EXAMPLE_TYPES[task.reader]
    is_pair = "pair" in task.fields or task.reader == "keywords"
    labels = frozenset(task.labels)
    keys: set[str] = set()
    groups: dict[Hashable, tuple[int, tuple[str, ...]]] = {}
    examples = []
    for each in found:
        example = each.example
        if not isinstance(example, expected):
            raise each.error(f"it is a {type(example).__name__}, but {task.name}'s examples are {expected.__name__}s.")
        if isinstance(example, TextExample) and (example.pair is not None) != is_pair:
            has = "pairs of texts, and this one has no `pair`" if is_pair else "single texts, and this one has a `pair`"
            raise each.error(f"{task.name}'s examples are {has}.")
        if isinstance(example, TextExample) and len(example.slices) not in (0, len(task.slices)):
            raise each.error(f"it has {len(example.slices)} slices, and task.slices names {len(task.slices)}.")
        example = _changed(each, lambda own: _answer(task, labels, own) if labelled else _no_answer(own))
        if task.answer in _KEYED:
            example = example._replace(id=str(example.id))
            if example.id in keys:
                raise each.error("an earlier example has this id. Predictions are keyed by it, so it must be unique.")
            keys.add(example.id)
        if isinstance(example, BlankExample):  # each file may count its groups from 0
            number, options = groups.setdefault((each.source, example.group), (len(groups), example.options))
            if options != example.options:
                raise each.error(f"another blank of group {example.group} has other options. A group shares them.")
            example = example._replace(group=number)
        examples.append(example)
    return examples


def class_name(label: Any) -> str:
    """A label as `task.labels` lists it: 1 and 1.0 are "1", and True is "true"."""
    return label if isinstance(label, str) else json.dumps(int(label) if isinstance(label, float) else label)


def _changed(found: Found, changes: Callable[[Any], dict[str, Any]]) -> Any:
    try:
        return found.example._replace(**changes(found.example))
    except _Fault as fault:
        raise found.error(str(fault)) from None


def _typed_fields(example: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {"id": _typed("id", example.id, "a whole number or text", int, str)}
    if isinstance(example, TextExample):
        text = _text("text", example.text)
        return fields | {
            "text": text,
            "pair": None if example.pair is None else _text("pair", example.pair),
            "keep": tuple(_span("keep", span, text) for span in _items("keep", example.keep, "Write label=...")),
            "label": _label(example.label),
            "slices": tuple(None if value is None else str(value) for value in _items("slices", example.slices)),
        }
    if isinstance(example, TaggedExample):
        text = _text("text", example.text)
        if example.label is None:
            return fields | {"text": text}
        mentions = {_mention(item, text) for item in _items("label", example.label)}
        return fields | {"text": text, "label": tuple(sorted(mentions))}
    if isinstance(example, SpanExample):
        context = _text("context", example.context)
        answers = _texts("answers", [example.answers] if isinstance(example.answers, str) else example.answers)
        fields |= {"question": _text("question", example.question), "context": context}
        return fields | _answers_and_span(answers, example.span, context)
    options = _texts("options", example.options)
    if not options:
        raise _Fault("there are no options to choose from.")
    fields |= {"options": options, "label": None if example.label is None else _index("label", example.label, options)}
    if isinstance(example, ChoiceExample):
        return fields | {"passage": _text("passage", example.passage), "question": _text("question", example.question)}
    pieces = _texts("pieces", example.pieces)
    group = _typed("group", example.group, "a whole number or text", int, str)
    return fields | {"pieces": pieces, "blank": _index("blank", example.blank, pieces[1:]), "group": group}


def _label(value: Any) -> Any:
    """None where it is missing, which pandas writes as NaN and a spreadsheet as an empty cell."""
    if isinstance(value, list | tuple | set | frozenset) or (isinstance(value, np.ndarray) and value.ndim):
        labels = [_typed("each label", item, "text or a whole number", str, int, bool) for item in value]
        numbers = [label for label in labels if not isinstance(label, str)]
        if len(set(numbers)) < len(numbers):
            raise _Fault(f"the label {reprlib.repr(labels)} looks multi-hot. List only the labels that apply.")
        if "" in labels:
            raise _Fault("one of its labels is empty. An example that has no labels has an empty list.")
        return tuple(sorted(set(labels), key=class_name))
    label = _typed("label", value, "text, a number or a list of labels", str, int, bool, float, type(None))
    is_missing = label == "" or (isinstance(label, float) and not math.isfinite(label))
    return None if is_missing else label


def _mention(item: Any, text: str) -> Mention:
    parts = list(item) if isinstance(item, list | tuple) else []
    if len(parts) not in (3, 4):
        raise _Fault(f"a mention is (start, end, label), or that with its text, and not {reprlib.repr(item)}.")
    start, end = _span("a mention", parts[:2], text)
    if len(parts) == 4 and parts[3] != text[start:end]:
        raise _Fault(f"text[{start}:{end}] is {text[start:end]!r}, and not {parts[3]!r}. The end is exclusive.")
    label = _typed("a mention's label", parts[2], "text or a whole number", str, int)
    if label == "":
        raise _Fault(f"the mention {text[start:end]!r} has an empty label.")
    return Mention(start, end, class_name(label), text[start:end])


def _answers_and_span(answers: tuple[str, ...], span: Any, context: str) -> dict[str, Any]:
    """Either may be left out. Without offsets, the first answer that the context holds is taken where it first is."""
    if answers == (NO_ANSWER,):
        return {"answers": answers, "span": (0, 0)}
    stripped = [answer.strip() for answer in answers]
    if span is None:
        found = next((answer for answer in stripped if answer and answer in context), None)
        return {"answers": answers, "span": found and (context.index(found), context.index(found) + len(found))}
    start, end = _span("span", span, context)
    piece = context[start:end]
    if answers and piece.strip() not in stripped:
        raise _Fault(f"context[{start}:{end}] is {piece[:40]!r}, and not {answers[0][:40]!r}. The end is exclusive.")
    start += len(piece) - len(piece.lstrip())
    return {"answers": answers or (piece,), "span": (start, start + len(piece.strip()))}


def _no_answer(example: Any) -> dict[str, Any]:
    return {"answers": (), "span": None} if isinstance(example, SpanExample) else {"label": None}


def _answer(task: TaskConfig, labels: frozenset[str], example: Any) -> dict[str, Any]:
    def known(label: Any) -> str:
        if isinstance(label, float) and not label.is_integer():
            raise _Fault(f"the label {label} is a fraction. Set head=regression, or yield a class as text.")
        name = class_name(label)
        if name in labels or (name == NO_AGREEMENT and task.source.archive and task.answer == "label"):
            return name
        cure = "" if task.source.archive else " To add one that train lacks, list them all in task.labels."
        raise _Fault(f"{name[:40]!r} is not a label of {task.name}: use {some(task.labels, 15)}.{cure}")

    gold = example.gold
    if isinstance(example, SpanExample):
        if not gold:
            raise _Fault('it has no answers. Give a question that cannot be answered answers=[""].')
        if gold == (NO_ANSWER,) and not task.unanswerable:
            raise _Fault("it is unanswerable. To allow that, set task.unanswerable=true.")
        return {}
    if gold is None:
        raise _Fault("it has no label, which every example that is trained on or scored needs.")
    if isinstance(example, TaggedExample):
        for mention in gold:
            known(mention.label)
    if not isinstance(example, TextExample):
        return {}
    if task.answer == "number":
        return {"label": float(_typed("label", gold, "a number, since this is regression", int, float))}
    if task.answer == "labels":
        return {"label": tuple(sorted(set(map(known, gold if isinstance(gold, tuple) else [gold]))))}
    return {"label": known(_typed("label", gold, "one class", str, int, bool, float))}


def _typed(name: str, value: Any, expected: str, *types: type) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if type(value) not in types:
        raise _Fault(f"{name} should be {expected}, not {reprlib.repr(value)}.")
    return value


def _text(name: str, value: Any) -> str:
    text = _typed(name, str(value) if isinstance(value, str) else value, "text", str)
    if SURROGATE.search(text):
        raise _Fault(f"{name} holds half of a surrogate pair, which is no character. Remove it.")
    return text


def _items(name: str, value: Any, hint: str = "") -> list[Any]:
    if not isinstance(value, list | tuple | np.ndarray):
        raise _Fault(f"{name} should be a list, not {reprlib.repr(value)}. {hint}".strip())
    return list(value)


def _texts(name: str, value: Any) -> tuple[str, ...]:
    return tuple(_text(f"each of {name}", item) for item in _items(name, value))


def _index(name: str, value: Any, among: Sequence[str]) -> int:
    expected = f"an index from 0 to {len(among) - 1}"
    index = _typed(name, value, expected, int)
    if not 0 <= index < len(among):
        raise _Fault(f"{name} should be {expected}, not {index}.")
    return index


def _span(name: str, value: Any, text: str) -> Span:
    offsets = [_typed(f"an offset of {name}", item, "a whole number", int) for item in _items(name, value)]
    if len(offsets) != 2 or not 0 <= offsets[0] < offsets[1] <= len(text):
        raise _Fault(f"{name} at {offsets} is no (start, end) within {len(text)} characters. The end is exclusive.")
    return offsets[0], offsets[1]
