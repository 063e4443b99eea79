"""What all readers share: opening a file as records, and reading ids, texts and labels from them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TypeVar

from clue_ft.config.schema import AUTO, TaskConfig
from clue_ft.data.examples import NO_AGREEMENT, Id
from clue_ft.data.guess.answers import label_items, listed
from clue_ft.data.guess.columns import Fields
from clue_ft.data.guess.layout import as_sentences, container_of, is_fasttext, line_layout
from clue_ft.data.guess.table import TableReader
from clue_ft.data.io.layouts import named_cells, read_lines, unwrapped
from clue_ft.data.io.records import INVISIBLE, Document, Node, as_number
from clue_ft.data.io.tables import Sheet, read_parquet
from clue_ft.data.io.text import GUESSED, Dialect, File, read_text
from clue_ft.utils.errors import UserError, some

Readable = File | Document

_FEW_ROWS, _SMALL_SHARE = 5, 0.02  # the most that may be skipped: whichever is more

T = TypeVar("T")
Read = TypeVar("Read")


class UnknownLabel(UserError):
    """No reason to skip a row: leaving out the classes that a model cannot know would flatter its score."""


@dataclass
class ReaderContext:
    """The state of reading one split, which may span several files."""

    task: TaskConfig
    labelled: bool  # if not, whatever gold answers the file has are ignored
    dialect: Dialect = GUESSED
    repairs: Counter[str] = field(default_factory=Counter)
    rows: int = 0
    groups: Iterator[int] = field(default_factory=count)  # numbers for examples that are decoded together
    keys: set[str] = field(default_factory=set)
    last_records: list[Node] = field(default_factory=list)
    layout: str | None = None  # of the last file, if it is one of `LINE_LAYOUTS`
    skipped: list[str] = field(default_factory=list)  # the fault of each unusable row

    def __post_init__(self) -> None:
        labels = self.task.labels
        self._spellings = {INVISIBLE.sub("", label).casefold(): label for label in labels}
        if labels == ["0", "1"]:
            self._spellings |= {"false": "0", "true": "1"}
        self._labels = set(labels)
        self._id_names = self.task.fields.get("id", ["id"])

    def records(self, file: Readable) -> list[Node]:
        self.last_records = unwrapped(file.records() if isinstance(file, Document) else self._read(file), self.repairs)
        return self.last_records

    def _read(self, file: File) -> list[Node]:
        task, container = self.task, container_of(file, self.dialect.encoding)
        names = [name for own in task.fields.values() for name in own]
        table = TableReader(names, self.labelled, "pair" in task.fields, self.dialect, self.repairs, self.skip)
        if container in ("workbook", "parquet"):
            return self._joined(table.read_workbook(file) if container == "workbook" else read_parquet(file))
        text = read_text(file, self.dialect.encoding)
        if container == "json":
            records = Document(str(file), text).records(self.skip)
            return records if task.source.archive else list(map(named_cells, records))
        delimiter = table.delimiter(file, text)
        if is_fasttext(text) and not any(name.isdecimal() for name in names):
            self.layout = "fasttext"
        elif self.labelled:
            is_the_users_word = task.layout and task.reader == AUTO
            self.layout = None if delimiter and not is_the_users_word else task.layout or line_layout(text)
        else:  # texts to predict may hold spaces, so they count as laid out only if the training file was too
            self.layout = task.layout if task.layout and not delimiter and line_layout(text) == task.layout else None
        if self.layout:
            return read_lines(self.layout, text, Sheet(str(file), ""), self.skip)
        return self._joined(table.read_text(file, text, delimiter))

    def _joined(self, rows: list[Node]) -> list[Node]:
        return as_sentences(rows) if rows and self.task.reader in (AUTO, "tagged") else rows

    def skip(self, fault: UserError) -> None:
        """Only a user's labelled data may lose a row. An official set must be whole, and every input be answered."""
        if self.task.source.archive or not self.labelled or isinstance(fault, UnknownLabel):
            raise fault
        self.skipped.append(str(fault))

    def each(self, records: Iterable[T], read: Callable[[T], Read]) -> Iterator[Read]:
        """What `read` makes of each record that is usable."""
        for record in records:
            try:
                yield read(record)
            except UserError as fault:
                self.skip(fault)

    def check_skipped(self, usable: int) -> None:
        rows = usable + len(self.skipped)
        if len(self.skipped) > max(min(_FEW_ROWS, rows // 5), _SMALL_SHARE * rows):
            count = f" {len(self.skipped):,} of {rows:,} rows are unusable, too many to skip."
            raise UserError(self.skipped[0] + f"{count} Mend them, or take them out." * (len(self.skipped) > 1))
        if self.skipped:
            self.repairs["unusable rows skipped"] = len(self.skipped)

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
        if isinstance(node.value, list | dict) and len(values := listed(node.value)) == 1:
            node = node.with_value(values[0])
        if node.value == [] or (isinstance(node.value, str) and not node.label()):
            raise node.error("the label is empty.")
        return node.number() if self.task.answer == "number" else self.known_label(node.label(), node)

    def labels(self, record: Node, names: Sequence[str], are_flags: bool) -> tuple[str, ...]:
        """A multi-label answer: from a column for each label, a list, a joined cell, or a 0 or 1 for each label."""
        if are_flags:
            flags = (record.get(name) for name in names)
            return tuple(sorted(label for label, flag in zip(self.task.labels, flags, strict=True) if _is_on(flag)))
        if record.get(*names) is None and record.value.keys() & set(names):
            return ()
        node = record.field(*names)
        items = [node.with_value(item) for item in label_items(node.value, self.task.separator)]
        if self.task.typed_as != "multi_hot":
            return tuple(sorted({self.known_label(item.label(), node) for item in items if item.label()}))
        if len(items) != len(self.task.labels):
            raise node.error(f"{node.shown()} should have a 0 or a 1 for each of {len(self.task.labels)} labels.")
        return tuple(sorted(label for label, item in zip(self.task.labels, items, strict=True) if _is_on(item)))

    def known_label(self, typed: str, node: Node) -> str:
        """Any label will do while the task has none, which is how a user's own are found."""
        if typed in self._labels or typed == NO_AGREEMENT or not self._labels:
            return typed
        spelling = typed.casefold()
        label = next(
            filter(None, map(self._spellings.get, (spelling, spelling.removesuffix(".0"), f"{spelling}.0"))), None
        )
        if label is None:
            shown = f'"{typed}"' if isinstance(node.value, list | dict) else node.shown()
            cure = "" if self.task.source.archive else " To add one that train lacks, list them all in task.labels."
            cause = f"{shown} is not a label of {self.task.name}: use {some(self.task.labels, 15)}.{cure}"
            raise UnknownLabel(node.error(cause))
        return label


def _is_on(flag: Node | None) -> bool:
    value = {"true": 1, "false": 0}.get(flag.label().lower(), as_number(flag.value)) if flag else 0
    if flag and value not in (0, 1):
        raise flag.error(f"{flag.shown()} should be 0 or 1.")
    return value == 1
