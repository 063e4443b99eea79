"""Loading a split: find its files, read them, tell whether they are the official ones, and take the sample."""

import copy
import hashlib
import logging
import random
import zipfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar, cast

from clue_ft.config import catalog
from clue_ft.config.schema import FIRST_RULES, UNLABELED, DataConfig, TaskConfig, TestSet
from clue_ft.data.examples import NO_AGREEMENT, Example, sampling_units
from clue_ft.data.folds import assign_folds
from clue_ft.data.guess.context import GuessingContext
from clue_ft.data.guess.readers import GUESSING_READERS
from clue_ft.data.holdout import hold_out
from clue_ft.data.io.records import Node
from clue_ft.data.io.text import GUESSED, Dialect, File, content_key, read_text
from clue_ft.data.readers.context import Readable, ReaderContext
from clue_ft.data.readers.plugin import read_examples
from clue_ft.data.readers.registry import READERS
from clue_ft.data.sources.locate import data_folder, find_file
from clue_ft.utils.errors import MissingData, UserError, unknown
from clue_ft.utils.files import checksum
from clue_ft.utils.garbage import pausing_gc
from clue_ft.utils.memo import remembered

T = TypeVar("T")

SPLITS = ("train", "dev", "test_public", "test")
FILES = (*SPLITS, UNLABELED)  # each has a key `data.NAME_file`
LIMITED = "limited to"  # how the reason begins for a sample of an official set. Run folders hold it.
_HELD_OUT = "held out for dev"
_ROUNDING_FADES = 100  # examples

log = logging.getLogger(__name__)


@dataclass
class Split:
    examples: list[Example]  # never changed, since what is derived from them is kept. Use `replace`.
    source: str
    total: int  # examples before any limit
    repairs: dict[str, int] = field(default_factory=dict)
    left_out: frozenset[int] = frozenset()  # positions of the rows that have no gold label
    unofficial: str | None = None  # why this is not the official split in full
    records: list[Node] = field(default_factory=list)  # as they were read, where that was asked for
    fates: list[tuple[Any, Any]] = field(default_factory=list)  # with those: each row, and what was made of it
    skipped: list[str] = field(default_factory=list)  # the fault of each unusable row
    is_tasks_own: bool = False  # whether it is the official split, or a sample of that
    fold_of: str | None = None  # the fingerprint of the set that was cut into folds

    def __post_init__(self) -> None:
        self._derived: dict[Callable[..., Any], Any] = {}

    def derived(self, function: Callable[[Sequence[Example]], T]) -> T:
        """A function of the examples, computed once for this split and its copies."""
        if function not in self._derived:
            self._derived[function] = function(self.examples)
        return self._derived[function]

    @property
    def fingerprint(self) -> str:
        return self.derived(fingerprint)

    def copy(self) -> "Split":
        """One to whose `repairs` a run may add."""
        twin = copy.copy(self)
        twin.repairs = dict(self.repairs)
        return twin


def load_split(task: TaskConfig, data: DataConfig, name: str, download: bool = True) -> Split | None:
    """None where `data.limit_<name>=0` skips the split, or the task has no such split."""
    if data.train_on_dev and name in ("train", "dev"):
        return _train_with_dev(task, replace(data, train_on_dev=False), download) if name == "train" else None
    limit = getattr(data, f"limit_{name}")
    if name == "test_public" and limit is None:
        limit = data.limit_test
    if limit == 0:
        return None
    whole = read_as(task, data, name)
    if whole not in task.reader_plugin.splits:
        task = task.without_plugin()
    files = find_files(task, data, whole, download)
    if not files:
        return None

    def key() -> str | None:
        content = None if task.reader_plugin.section else content_key(files)  # a user's reader may read anything
        return content and repr((task, replace(data, max_length=0), name, content))

    split = remembered("split", key, lambda: _split_of(files, task, data, name, limit))
    return split.copy()


def _split_of(files: list[File], task: TaskConfig, data: DataConfig, name: str, limit: int | None) -> Split:
    whole = read_as(task, data, name)
    split = read_files(files, task, data, whole)
    if whole == "train" and read_as(task, data, "dev") == "train":
        split = _fold(split, name, task, data) if data.folds else _part(split, name, task, data)
    elif name == "test" and task.source.archive:
        split.unofficial = _why_unofficial(split, files[0], task, data.test_version)
    elif name == UNLABELED:
        split = _texts_to_learn(split)
    else:
        split.unofficial = _why_changed(split, name, task, data)
        split.is_tasks_own = name in task.rows and not split.unofficial
    if limit is None or limit >= split.total:
        return split
    limited = f"{LIMITED} {limit:,} of {split.total:,} examples"
    reason = f"{split.unofficial}, and {limited}" if split.unofficial else limited
    return replace(split, examples=sample(split.examples, limit), left_out=frozenset(), unofficial=reason)


def read_files(files: list[File], task: TaskConfig, data: DataConfig, name: str, keep_records: bool = False) -> Split:
    """The files of this split, before any part is held out or sampled."""
    dialect = dialect_of(data, name)
    is_official = task.name in catalog.options("task") and not data.own_files(name) and not dialect.describes_a_table
    return read_split(task, files, name not in ("test", UNLABELED), keep_records, dialect, is_official)


def _texts_to_learn(whole: Split) -> Split:
    """No answer is owed for each row, as it is in prediction. So empty rows go, and ids mean nothing."""
    kept = [example for example in whole.examples if "".join(example.texts).strip()]
    if not kept:
        raise UserError(f"{whole.source} holds no text.")
    examples = [example._replace(id=number) for number, example in enumerate(kept)]
    repairs = {"empty rows left out": whole.total - len(kept)} if len(kept) < whole.total else whole.repairs
    return replace(whole, examples=examples, total=len(examples), repairs=repairs)


def is_plain_text(file: Path, data: DataConfig) -> bool:
    """Whether it can only be one text on each line."""
    is_table = dialect_of(data, UNLABELED).describes_a_table
    return file.suffix.lower() == ".txt" and not is_table and "\t" not in read_text(file, data.encoding)


def read_as(task: TaskConfig, data: DataConfig, name: str) -> str:
    """The split whose files hold this one. A dev set that is held out, or is a fold, lies in train's."""
    holds_out = not (task.dev or data.dev_file) and data.limit_dev != 0
    return "train" if name == "dev" and (holds_out or data.folds) else name


@pausing_gc()
def read_split(
    task: TaskConfig,
    files: Sequence[Readable],
    labelled: bool,
    keep_records: bool = False,
    dialect: Dialect = GUESSED,
    is_official: bool = False,
) -> Split:
    """With the user's reader if the task has one. Otherwise the layout is guessed, unless the files are official."""
    if task.reader not in READERS:
        raise unknown("task.reader", task.reader, READERS)
    reader = (ReaderContext if is_official else GuessingContext)(task, labelled, dialect)
    reader.account.fates = [] if keep_records else None
    source = " and ".join(map(str, files))
    if task.reader_plugin.section:
        rows = read_examples(task, cast(Sequence[File], files), labelled)
        if labelled and (lost := sum(not example.trainable for example in rows)):
            reader.repairs["questions whose answer is not in the context"] = lost
    else:
        read = (READERS if is_official else GUESSING_READERS)[task.reader]
        rows = [example for file in files for example in read(file, reader)]
    reader.account.close()
    undecided = [example.gold == NO_AGREEMENT and NO_AGREEMENT not in task.labels for example in rows]
    examples = [example for example, skipped in zip(rows, undecided, strict=True) if not skipped]
    left_out = frozenset(position for position, skipped in enumerate(undecided) if skipped)
    if left_out:
        reader.repairs[f"rows labelled {NO_AGREEMENT!r} left out"] = len(left_out)
    if not examples:
        raise UserError(f"{source} holds no usable examples.")
    records = reader.last_records if keep_records else []
    split = Split(examples, source, len(examples), dict(reader.repairs), left_out, skipped=reader.account.skipped)
    return replace(split, records=records, fates=reader.account.fates or [])


def sample(examples: list[Example], size: int) -> list[Example]:
    """The same examples for every seed, in file order. Blanks stay with their group, since they are decoded jointly."""
    units = [list(positions) for _, positions in groupby(range(len(examples)), sampling_units(examples).__getitem__)]
    draw = random.Random(0).random  # the one method whose stream Python promises to keep
    units.sort(key=lambda _: draw())
    return [examples[position] for position in sorted([p for positions in units for p in positions][:size])]


def fingerprint(examples: Sequence[Example]) -> str:
    """A hash of the content, which the file's encoding and layout do not change. conf/task pins its values."""
    state = hashlib.sha256()
    for example in examples:
        state.update("\x1f".join((f"\x1e{example.id} {example.gold} {example.place}", *example.texts)).encode())
    return state.hexdigest()[:16]


def content_fingerprint(examples: Sequence[Example]) -> str:
    """The same without ids and order, which differ between copies of a labelled set. conf/task pins its values."""
    rows = sorted("\x1f".join((str(example.gold), *example.texts)) for example in examples)
    return hashlib.sha256("\x1e".join(rows).encode()).hexdigest()[:16]


def find_files(task: TaskConfig, data: DataConfig, name: str, download: bool = True) -> list[File]:
    if own_files := data.own_files(name):
        return [Path(file).expanduser() for file in own_files]
    if name == UNLABELED:
        return []
    if name == "test":
        return [_find_test_file(task, data, download)] if task.source.archive else []
    return [find_file(task, data_folder(data.dir), file, download) for file in task.files(name, data.split)]


def dialect_of(data: DataConfig, name: str) -> Dialect:
    """It is meant for the user's own files, and not for the official ones that are read beside them."""
    own = [split for split in FILES if data.own_files(split)]
    if own and name not in own:
        return GUESSED
    return Dialect(data.encoding, data.header, data.delimiter, data.quotes, data.sheet, data.rules)


def _part(whole: Split, name: str, task: TaskConfig, data: DataConfig) -> Split:
    share = data.holdout
    if data.rules == FIRST_RULES:
        train, dev = hold_out(whole.examples, share, near_copies=False)
    else:
        train, dev = hold_out(whole.examples, share, task.grouped_by)
    if not dev:
        raise UserError(
            f"{whole.source} has too few examples to hold some out, since copies and groups stay on one side. "
            "Set data.dev_file, or data.limit_dev=0 for no dev."
        )
    if name == "train":
        if whole.total >= _ROUNDING_FADES and not 0.5 <= len(dev) / (share * whole.total) <= 2:
            cause = "repeated texts stay on one side, and rare classes in train"
            log.warning("Dev gets %d of %d examples, and not data.holdout=%s: %s.", len(dev), whole.total, share, cause)
        return replace(whole, examples=train, total=len(train), repairs=whole.repairs | {_HELD_OUT: len(dev)})
    return Split(dev, f"a held-out part of {whole.source}", len(dev))


def _fold(whole: Split, name: str, task: TaskConfig, data: DataConfig) -> Split:
    assert data.folds
    folds = assign_folds(whole.examples, data.folds, task.grouped_by, near_copies=data.rules != FIRST_RULES)
    if len(set(folds)) < data.folds:
        raise UserError(f"{whole.source} has too few distinct examples for data.folds={data.folds}.")
    is_dev = name == "dev"
    examples = [example for example, fold in zip(whole.examples, folds, strict=True) if (fold == data.fold) == is_dev]
    part = f"{'' if is_dev else 'all but '}fold {data.fold} of {data.folds}"
    split = Split(examples, f"{part} of {whole.source}", len(examples), fold_of=whole.fingerprint)
    if not is_dev:
        split.repairs, split.skipped = whole.repairs, whole.skipped
    split.unofficial = f"{data.folds}-fold cross-validation on train" if task.dev else None
    return split


def _train_with_dev(task: TaskConfig, data: DataConfig, download: bool) -> Split | None:
    """Each keeps its own limit."""
    parts = {name: split for name in ("train", "dev") if (split := load_split(task, data, name, download))}
    if not parts:
        return None
    examples = [example for split in parts.values() for example in split.examples]
    repairs = sum((Counter(split.repairs) for split in parts.values()), Counter[str]())
    del repairs[_HELD_OUT]
    reasons = ["dev is added", *(f"{name} is {split.unofficial}" for name, split in parts.items() if split.unofficial)]
    source = " and ".join(split.source for split in parts.values())
    skipped = [fault for split in parts.values() for fault in split.skipped]
    return Split(examples, source, len(examples), dict(repairs), unofficial=", and ".join(reasons), skipped=skipped)


def _why_changed(split: Split, name: str, task: TaskConfig, data: DataConfig) -> str | None:
    """Where no fingerprint is known, the task's own files count as official if they have its size."""
    key = f"{name}_{task.split_name(data.split)}"
    rows, pinned = (facts.get(key, facts.get(name)) for facts in (task.rows, task.fingerprints))
    if rows not in (None, split.total):
        return f"not the official set ({split.total:,} examples for its {rows:,})"
    if pinned and content_fingerprint(split.examples) not in (pinned, task.fingerprints.get(f"hub_{name}")):
        return "not the official set (it has its size, but other texts or answers)"
    return "not known to be the official set" if rows and not pinned and data.own_files(name) else None


def _find_test_file(task: TaskConfig, data: DataConfig, download: bool) -> File:
    folder, test = data_folder(data.dir), task.test_set(data.test_version)
    try:
        return find_file(task, folder, test.file, download)
    except MissingData as missing:
        # Zips from before 2021 hold only the 1.0 test set, under the name test.json.
        try:
            old = find_file(task, folder, "test.json", download=False)
        except MissingData:
            raise missing from None
        if not _is(test, read_split(task, [old], labelled=False, is_official=True)):
            raise
        return old


def _why_unofficial(split: Split, file: File, task: TaskConfig, version: str) -> str | None:
    test = task.test_set(version)
    if split.fingerprint == task.fingerprints.get("hub_test"):
        return None
    if _is(test, split) or (test.fingerprint is None and _is_in_official_zip(file, task, test)):
        return None
    for other in task.tests:
        if _is(other, split):
            raise UserError(
                f"{file} is the {other.versions[0]} test set of {task.name}, not {version}. "
                f"Get the current {task.source.archive}.zip, or ask for test version {other.versions[0]}."
            )
    return f"{file} is not the official {f'{version} ' * (task.benchmark == 'clue')}test set"


def _is(test: TestSet, split: Split) -> bool:
    if test.fingerprint is not None:
        return split.fingerprint == test.fingerprint
    first, last = split.examples[0], split.examples[-1]
    return last.decoded_with is not None and (first.id, last.decoded_with + 1) == (test.first_id, test.groups)


def _is_in_official_zip(file: File, task: TaskConfig, test: TestSet) -> bool:
    if not isinstance(file, zipfile.Path) or file.name != test.file:
        return False
    archive = Path(str(file.root.filename))
    return archive.is_file() and checksum(archive) == task.source.sha256
