"""What all readers share: opening a file as records, and reading ids, texts and labels from them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from clue_ft.config.schema import AUTO, TaskConfig
from clue_ft.data.account import Account, Unskippable
from clue_ft.data.examples import NO_AGREEMENT, Id, normalized
from clue_ft.data.guess.columns import Fields
from clue_ft.data.guess.layout import as_sentences, container_of, is_fasttext, line_layout
from clue_ft.data.guess.table import TableReader
from clue_ft.data.io.labels import label_items, listed
from clue_ft.data.io.layouts import LINE_LAYOUTS, named_cells, read_lines, unwrapped
from clue_ft.data.io.parquet import read_parquet
from clue_ft.data.io.records import FORMULA_ERRORS, INVISIBLE, Document, Node, as_number
from clue_ft.data.io.tables import Sheet
from clue_ft.data.io.text import GUESSED, Dialect, File, lines_of, read_text
from clue_ft.utils.errors import UserError, some

Readable = File | Document


@dataclass
class ReaderContext:
    """The state of reading one split, which may span several files."""

    task: TaskConfig
    labelled: bool  # if not, whatever gold answers the file has are ignored
    dialect: Dialect = GUESSED
    rows: int = 0
    groups: Iterator[int] = field(default_factory=count)  # numbers for examples that are decoded together
    keys: set[str] = field(default_factory=set)
    last_records: list[Node] = field(default_factory=list)
    layout: str | None = None  # of the last file, if it is one of `LINE_LAYOUTS`

    def __post_init__(self) -> None:
        self._is_own = not self.task.source.archive
        self.account = Account(may_skip=self.labelled and self._is_own)
        self.repairs = self.account.repairs
        self._keeps_empty_rows = not self.labelled and not self.dialect.is_lenient
        labels = self.task.labels
        self._spellings = {normalized(label): label for label in labels}
        if labels == ["0", "1"]:
            self._spellings |= {"false": "0", "true": "1"}
        self._labels = set(labels)
        self._id_names = self.task.fields.get("id", ["id"])
        self._has_ids = False
        self._other_names: list[str] = []  # of the fields that are known to hold something else than a text

    def records(self, file: Readable) -> list[Node]:
        """The file's rows, entered in the account."""
        parsed = self.account.enter(file.records()) if isinstance(file, Document) else self._read(file)
        self.last_records = self.account.regroup(parsed, unwrapped(parsed, self.repairs))
        return self.last_records

    def _read(self, file: File) -> list[Node]:
        task = self.task
        container = container_of(file, self.dialect.encoding)
        names = [name for own in task.fields.values() for name in own]
        is_pair = "pair" in task.fields
        table = TableReader(names, self.labelled, is_pair, self.dialect, self.account, self._keeps_empty_rows)
        if container == "workbook":
            return self._joined(table.read_workbook(file))
        if container == "parquet":
            return self._joined(self._read_parquet(file))
        text = read_text(file, self.dialect.encoding)
        if container == "json":
            records = self.account.enter(Document(str(file), text).records(self.account.skip_unparsed))
            return [named_cells(record, self.labelled) for record in records] if self._is_own else records
        delimiter = table.delimiter(file, text)
        if is_fasttext(text) and not any(name.isdecimal() for name in names):
            self.layout = "fasttext"
        elif self.labelled:
            is_the_users_word = task.layout and task.reader == AUTO
            self.layout = None if delimiter and not is_the_users_word else task.layout or line_layout(text)
        else:
            self.layout = task.layout if not delimiter and self._is_laid_out_as_train(text) else None
        if self.layout:
            return read_lines(self.layout, text, Sheet(str(file), ""), self.account, self._keeps_empty_rows)
        return self._joined(table.read_text(file, text, delimiter))

    def _read_parquet(self, file: File) -> list[Node]:
        records = self.account.enter(read_parquet(file, names_classes=not self.dialect.is_lenient))
        filled = [record for record in records if not record.is_empty]
        if not filled:
            raise UserError(f"{file} is empty.")
        if self._keeps_empty_rows:
            return records
        self.account.pass_over(len(records) - len(filled))
        return filled

    def _is_laid_out_as_train(self, text: str) -> bool:
        """Texts to predict may hold spaces, so a line's first or last word is cut off only if it is a label."""
        layout = self.task.layout
        if layout is None or line_layout(text) != layout:
            return False
        if layout not in ("text_label", "label_text") or not self._labels:
            return True
        return all(LINE_LAYOUTS[layout](line)["label"] in self._labels for line in lines_of(text) if line.strip())

    def _joined(self, rows: list[Node]) -> list[Node]:
        return self.account.regroup(rows, as_sentences(rows)) if rows and self.task.reader in (AUTO, "tagged") else rows

    def fields(self, records: list[Node]) -> Fields:
        fields = Fields(records, self.task, can_be_set=self.labelled)
        is_table = bool(records) and isinstance(records[0].document, Sheet)
        if self._is_own or (is_table and self._keeps_empty_rows):
            self._id_names = fields.find("id")
        if not self.dialect.is_lenient:
            known = [*self.task.unused_columns, *(name for names in self.task.fields.values() for name in names)]
            fields.refuse_twins(self.task.fields, known)
            if self.labelled:
                fields.refuse_verdicts()
        if self._keeps_empty_rows:
            if self._is_own:
                self._other_names = [*self._id_names, *self.task.fields.get("label", []), *self.task.unused_columns]
            self._has_ids = any(isinstance(own.value, dict) and own.get(*self._id_names) for own in records)
        return fields

    def next_id(self, record: Node) -> Id:
        """The record's own id, or else its position. Where other rows have ids, a position must not pass for one."""
        self.rows += 1
        node = record.get(*self._id_names)
        # Labelled rows keep their positions, which are a part of the names of stored runs.
        if node is None and record.index is not None and self._keeps_empty_rows and not self._has_ids:
            node = record.with_value(record.index)
        if node is None or node.value != node.value:
            return f"row {self.rows - 1}" if self._has_ids else self.rows - 1
        text = node.text()
        number = re.fullmatch(r"(0|[1-9][0-9]{0,17})(\.0)?", text)
        return int(number[1]) if number else text

    def unique_key(self, key: str, node: Node) -> str:
        if key in self.keys:
            raise node.error(f"{key} occurs twice. Predictions are keyed by it, so it must be unique.")
        self.keys.add(key)
        return key

    def text(self, record: Node, names: Sequence[str]) -> str:
        """An empty text is answered like any other, and never trained on."""
        if not self.labelled and record.lacks_only_the_value_of(names, self._other_names):
            self.repairs["empty cells read as empty texts"] += 1
            return ""
        node = record.field(*names)
        text = node.text()
        if self.account.may_skip and not self.dialect.is_lenient:
            if not INVISIBLE.sub("", text).strip():
                raise node.error(f"the text under {node.path[-1]!r} is empty. Fill it in, or remove the row.")
            _refuse_formula_error(text, node)
        return text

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
        if typed in self._labels or typed == NO_AGREEMENT:
            return typed
        _refuse_formula_error(typed, node)
        if not self._labels:
            return typed
        spelling = normalized(typed)
        label = next(
            filter(None, map(self._spellings.get, (spelling, spelling.removesuffix(".0"), f"{spelling}.0"))), None
        )
        if label is None:
            shown = f'"{typed}"' if isinstance(node.value, list | dict) else node.shown()
            cure = "" if self.task.source.archive else " To add one that train lacks, list them all in task.labels."
            cause = f"{shown} is not a label of {self.task.name}: use {some(self.task.labels, 15)}.{cure}"
            raise Unskippable(node.error(cause))  # leaving out what a model cannot know would flatter its score
        return label


def _refuse_formula_error(typed: str, node: Node) -> None:
    if typed in FORMULA_ERRORS:
        raise node.error(f"{typed} is a spreadsheet's error, and no value. Mend the formula, or remove the row.")


def _is_on(flag: Node | None) -> bool:
    value = {"true": 1, "false": 0}.get(flag.label().lower(), as_number(flag.value)) if flag else 0
    if flag and value not in (0, 1):
        raise flag.error(f"{flag.shown()} should be 0 or 1.")
    return value == 1
