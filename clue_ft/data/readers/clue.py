"""CLUE's own layouts, from records to examples: texts and pairs, CSL, WSC, C3 and ChID."""

import re
import string
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, cast

from clue_ft.data.examples import (
    BlankExample,
    ChoiceExample,
    Example,
    TextExample,
)
from clue_ft.data.io.records import Document, Node
from clue_ft.data.io.text import File, read_text
from clue_ft.data.readers.context import Readable, ReaderContext
from clue_ft.data.readers.squad import locate
from clue_ft.utils.errors import UserError

KEYWORD_SEPARATOR = "；"  # BERT's tokenizer drops spaces, which would run the keywords together
BLANK_TAG = re.compile(r"(#idiom\d+#)")
_BARE_BLANK = "#idiom#"


def read_texts(file: Readable, reader: ReaderContext) -> Iterator[Example]:
    """One text or a pair, under the names that `task.fields` gives."""
    fields = reader.task.fields

    def read(record: Node) -> Example:
        texts = [reader.text(record, fields[role]) for role in ("text", "pair") if role in fields]
        return text_example(record, texts, reader.label(record, fields.get("label", ["label"])), reader)

    return reader.account.each(reader.records(file), read)


def text_example(record: Node, texts: Sequence[str], label: Any, reader: ReaderContext) -> Example:
    cells = map(record.get, reader.task.slices.values())
    slices = tuple(None if cell is None else str(cell.value) for cell in cells)
    return TextExample(reader.next_id(record), texts[0], texts[1] if texts[1:] else None, label=label, slices=slices)


def read_keywords(file: Readable, reader: ReaderContext) -> Iterator[Example]:
    def read(record: Node) -> Example:
        keywords = KEYWORD_SEPARATOR.join(record.field("keyword").texts())
        return TextExample(reader.next_id(record), keywords, record.field("abst").text(), label=reader.label(record))

    return reader.account.each(reader.records(file), read)


def read_coreference(file: Readable, reader: ReaderContext) -> Iterator[Example]:
    """Marks the noun as _noun_ and the pronoun as [pronoun], whichever comes first."""

    def read(record: Node) -> Example:
        text = record.field("text").text()
        target = record.field("target")
        marks = []
        for name, opening, closing in (("span1", "_", "_"), ("span2", "[", "]")):
            mention = target.field(f"{name}_text").text()
            span = locate(mention, target.field(f"{name}_index").integer(), text, reader)
            if span is None:
                raise target.error(f"{name}_text {mention!r} does not occur in the text.")
            marks.append((span, opening, closing))
        marked = ""
        keep = []
        done = 0
        for (start, end), opening, closing in sorted(marks):
            if start < done:
                raise target.error("span1 and span2 overlap, so they cannot both be marked.")
            marked += text[done:start]
            keep.append((len(marked), len(marked) + end - start + 2))
            marked += opening + text[start:end] + closing
            done = end
        return TextExample(reader.next_id(record), marked + text[done:], keep=tuple(keep), label=reader.label(record))

    return reader.account.each(reader.records(file), read)


def c3_questions(records: list[Node], reader: ReaderContext) -> Iterator[Example]:
    """Each record is [sentences, questions], with or without a document id after them."""

    def read(row: tuple[str, Node]) -> Example:
        passage, question = row
        options = options_in(question.field("choice"))
        label = option_index(question.field("answer"), options, "text") if reader.labelled else None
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
        options = options_in(record.field("candidates"))
        content = record.field("content")
        pieces = tuple(content.text().split(_BARE_BLANK))
        if len(pieces) != 2:
            raise content.error(f"the passage has {len(pieces) - 1} blanks. Mark exactly one, as {_BARE_BLANK}.")
        label = option_index(record.field("answer"), options, None) if reader.labelled else None
        return BlankExample(reader.next_id(record), pieces, 0, options, reader.rows, label)

    return reader.account.each(reader.records(file), read)


def read_blanks(file: Readable, reader: ReaderContext) -> Iterator[Example]:
    """ChID: passages with tagged blanks. The answers to NAME.json are in NAME_answer.json."""
    answers = _blank_answers(cast(File, file)) if reader.labelled else None

    def blanks_of(record: Node) -> Iterator[Example]:
        options = options_in(record.field("candidates"))
        group = next(reader.groups)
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


def option_names(options: Sequence[str], style: str | None) -> list[str]:
    """What stands for each option where answers are written in this style. By default that is its index."""
    if style == "text":
        return [option.strip() for option in options]
    if style == "letter":
        return [string.ascii_uppercase[index % 26] * (index // 26 + 1) for index in range(len(options))]
    return [str(index + (style == "number")) for index in range(len(options))]


def options_in(node: Node) -> tuple[str, ...]:
    options = node.texts()
    if not options:
        raise node.error("there are no options to choose from.")
    return options


def as_option_name(answer: str, style: str | None) -> str:
    return answer if style == "text" else answer.upper().removesuffix(".0")


def option_index(answer: Node, options: tuple[str, ...], style: str | None) -> int:
    names = option_names(options, style)
    given = as_option_name(answer.label(), style)
    if given not in names:
        expected = "the text of any of its options" if style == "text" else f"one of {', '.join(names)}"
        raise answer.error(f"the answer {answer.shown()} is not {expected}.")
    return names.index(given)


def _blank_answers(file: File) -> Node:
    sibling = cast(File, file.parent) / f"{file.stem}_answer.json"
    if not sibling.is_file():
        raise UserError(f"The answers to {file} are missing. Put them in {sibling}.")
    return Document(str(sibling), read_text(sibling)).values()[0]
