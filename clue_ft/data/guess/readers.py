"""Reading a user's own files, whose columns and layout are guessed: texts, and a question a row."""

from collections.abc import Iterator
from contextlib import suppress

from clue_ft.data.examples import ChoiceExample, Example, SpanExample
from clue_ft.data.guess.columns import Fields
from clue_ft.data.guess.context import GuessingContext
from clue_ft.data.guess.tagged import read_tagged
from clue_ft.data.io.records import Node
from clue_ft.data.readers.clue import as_option_name, c3_questions, option_index, option_names, options_in, text_example
from clue_ft.data.readers.context import Readable
from clue_ft.data.readers.registry import READERS, Reader
from clue_ft.data.readers.squad import is_nested, squad_questions, with_answers
from clue_ft.utils.errors import UserError


def read_texts(file: Readable, reader: GuessingContext) -> Iterator[Example]:
    """One text or a pair, under the names that `task.fields` gives, or under obvious ones."""
    records = reader.records(file)
    is_pair = "pair" in reader.task.fields
    fields = reader.fields(records)
    first, second = fields.texts(is_pair)
    if not is_pair and not reader.dialect.is_lenient:
        fields.refuse_second_text([*first, *reader.task.unused_columns])
    is_multilabel = reader.labelled and reader.task.answer == "labels"
    flags = fields.flags() if is_multilabel and "labels" in reader.task.fields else []
    labels = flags or (fields.need("label") if reader.labelled else [])

    def read(record: Node) -> Example:
        texts = [reader.text(record, names) for names in (first, second) if names]
        label = reader.labels(record, labels, bool(flags)) if is_multilabel else reader.label(record, labels)
        return text_example(record, texts, label, reader)

    return reader.account.each(records, read)


def read_questions(file: Readable, reader: GuessingContext) -> Iterator[Example]:
    """SQuAD's layout, or a question a row."""
    records = reader.records(file)
    if not records or is_nested(records[0]):
        return squad_questions(records, reader)
    fields = reader.fields(records)
    questions = fields.need("question")
    contexts = fields.need("context")
    labels = fields.need("label") if reader.labelled else []

    def read(record: Node) -> Example:
        key = reader.unique_key(str(reader.next_id(record)), record)
        example = SpanExample(key, reader.text(record, questions), reader.text(record, contexts))
        return with_answers(example, record, labels, reader) if labels else example

    return reader.account.each(records, read)


def read_choices(file: Readable, reader: GuessingContext) -> Iterator[Example]:
    """C3's layout, or a question a row."""
    records = reader.records(file)
    if not records or not isinstance(records[0].value, dict):
        return c3_questions(records, reader)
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
        label = option_index(record.field(*labels), options, style) if labels else None
        return ChoiceExample(reader.next_id(record), passage, question, options, label)

    return reader.account.each(records, read)


GUESSING_READERS: dict[str, Reader] = READERS | {
    "texts": read_texts,
    "squad": read_questions,
    "choices": read_choices,
    "tagged": read_tagged,
}


def option_style(records: list[Node], fields: Fields, usual: str | None) -> str | None:
    """The style that most of a file's answers fit. Counting from 0 or from 1 may both fit, and then `usual` decides."""
    columns = fields.options()
    labels = fields.need("label")
    rows = []
    for record in records:
        with suppress(UserError):  # it is reported when the row is read
            rows.append((_row_options(record, columns), record.field(*labels).label()))

    def fitting(style: str | None) -> int:
        return sum(as_option_name(answer, style) in option_names(options, style) for options, answer in rows)

    counts_from_one = usual == "number" or (usual is None and len(columns) > 1 and columns[0].endswith("1"))
    countings = ["number", None] if counts_from_one else [None, "number"]
    return max([usual or "text", "text", "letter", *countings], key=fitting)


def _joined(node: Node) -> str:
    return "\n".join(node.texts()) if isinstance(node.value, list) else node.text()


def _row_options(record: Node, columns: list[str]) -> tuple[str, ...]:
    """From one list, or from a cell each. Only the last cells may be empty, or letters would lose their places."""
    if len(columns) == 1:
        return options_in(record.field(*columns))
    filled = [place for place, column in enumerate(columns) if record.get(column) is not None]
    return tuple(record.field(column).text() for column in columns[: max(filled, default=0) + 1])


def _options_to_predict(record: Node, columns: list[str], reader: GuessingContext) -> tuple[str, ...]:
    """An empty option keeps its place, and a row without any has one that is empty."""
    filled = [place for place, column in enumerate(columns) if record.get(column) is not None]
    if len(columns) == 1 and filled:
        return record.field(*columns).texts() or ("",)
    return tuple(reader.text(record, [column]) for column in columns[: max(filled, default=0) + 1])
