"""Reading a user's tagged texts: a token and its tag a line, or records with tags or offsets."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import (
    WORD,
    Example,
    Mention,
    Mentions,
    Span,
    TaggedExample,
)
from clue_ft.data.guess.context import GuessingContext
from clue_ft.data.guess.layout import (
    TAG,
    TOKEN_AND_TAG,
    as_bio,
    has_positions,
    is_remark,
    joined_tags,
    prefixed,
    token_layout,
)
from clue_ft.data.guess.offsets import Counting, RawMention, counting_of
from clue_ft.data.io.layouts import join_tokens, offsets_of
from clue_ft.data.io.records import Document, Node, as_number
from clue_ft.data.io.tables import Sheet
from clue_ft.data.io.text import lines_of, read_text
from clue_ft.data.readers.context import Readable, ReaderContext
from clue_ft.data.readers.tagged import Line, checked_mentions, nested_mentions, read_conllu, sentences_in
from clue_ft.utils.errors import UserError

_BETWEEN_TOKENS = "\x02"  # in the tables of ERNIE and PaddleNLP
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_MENTION_FIELDS = (
    ("start", "start_offset", "start_idx", "start_pos", "start_index", "begin"),
    ("end", "end_offset", "end_idx", "end_pos", "end_index"),
    ("label", "type", "labels", "entity_type", "label_type", "tag"),
)


def read_tagged(file: Readable, reader: GuessingContext) -> Iterator[Example]:
    if isinstance(file, Document) or not (layout := token_layout(file, reader.dialect.encoding)):
        return _read_records(reader.records(file), reader)
    if layout == "conllu":
        return read_conllu(file, reader)
    sheet = Sheet(str(file), "")
    lines = lines_of(read_text(file, reader.dialect.encoding))
    if has_positions(lines):
        lines = [re.sub(r"^(\S+?)\d+(?=\s)", r"\1", line) for line in lines]
        reader.repairs["tokens without the number of their position"] += sum(bool(line.strip()) for line in lines)
    tokens = (_without_numbers([line for line in own if not is_remark(*line)]) for own in sentences_in(as_bio(lines)))
    sentences = reader.account.enter(list(filter(None, tokens)))
    return reader.account.each(sentences, lambda sentence: _read_bio(sentence, sheet, reader))


def _without_numbers(lines: list[Line]) -> list[Line]:
    """Drops a first column that counts the sentence's tokens."""
    cells = [line.split() for _, line in lines]
    counted = [[str(first + at) for at in range(len(cells))] for first in (0, 1)]
    if all(len(own) > 2 for own in cells) and [own[0] for own in cells] in counted:
        return [(number, line.split(maxsplit=1)[1]) for number, line in lines]
    return lines


def _read_bio(lines: list[Line], sheet: Sheet, reader: ReaderContext) -> Example:
    tokens, tags = [], []
    for number, line in lines:
        match = TOKEN_AND_TAG.fullmatch(line)
        if match is None and line[0].isspace():  # the token is a space, and has run into the separator
            match = re.fullmatch(r"(\s)\s*(\S+)\s*", line)
        if match is None and reader.labelled:
            raise sheet.error(number, "the line should hold a token, then a space or a tab, then its tag.")
        tokens.append(match[1] if match else line.strip())
        tags.append(Node(match[2] if match else "O", sheet, number))
    text = join_tokens(tokens)
    mentions = _from_tags(text, offsets_of(tokens, text), tags, reader) if reader.labelled else None
    return TaggedExample(reader.next_id(Node({}, sheet, lines[0][0])), text, mentions)


def _read_records(records: list[Node], reader: GuessingContext) -> Iterator[Example]:
    fields = reader.fields(records)
    token_names = fields.find("tokens")
    names = token_names or fields.texts(is_pair=False)[0]
    labels = fields.need("label") if reader.labelled else []
    task = reader.task
    counting = counting_of(raw_mentions(records, names, labels), task, reader.dialect.is_lenient)

    def read(record: Node) -> Example:
        given = record.get(*names)
        if given and isinstance(given.value, str) and (joiner := _joiner(given.value, record.get(*labels), task)):
            given = given.with_value(given.text().split(joiner))
        tokens = given.texts() if given and isinstance(given.value, list) else None
        text = reader.text(record, names) if tokens is None else join_tokens(tokens)
        mentions = _mentions(text, tokens, record.field(*labels), counting, reader) if labels else None
        return TaggedExample(reader.next_id(record), text, mentions)

    return reader.account.each(records, read)


def control_joiner(tags: Node | None) -> str | None:
    """The control character between a cell's tags, if there is one."""
    match = _CONTROL.search(tags.value) if tags and isinstance(tags.value, str) else None
    return match[0] if match else None


def _joiner(text: str, tags: Node | None, task: TaskConfig) -> str | None:
    """The control character between a text's tokens: the one between its tags, or between the training file's."""
    candidates = (control_joiner(tags), task.separator, _BETWEEN_TOKENS)
    return next((joiner for joiner in candidates if joiner and joiner in text), None)


def raw_mentions(records: Iterable[Node], names: Sequence[str], labels: Sequence[str]) -> list[RawMention]:
    """The mentions that are given by their offsets, as they are typed. Faults are reported when a row is read."""
    spans = []
    for record in records if names and labels else ():
        with suppress(UserError):
            text = record.field(*names).text()
            for item in record.field(*labels).items():
                start, end, _, said = mention_parts(item)
                spans.append(RawMention(text, start, end, said, item))
    return spans


def _mentions(
    text: str, tokens: Sequence[str] | None, node: Node, counting: Counting, reader: ReaderContext
) -> Mentions:
    if isinstance(node.value, dict):
        return checked_mentions(text, nested_mentions(node), reader)
    items = node.items() if isinstance(node.value, list) else []
    if isinstance(node.value, list) and all(isinstance(item.value, list | dict) for item in items):
        return checked_mentions(text, (_listed_mention(item, text, counting) for item in items), reader)
    tags = items or [node.with_value(tag) for tag in joined_tags(node.text())]
    # Tags go with the given tokens, or else with the characters, or with the words between spaces.
    candidates = [tokens] if tokens is not None else [text, "".join(text.split()), text.split()]
    fitting = next((own for own in candidates if len(own) == len(tags)), None)
    if fitting is None:
        unit = "characters" if tokens is None else "tokens"
        raise node.error(f"there are {len(tags)} tags for {len(candidates[0])} {unit}. Give each one tag.")
    return _from_tags(text, offsets_of(fitting, text), tags, reader)


def mention_parts(item: Node) -> tuple[int, int, str, str | None]:
    """Start, end, label and any text, from [start, end, label], [label, start, end] or an object."""
    said = None
    if isinstance(item.value, dict):
        parts = [item.field(*names) for names in _MENTION_FIELDS]
        said = item.get("text", "entity", "word", "mention", "entity_name")
    elif len(parts := item.items()) != 3:
        raise item.error(f"a mention should be [start, end, label], not {item.shown()}.")
    elif as_number(parts[0].value) is None:
        parts = [*parts[1:], parts[0]]
    label = parts[2].items()[0] if isinstance(parts[2].value, list) and len(parts[2].value) == 1 else parts[2]
    return parts[0].integer(), parts[1].integer(), label.label(), said.text() if said else None


def _listed_mention(item: Node, text: str, counting: Counting) -> tuple[Mention, Node]:
    start, end, label, said = mention_parts(item)
    start, end = counting.span(RawMention(text, start, end, said, item))
    return Mention(start, end, label, text[start:end] if said is None else said), item


def _from_tags(text: str, spans: Iterable[Span], tags: Sequence[Node], reader: ReaderContext) -> Mentions:
    """BIO, BIOES, BMES or BILOU. Tags without a label mark words."""
    found: list[tuple[int, int, str]] = []
    is_open = False
    for (start, end), node in zip(spans, tags, strict=True):
        match = TAG.fullmatch(prefixed(node.label()))
        if match is None:
            cure = " Save the tags' names in place of their numbers." if isinstance(node.value, int) else ""
            raise node.error(f"{node.shown()} is not a tag such as O, B-name or I-name.{cure}")
        role = match[1] or match[3]
        if role:
            label = reader.known_label(match[2] or WORD, node)
            if role in "IMEL" and is_open and found[-1][2] == label:
                start = found.pop()[0]
            elif role in "IMEL":
                reader.repairs["mentions that lacked their B tag"] += 1
            found.append((start, end, label))
        is_open = role in ("B", "I", "M")
    return tuple(Mention(start, end, label, text[start:end]) for start, end, label in found if text[start:end].strip())
