"""What all readers share: opening a file as records, and reading ids, texts and labels from them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from clue_ft.config.schema import TaskConfig
from clue_ft.data.account import Account, Unskippable
from clue_ft.data.examples import NO_AGREEMENT, Id, normalized
from clue_ft.data.io.labels import listed
from clue_ft.data.io.records import FORMULA_ERRORS, INVISIBLE, Document, Node
from clue_ft.data.io.tables import Sheet, read_delimited
from clue_ft.data.io.text import GUESSED, Dialect, File, read_text
from clue_ft.utils.errors import some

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
        """The rows of an official file, entered in the account. It is JSON, or has tabs between its cells."""
        assert not isinstance(file, Document)
        text = read_text(file, self.dialect.encoding)
        if file.suffix == ".json":
            return self.account.enter(Document(str(file), text).records())
        sheet = Sheet(str(file), "")
        rows = [row for row in read_delimited(text, "\t", sheet, quoted=False) if row.cells]
        has_header = rows and self.task.fields["text"][0] in rows[0].cells
        names = rows.pop(0).cells if has_header else [str(at + 1) for at in range(len(self.task.fields))]
        if wide := next((row for row in rows if len(row.cells) > len(names)), None):
            raise sheet.error(wide.number, f"the row has {len(wide.cells)} cells for {len(names)} columns.")
        cells = ({name: row.at(at) for at, name in enumerate(names)} for row in rows)
        return self.account.enter([Node(own, sheet, row.number) for own, row in zip(cells, rows, strict=True)])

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
