"""Cutting a set into named slices: by length, by overlap, by what training held, by a column or by a function."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np

from clue_ft.data.examples import Example
from clue_ft.data.io.records import as_number
from clue_ft.data.leaks import content_hashes, copy_hashes
from clue_ft.reports.analysis.subject import Subject
from clue_ft.results.dev import slices_of
from clue_ft.results.finished import DEV, FinishedRun
from clue_ft.results.migrations import leak_record_in
from clue_ft.utils.errors import MissingData, UserError, some, unknown
from clue_ft.utils.values import group_by

Slicer = Callable[[Any], Any]  # an example -> whether it is in the slice, or the name of its slice, or None
Slices = dict[str, np.ndarray]  # the rows of each

_BANDS = 4
_FEW_VALUES = 20  # of a column that is sliced unasked
_MOST_VALUES = 200
_EMPTY = "(empty)"

log = logging.getLogger(__name__)


def slices(subject: Subject, columns: Sequence[str] = (), functions: Mapping[str, Slicer] | None = None) -> Slices:
    examples = subject.examples
    found = {"all": np.arange(len(examples))}
    with suppress(MissingData):
        is_seen = seen_in_training(subject)
        found |= {"unseen": np.flatnonzero(~is_seen), "seen": np.flatnonzero(is_seen)}
    found |= _bands("length", [sum(map(len, example.texts)) for example in examples])
    if all(len(example.texts) == 2 for example in examples):
        found |= _bands("overlap", list(map(_overlap, examples)), unit="%")
    for index, name in enumerate(slices_of(subject.run)):
        found |= _by_value(name, [own[index] if (own := getattr(e, "slices", ())) else None for e in examples])
    found |= dict(_by_columns(subject, columns))
    for name, function in (functions or {}).items():
        if name in found:
            raise UserError(f"There is a slice {name!r} already. Give yours another name.")
        found |= _by_function(name, list(map(function, examples)))
    return {name: rows for name, rows in found.items() if len(rows)}


def seen_in_training(subject: Subject) -> np.ndarray:
    """For each example, whether a model that answered it has trained on it, in any stage."""
    folds = subject.run.parts
    hashes = np.stack([copy_hashes(subject.examples), content_hashes(subject.examples)])
    is_seen = np.array([np.isin(hashes, _trained_on(fold, subject)).any(axis=0) for fold in folds])  # [folds, examples]
    if subject.split != DEV:  # which all folds answer together
        return np.logical_or.reduce(is_seen)
    fold_of = np.repeat(np.arange(len(folds)), [fold.size(DEV) for fold in folds])
    return is_seen[fold_of, np.arange(len(fold_of))]


def _trained_on(run: FinishedRun, subject: Subject) -> np.ndarray:
    for file in (run.folder.trained_on, leak_record_in(run.folder.model)):
        with suppress(OSError, ValueError, EOFError):
            return np.load(file, allow_pickle=False)
    return copy_hashes(subject.access.examples(run, "train") if "train" in run.splits else [])


def _overlap(example: Example) -> int:
    """The share of the shorter text's distinct characters that the other has too, in percent."""
    shorter, longer = sorted(map(set, example.texts), key=len)
    return round(100 * len(shorter & longer) / max(1, len(shorter)))


def _bands(name: str, values: Sequence[float | None], unit: str = "") -> Slices:
    """Quartiles, each named by the values that it holds."""
    numbers = np.array(values, dtype=float)
    edges = np.unique(np.nanquantile(numbers, np.arange(1, _BANDS) / _BANDS, method="lower"))
    bands = np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers))
    found = {}
    for rows in (np.flatnonzero(bands == band) for band in np.unique(bands[bands >= 0])):
        ends = dict.fromkeys(f"{end:.10g}" for end in (numbers[rows].min(), numbers[rows].max()))
        found[f"{name}: {' to '.join(ends)}{unit}"] = rows
    return found if len(found) > 1 else {}


def _by_value(name: str, values: Sequence[Any]) -> Slices:
    """Many numbers are cut into bands. None is in no slice."""
    texts = [None if value is None or value != value else str(value).strip() or None for value in values]
    groups = group_by((row for row, text in enumerate(texts) if text), lambda row: str(texts[row]))
    numbers = {text: number for text in groups if (number := as_number(text)) is not None}
    found = {}
    if len(numbers) > _FEW_VALUES:
        found = _bands(name, [numbers.get(str(text)) for text in texts])
        groups = {text: rows for text, rows in groups.items() if text not in numbers}
    if len(groups) > _MOST_VALUES:
        raise UserError(f"{name} has {len(groups):,} values, and a slice is made for {_MOST_VALUES} at most.")
    ordered = sorted(groups, key=lambda text: (numbers.get(text, np.inf), text))
    return found | {f"{name}: {text}": np.array(groups[text]) for text in ordered}


def _by_function(name: str, values: Sequence[Any]) -> Slices:
    """A text or a number names a slice. Anything else, such as a match of `re`, is only true or false."""
    are_names = [isinstance(value, str | Number) and not isinstance(value, bool) for value in values]
    named = [value if is_name else None for value, is_name in zip(values, are_names, strict=True)]
    are_in = [not is_name and bool(value) for value, is_name in zip(values, are_names, strict=True)]
    found = {name: np.flatnonzero(are_in)} | _by_value(name, named)
    if not any(map(len, found.values())):
        log.warning("No example is in the slice %s.", name)
    return found


def _by_columns(subject: Subject, named: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    """The named columns, and those of a user's own file that the model does not read and that have few values."""
    run = subject.run
    is_own = any(run.config[f"data.{split}_file"] for split in ("train", subject.split))
    if not (named or is_own):
        return
    try:
        cells = subject.access.rows(run.parts[0], subject.split).cells_of(subject.examples)
    except MissingData:
        if named:
            raise
        return
    present = list(dict.fromkeys(name for row in cells for name in row))
    for name in named:
        if name not in present:
            raise (
                unknown("column", name, present) if present else UserError(f"This file has no columns: {some(named)}.")
            )
    used = {"id", "label", *slices_of(run).values()}
    used |= {name for key, names in run.config.items() if key.startswith("task.fields.") for name in names}
    for name in present:
        values = [row.get(name) for row in cells]
        distinct = set(map(str, values))
        is_class = 1 < len(distinct) <= min(_FEW_VALUES, len(values) / 2)
        if name in named or (is_own and is_class and name not in used):
            yield from _by_value(name, [_EMPTY if value in (None, "") else value for value in values]).items()
