"""Texts with labelled mentions, as they are published: CoNLL-U, and CLUENER's records."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import cast

from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import (
    WORD,
    Example,
    Mention,
    Mentions,
    TaggedExample,
)
from clue_ft.data.io.layouts import offsets_of
from clue_ft.data.io.records import Node
from clue_ft.data.io.tables import Sheet
from clue_ft.data.io.text import File, lines_of, read_text
from clue_ft.data.readers.context import Readable, ReaderContext

CONLLU_WIDTH = 10
_CONLLU_COLUMNS = {"upos": 3, "xpos": 4}

Line = tuple[int, str]  # with its number


def read_tagged(file: Readable, reader: ReaderContext) -> Iterator[Example]:
    if str(file).endswith(".conllu"):
        return read_conllu(cast(File, file), reader)

    def read(record: Node) -> Example:
        text = reader.text(record, ["text"])
        mentions = checked_mentions(text, nested_mentions(record.field("label")), reader) if reader.labelled else None
        return TaggedExample(reader.next_id(record), text, mentions)

    return reader.account.each(reader.records(file), read)


def read_conllu(file: File, reader: ReaderContext) -> Iterator[Example]:
    sheet = Sheet(str(file), "")
    sentences = sentences_in(lines_of(read_text(file, reader.dialect.encoding)))
    with_words = [lines for lines in sentences if not all(line.startswith("#") for _, line in lines)]
    return reader.account.each(reader.account.enter(with_words), lambda lines: _conllu_sentence(lines, sheet, reader))


def sentences_in(lines: Sequence[str]) -> list[list[Line]]:
    """The runs of lines between empty ones."""
    groups = groupby(enumerate(lines, 1), lambda line: bool(line[1].strip()))
    return [list(group) for is_filled, group in groups if is_filled]


def conllu_column(task: TaskConfig) -> str | None:
    """Which of upos, xpos and word the task asks for, if any."""
    asked = (name.lower() for name in task.fields.get("label", []))
    return next((name for name in asked if name in (*_CONLLU_COLUMNS, WORD)), None)


def _conllu_sentence(lines: list[Line], sheet: Sheet, reader: ReaderContext) -> Example:
    """The words' own spaces are kept where `# text` shows them. Without it the words are run together."""
    comments = {m[1]: m[2].strip() for _, line in lines if (m := re.fullmatch(r"#\s*(\w+)\s*= ?(.*)", line))}
    kind = conllu_column(reader.task) or "upos"
    words, labels = [], []
    for number, line in lines:
        cells = line.split("\t")
        node = Node(line, sheet, number)
        if line.startswith("#") or re.fullmatch(r"\d+[-.]\d+", cells[0]):  # ranges and empty nodes hold no own text
            continue
        if len(cells) != CONLLU_WIDTH or not cells[1].strip():
            raise node.error(f"a CoNLL-U line has {CONLLU_WIDTH} cells between tabs, the second of them its word.")
        words.append(cells[1].strip())
        label = WORD if kind == WORD else cells[_CONLLU_COLUMNS[kind]]
        if reader.labelled and label == "_":
            raise node.error(f"the word has no {kind} tag. To learn words alone, set data.columns.label={WORD}.")
        labels.append(reader.known_label(label, Node(label, sheet, number)) if reader.labelled else label)
    text = comments.get("text", "")
    if "".join(text.split()) != "".join("".join(words).split()) or any(word not in text for word in words):
        text = "".join(words)
    mentions = tuple(
        Mention(*at, label, w) for at, label, w in zip(offsets_of(words, text), labels, words, strict=True)
    )
    key = reader.next_id(Node({"id": comments.get("sent_id")}, sheet, lines[0][0]))
    return TaggedExample(key, text, mentions if reader.labelled else None)


def nested_mentions(node: Node) -> Iterator[tuple[Mention, Node]]:
    """CLUENER's layout, {label: {text: [[start, end]]}}, in which the end is inclusive."""
    for label, own in node.fields().items():
        for text, spans in own.fields().items():
            for span in spans.items():
                bounds = [bound.integer() for bound in span.items()]
                if len(bounds) != 2:
                    raise span.error(f"offsets should be [start, end], not {span.shown()}.")
                yield Mention(bounds[0], bounds[1] + 1, label, text), span


def checked_mentions(text: str, found: Iterable[tuple[Mention, Node]], reader: ReaderContext) -> Mentions:
    mentions = set()
    for mention, node in found:
        start, end = mention.start, mention.end
        if not 0 <= start < end <= len(text):
            raise node.error(f"{node.shown()} does not lie within the text's {len(text)} characters.")
        if text[start:end] != mention.text:
            raise node.error(f"the text has {text[start:end]!r} at {node.shown()}, and not {mention.text!r}.")
        mentions.add(mention._replace(label=reader.known_label(mention.label, node)))
    return tuple(sorted(mentions))
