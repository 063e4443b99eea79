"""One function per file layout, from records to examples. A task's YAML names its reader."""

import re
import string
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import cast

from clue_ft.data.examples import NO_ANSWER, BlankExample, ChoiceExample, Example, Span, SpanExample, TextExample
from clue_ft.data.guess.columns import Fields
from clue_ft.data.io.records import Document, Node
from clue_ft.data.io.text import File, read_text
from clue_ft.data.readers.context import Readable, ReaderContext
from clue_ft.data.readers.tagged import read_tagged
from clue_ft.utils.errors import UserError

KEYWORD_SEPARATOR = "；"  # BERT's tokenizer drops spaces, which would run the keywords together
BLANK_TAG = re.compile(r"(#idiom\d+#)")
_BARE_BLANK = "#idiom#"
_PLACEHOLDER_ANSWER = re.compile(r"FAKE_ANSWER_\d+")


def read_texts(file: Readable, reader: ReaderContext) -> Iterator[Example]:
    """One text or a pair, under the names that `task.fields` gives, or under obvious ones."""
    records, is_pair = reader.records(file), "pair" in reader.task.fields
    fields = reader.fields(records)
    first, second = fields.texts(is_pair)
    if not is_pair and not reader.dialect.is_lenient:
        fields.refuse_second_text([*first, *reader.task.unused_columns])
    is_multilabel = reader.labelled and reader.task.answer == "labels"
    flags = fields.flags() if is_multilabel and "labels" in reader.task.fields else []
    labels = flags or (fields.need("label") if reader.labelled else [])

    def read(record: Node) -> Example:
        text, pair = reader.text(record, first), reader.text(record, second) if is_pair else None
        label = reader.labels(record, labels, bool(flags)) if is_multilabel else reader.label(record, labels)
        slices = tuple(
            None if (n := record.get(name)) is None else str(n.value) for name in reader.task.slices.values()
        )
        return TextExample(reader.next_id(record), text, pair, label=label, slices=slices)

    return reader.account.each(records, read)


def read_keywords(file: Readable, reader: ReaderContext) -> Iterator[Example]:
    def read(record: Node) -> Example:
        keywords = KEYWORD_SEPARATOR.join(record.field("keyword").texts())
        return TextExample(reader.next_id(record), keywords, record.field("abst").text(), label=reader.label(record))

    return reader.account.each(reader.records(file), read)


def read_coreference(file: Readable, reader: ReaderContext) -> Iterator[Example]:
    """Marks the noun as _noun_ and the pronoun as [pronoun], whichever comes first."""

    def read(record: Node) -> Example:
        text, target = record.field("text").text(), record.field("target")
        marks = []
        for name, opening, closing in (("span1", "_", "_"), ("span2", "[", "]")):
            mention, start = target.field(f"{name}_text").text(), target.field(f"{name}_index").integer()
            span = _locate(mention, start, text, reader)
            if span is None:
                raise target.error(f"{name}_text {mention!r} does not occur in the text.")
            marks.append((span, opening, closing))
        marked, keep, done = "", [], 0
        for (start, end), opening, closing in sorted(marks):
            if start < done:
                raise target.error("span1 and span2 overlap, so they cannot both be marked.")
            marked += text[done:start]
            keep.append((len(marked), len(marked) + end - start + 2))
            marked, done = marked + opening + text[start:end] + closing, end
        return TextExample(reader.next_id(record), marked + text[done:], keep=tuple(keep), label=reader.label(record))

    return reader.account.each(reader.records(file), read)


def read_squad(file: Readable, reader: ReaderContext) -> Iterator[Example]:
    """SQuAD's layout, the flatter one of CMRC2018's own repository, or a question a row."""
    records = reader.records(file)
    if records and not is_nested(records[0]):
        return _read_questions(records, reader)

    def read(row: tuple[str, Node]) -> Example:
        context, question = row
        key = reader.unique_key(question.field("id", "query_id").text(), question)
        example = SpanExample(key, question.field("question", "query_text").text(), context)
        return _with_answers(example, question, ["answers"], reader) if reader.labelled else example

    rows = []
    for paragraph in _paragraphs(records):
        context = paragraph.field("context", "context_text").text()
        rows += [(context, question) for question in paragraph.field("qas").items()]
    return reader.account.each(reader.account.regroup(records, rows), read)


def read_choices(file: Readable, reader: ReaderContext) -> Iterator[Example]:
    """A question a row, or C3's [sentences, questions], with or without a document id after them."""
    records = reader.records(file)
    if records and isinstance(records[0].value, dict):
        return _read_options(records, reader)

    def read(row: tuple[str, Node]) -> Example:
        passage, question = row
        options = _options(question.field("choice"))
        label = _option_index(question.field("answer"), options, "text") if reader.labelled else None
        return ChoiceExample(reader.next_id(question), passage, question.field("question").text(), options, label)

    rows = []
    for record in records:
        parts = record.items()
        if len(parts) < 2:
            raise record.error("a record should be a list of the passage's sentences and a list of questions.")
        passage = "\n".join(parts[0].texts())
        rows += [(passage, question) for question in parts[1].items()]
    return reader.account.each(reader.account.regroup(records, rows), read)


def read_one_blank(file: Readable, reader: ReaderContext) -> Iterator[Example]:
    """FewCLUE's ChID: a passage with one untagged blank, and candidates of its own."""

    def read(record: Node) -> Example:
        options, content = _options(record.field("candidates")), record.field("content")
        pieces = tuple(content.text().split(_BARE_BLANK))
        if len(pieces) != 2:
            raise content.error(f"the passage has {len(pieces) - 1} blanks. Mark exactly one, as {_BARE_BLANK}.")
        label = _option_index(record.field("answer"), options, None) if reader.labelled else None
        return BlankExample(reader.next_id(record), pieces, 0, options, reader.rows, label)

    return reader.account.each(reader.records(file), read)


def read_blanks(file: Readable, reader: ReaderContext) -> Iterator[Example]:
    """ChID: passages with tagged blanks. The answers to NAME.json are in NAME_answer.json."""
    answers = _blank_answers(cast(File, file)) if reader.labelled else None

    def blanks_of(record: Node) -> Iterator[Example]:
        options, group = _options(record.field("candidates")), next(reader.groups)
        for passage in record.field("content").items():
            parts = BLANK_TAG.split(passage.text())
            if len(parts) == 1:
                raise passage.error("a passage has no blank. A blank is a tag such as #idiom000001#.")
            pieces = tuple(parts[::2])
            for blank, tag in enumerate(parts[1::2]):
                label = None
                if answers is not None:
                    answer = answers.get(tag)
                    if answer is None:
                        raise passage.error(f"{tag} has no answer in {answers.document.name}.")
                    label = answer.integer()
                    if not 0 <= label < len(options):
                        raise answer.error(f"the answer to {tag} is {label}, but it has {len(options)} candidates.")
                yield BlankExample(reader.unique_key(tag, passage), pieces, blank, options, group, label)

    return chain.from_iterable(reader.account.each(reader.records(file), lambda record: list(blanks_of(record))))


READERS: dict[str, Callable[[Readable, ReaderContext], Iterator[Example]]] = {
    "texts": read_texts,
    "keywords": read_keywords,
    "coreference": read_coreference,
    "squad": read_squad,
    "choices": read_choices,
    "blanks": read_blanks,
    "one_blank": read_one_blank,
    "tagged": read_tagged,
}


def is_nested(record: Node) -> bool:
    inner = record.get("paragraphs", "qas", "data")
    return inner is not None and isinstance(inner.value, list)


def option_names(options: Sequence[str], style: str | None) -> list[str]:
    """What stands for each option where answers are written in this style. By default that is its index."""
    if style == "text":
        return [option.strip() for option in options]
    if style == "letter":
        return [string.ascii_uppercase[index % 26] * (index // 26 + 1) for index in range(len(options))]
    return [str(index + (style == "number")) for index in range(len(options))]


def option_style(records: list[Node], fields: Fields, usual: str | None) -> str | None:
    """The style that most of a file's answers fit. Counting from 0 or from 1 may both fit, and then `usual` decides."""
    columns, labels = fields.options(), fields.need("label")
    rows = []
    for record in records:
        with suppress(UserError):  # it is reported when the row is read
            rows.append((_row_options(record, columns), record.field(*labels).label()))

    def fitting(style: str | None) -> int:
        return sum(_as_option_name(answer, style) in option_names(options, style) for options, answer in rows)

    counts_from_one = usual == "number" or (usual is None and len(columns) > 1 and columns[0].endswith("1"))
    return max([usual or "text", "text", "letter", *(["number"] * counts_from_one), None, "number"], key=fitting)


def _paragraphs(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        inner = node.get("data", "paragraphs")
        yield from [node] if inner is None else _paragraphs(inner.items())


def _read_questions(records: list[Node], reader: ReaderContext) -> Iterator[Example]:
    fields = reader.fields(records)
    questions, contexts = fields.need("question"), fields.need("context")
    labels = fields.need("label") if reader.labelled else []

    def read(record: Node) -> Example:
        key = reader.unique_key(str(reader.next_id(record)), record)
        example = SpanExample(key, reader.text(record, questions), reader.text(record, contexts))
        return _with_answers(example, record, labels, reader) if labels else example

    return reader.account.each(records, read)


def _read_options(records: list[Node], reader: ReaderContext) -> Iterator[Example]:
    fields = reader.fields(records)
    # What the training file had, a file to predict must have too.
    parts = [fields.need(role) if role in reader.task.fields else fields.find(role) for role in ("context", "question")]
    columns = fields.options() or fields.need("options")
    if not any(parts):
        fields.need("question")
    style = option_style(records, fields, reader.task.typed_as) if reader.labelled else None
    labels = fields.need("label") if reader.labelled else []

    def read(record: Node) -> Example:
        passage, question = ("" if (node := record.get(*names)) is None else _joined(node) for names in parts)
        options = _row_options(record, columns) if reader.labelled else _options_to_predict(record, columns, reader)
        label = _option_index(record.field(*labels), options, style) if labels else None
        return ChoiceExample(reader.next_id(record), passage, question, options, label)

    return reader.account.each(records, read)


def _joined(node: Node) -> str:
    return "\n".join(node.texts()) if isinstance(node.value, list) else node.text()


def _row_options(record: Node, columns: list[str]) -> tuple[str, ...]:
    """From one list, or from a cell each. Only the last cells may be empty, or letters would lose their places."""
    if len(columns) == 1:
        return _options(record.field(*columns))
    filled = [place for place, column in enumerate(columns) if record.get(column) is not None]
    return tuple(record.field(column).text() for column in columns[: max(filled, default=0) + 1])


def _options_to_predict(record: Node, columns: list[str], reader: ReaderContext) -> tuple[str, ...]:
    """An empty option keeps its place, and a row without any has one that is empty."""
    filled = [place for place, column in enumerate(columns) if record.get(column) is not None]
    if len(columns) == 1 and filled:
        return record.field(*columns).texts() or ("",)
    return tuple(reader.text(record, [column]) for column in columns[: max(filled, default=0) + 1])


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
    """By SQuAD 2.0's mark, or for lack of an answer. An empty answer that has a place in the text is only a slip."""
    if (mark := question.get("is_impossible")) and mark.label().lower() in ("true", "1"):
        return True
    answers = _given_answers(given, question) if given else []
    return all(not text.text().strip() and (start is None or start.integer() < 0) for text, start in answers)


def _with_answers(example: SpanExample, question: Node, names: Sequence[str], reader: ReaderContext) -> SpanExample:
    may_lack = not reader.task.source.archive if reader.task.unanswerable is None else reader.task.unanswerable
    if may_lack and _is_unanswerable(question, question.get(*names)):
        return example._replace(answers=(NO_ANSWER,), span=(0, 0))
    answers, span = [], None
    for node, offset in _given_answers(question.field(*names), question):
        text = node.text()
        if _PLACEHOLDER_ANSWER.fullmatch(text):
            raise node.error(f"{text} is a placeholder. A test file has no real answers to train on or score against.")
        answers.append(text)
        if span is None:
            start = None if offset is None else offset.integer() + len(text) - len(text.lstrip())
            span = _locate(text.strip(), start, example.context, reader)
    if not answers:
        raise question.error(f"question {example.id} has no answers.")
    if span is None:
        reader.repairs["questions whose answer is not in the context"] += 1
    return example._replace(answers=tuple(answers), span=span)


def _locate(mention: str, start: int | None, text: str, reader: ReaderContext) -> Span | None:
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


def _options(node: Node) -> tuple[str, ...]:
    options = node.texts()
    if not options:
        raise node.error("there are no options to choose from.")
    return options


def _as_option_name(answer: str, style: str | None) -> str:
    return answer if style == "text" else answer.upper().removesuffix(".0")


def _option_index(answer: Node, options: tuple[str, ...], style: str | None) -> int:
    names, given = option_names(options, style), _as_option_name(answer.label(), style)
    if given not in names:
        expected = "the text of any of its options" if style == "text" else f"one of {', '.join(names)}"
        raise answer.error(f"the answer {answer.shown()} is not {expected}.")
    return names.index(given)


def _blank_answers(file: File) -> Node:
    sibling = cast(File, file.parent) / f"{file.stem}_answer.json"
    if not sibling.is_file():
        raise UserError(f"The answers to {file} are missing. Put them in {sibling}.")
    return Document(str(sibling), read_text(sibling)).values()[0]
