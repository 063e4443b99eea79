"""Extractive question answering in SQuAD's layout, and in the flatter one of CMRC2018's own repository."""

import re
from collections.abc import Iterator, Sequence

from clue_ft.data.examples import (
    NO_ANSWER,
    Example,
    Span,
    SpanExample,
)
from clue_ft.data.io.records import Node
from clue_ft.data.readers.context import ReaderContext

_PLACEHOLDER_ANSWER = re.compile(r"FAKE_ANSWER_\d+")


def squad_questions(records: list[Node], reader: ReaderContext) -> Iterator[Example]:
    def read(row: tuple[str, Node]) -> Example:
        context, question = row
        key = reader.unique_key(question.field("id", "query_id").text(), question)
        example = SpanExample(key, question.field("question", "query_text").text(), context)
        return with_answers(example, question, ["answers"], reader) if reader.labelled else example

    rows = []
    for paragraph in _paragraphs(records):
        context = paragraph.field("context", "context_text").text()
        rows += [(context, question) for question in paragraph.field("qas").items()]
    return reader.account.each(reader.account.regroup(records, rows), read)


def is_nested(record: Node) -> bool:
    inner = record.get("paragraphs", "qas", "data")
    return inner is not None and isinstance(inner.value, list)


def with_answers(example: SpanExample, question: Node, names: Sequence[str], reader: ReaderContext) -> SpanExample:
    may_lack = not reader.task.source.archive if reader.task.unanswerable is None else reader.task.unanswerable
    if may_lack and _is_unanswerable(question, question.get(*names)):
        return example._replace(answers=(NO_ANSWER,), span=(0, 0))
    answers = []
    span = None
    for node, offset in _given_answers(question.field(*names), question):
        text = node.text()
        if _PLACEHOLDER_ANSWER.fullmatch(text):
            raise node.error(f"{text} is a placeholder. A test file has no real answers to train on or score against.")
        answers.append(text)
        if span is None:
            start = None if offset is None else offset.integer() + len(text) - len(text.lstrip())
            span = locate(text.strip(), start, example.context, reader)
    if not answers:
        raise question.error(f"question {example.id} has no answers.")
    if span is None:
        reader.repairs["questions whose answer is not in the context"] += 1
    return example._replace(answers=tuple(answers), span=span)


def locate(mention: str, start: int | None, text: str, reader: ReaderContext) -> Span | None:
    """The occurrence of `mention` nearest to `start`."""
    if not mention or mention not in text:
        return None
    if start is None:
        start = text.index(mention)
    elif start < 0 or not text.startswith(mention, start):
        reader.repairs["wrong offsets repaired"] += 1
        given = max(start, 0)
        around = (text.rfind(mention, 0, given + len(mention)), text.find(mention, given))
        start = min((found for found in around if found >= 0), key=lambda found: abs(found - given))
    return start, start + len(mention)


def _paragraphs(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        inner = node.get("data", "paragraphs")
        yield from [node] if inner is None else _paragraphs(inner.items())


def _given_answers(answers: Node, question: Node) -> list[tuple[Node, Node | None]]:
    """Each answer's text and offset, from SQuAD's list of objects, the hub's object of lists, or one cell."""
    if isinstance(answers.value, dict) and isinstance(answers.field("text").value, list):
        starts = node.items() if (node := answers.get("answer_start")) else []
        return [(text, next(iter(starts[at:]), None)) for at, text in enumerate(answers.field("text").items())]
    if not isinstance(answers.value, list | dict):
        return [(answers, question.get("answer_start"))]
    return [
        (node.field("text"), node.get("answer_start")) if isinstance(node.value, dict) else (node, None)
        for node in (answers.items() if isinstance(answers.value, list) else [answers])
    ]


def _is_unanswerable(question: Node, given: Node | None) -> bool:
    """By SQuAD 2.0's mark, or for lack of an answer. An empty answer that has an offset is only a slip."""
    if (mark := question.get("is_impossible")) and mark.label().lower() in ("true", "1"):
        return True
    answers = _given_answers(given, question) if given else []
    return all(not text.text().strip() and (start is None or start.integer() < 0) for text, start in answers)
