"""What all readers share: opening a file as records, and reading ids, texts and labels from them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import Id
from clue_ft.data.io.columns import Fields
from clue_ft.data.io.records import Document, Node
from clue_ft.data.io.tables import Sheet, is_table, read_table
from clue_ft.data.io.text import File, read_text
from clue_ft.utils.errors import some

Readable = File | Document

NO_AGREEMENT = "-"  # the NLI sets' label where the labellers had no majority


@dataclass
class ReaderContext:
    """The state of reading one split, which may span several files."""

    task: TaskConfig
    labelled: bool  # if not, whatever gold answers the file has are ignored
    encoding: str | None = None  # detected if None
    repairs: Counter[str] = field(default_factory=Counter)
    rows: int = 0
    groups: Iterator[int] = field(default_factory=count)  # numbers for examples that are decoded together
    keys: set[str] = field(default_factory=set)
    last_records: list[Node] = field(default_factory=list)

    def __post_init__(self) -> None:
        labels = self.task.labels
        self._spellings = {label.casefold(): label for label in labels}
        if labels == ["0", "1"]:
            self._spellings |= {"false": "0", "true": "1"}
        self._labels = set(labels)
        self._id_names = self.task.fields.get("id", ["id"])

    def records(self, file: Readable) -> list[Node]:
        if isinstance(file, Document):
            self.last_records = file.records()
        elif is_table(file, self.encoding):
            self.last_records = read_table(file, self.task.fields, self.repairs, self.encoding)
        else:
            self.last_records = Document(str(file), read_text(file, self.encoding)).records()
        self.last_records = _unwrapped(self.last_records)
        return self.last_records

    def fields(self, records: list[Node]) -> Fields:
        fields = Fields(records, self.task, can_be_set=self.labelled)
        if not self.task.source.archive:
            self._id_names = fields.find("id")
        return fields

    def next_id(self, record: Node) -> Id:
        """The record's own id, or else its position."""
        self.rows += 1
        node = record.get(*self._id_names)
        if node is None:
            return self.rows - 1
        text = node.text()
        number = re.fullmatch(r"(0|[1-9][0-9]{0,17})(\.0)?", text)
        return int(number[1]) if number else text

    def unique_key(self, key: str, node: Node) -> str:
        if key in self.keys:
            raise node.error(f"{key} occurs twice. Predictions are keyed by it, so it must be unique.")
        self.keys.add(key)
        return key

    def text(self, record: Node, names: Sequence[str]) -> str:
        """An empty cell should not stop the predictions for all the other rows of a table."""
        if not self.labelled and isinstance(record.document, Sheet) and record.get(*names) is None:
            self.repairs["empty cells read as empty texts"] += 1
            return ""
        return record.field(*names).text()

    def label(self, record: Node, names: Sequence[str] = ("label",)) -> str | float | None:
        if not self.labelled:
            return None
        node = record.field(*names)
        return node.number() if self.task.answer == "number" else self.known_label(node.label(), node)

    def known_label(self, typed: str, node: Node) -> str:
        """Any label will do while the task has none, which is how a user's own are found."""
        if typed in self._labels or typed == NO_AGREEMENT or not self._labels:
            return typed
        spelling = typed.casefold()
        label = self._spellings.get(spelling) or self._spellings.get(spelling.removesuffix(".0"))
        if label is None:
            shown = f'"{typed}"' if isinstance(node.value, list | dict) else node.shown()
            cure = "" if self.task.source.archive else " To add one that train lacks, list them all in task.labels."
            raise node.error(f"{shown} is not a label of {self.task.name}: use {some(self.task.labels, 15)}.{cure}")
        return label


def _unwrapped(records: list[Node]) -> list[Node]:
    """Some exports put their records in one object, as {"data": [...]}. SQuAD's articles are left as they are."""
    inner = records[0].value.get("data") if len(records) == 1 and isinstance(records[0].value, dict) else None
    if isinstance(inner, list) and inner and isinstance(inner[0], dict) and not inner[0].keys() & {"paragraphs", "qas"}:
        return records[0].field("data").items()
    return records
