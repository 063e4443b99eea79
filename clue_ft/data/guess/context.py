"""Opening a user's own file as records, in whichever format and layout its content shows."""

from collections.abc import Sequence

from clue_ft.config.schema import AUTO
from clue_ft.data.guess.columns import Fields
from clue_ft.data.guess.layout import as_sentences, container_of, is_fasttext, line_layout
from clue_ft.data.guess.table import TableReader
from clue_ft.data.io.export import REMARK
from clue_ft.data.io.labels import label_items
from clue_ft.data.io.layouts import LINE_LAYOUTS, named_cells, read_lines, unwrapped
from clue_ft.data.io.parquet import read_parquet
from clue_ft.data.io.records import Document, Node, as_number
from clue_ft.data.io.tables import Sheet
from clue_ft.data.io.text import File, lines_of, read_text
from clue_ft.data.readers.context import Readable, ReaderContext
from clue_ft.utils.errors import UserError


class GuessingContext(ReaderContext):
    layout: str | None = None  # of the last file, if it is one of `LINE_LAYOUTS`

    def records(self, file: Readable) -> list[Node]:
        """The file's rows, entered in the account."""
        parsed = self.account.enter(file.records()) if isinstance(file, Document) else self._read(file)
        self.last_records = self.account.regroup(parsed, unwrapped(parsed, self.repairs))
        _drop_remarks(self.last_records)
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


def _drop_remarks(records: list[Node]) -> None:
    first = records[0].value if records and isinstance(records[0].value, dict) else {}
    for name in [name for name in first if str(name).endswith(REMARK)]:
        for record in records:
            record.fields()  # which refuses what is no record
            record.value.pop(name, None)


def _is_on(flag: Node | None) -> bool:
    value = {"true": 1, "false": 0}.get(flag.label().lower(), as_number(flag.value)) if flag else 0
    if flag and value not in (0, 1):
        raise flag.error(f"{flag.shown()} should be 0 or 1.")
    return value == 1
