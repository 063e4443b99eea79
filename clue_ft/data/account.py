"""The account of rows in and rows out. Every reader keeps it, and no row is left out except through it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass, field
from typing import Any, TypeVar

from clue_ft.utils.errors import UserError

_FEW_ROWS = 5
_SMALL_SHARE = 0.02  # this or `_FEW_ROWS` is the most that may be skipped, whichever is more

T = TypeVar("T")
Read = TypeVar("Read")


def are_few(lost: int, rows: int) -> bool:
    """Whether so many rows may be left out of training unasked."""
    return lost <= max(min(_FEW_ROWS, rows // 5), _SMALL_SHARE * rows)


class Unskippable(UserError):
    """A fault that stops the command even in one row, since leaving such rows out would bias the result."""


@dataclass
class Account:
    """Each row that a parser enters is used, or skipped for a fault, or passed over as no example at all.

    Only a user's labelled data may lose a row. An official set must be whole, and every input be answered.
    """

    may_skip: bool
    repairs: Counter[str] = field(default_factory=Counter)  # what was mended or passed over, for the user to see
    skipped: list[str] = field(default_factory=list)  # the fault of each unusable row
    used: int = 0
    fates: list[tuple[Any, Any]] | None = None  # if a list, each row with what was made of it, or None if skipped
    _open: int = 0  # rows that were entered, and have no fate yet

    def enter(self, rows: list[T]) -> list[T]:
        self._open += len(rows)
        return rows

    def regroup(self, rows: Sized, into: list[T]) -> list[T]:
        """Rows that are joined or cut into others, as tokens are into sentences, or passages into questions."""
        self._open -= len(rows)
        return self.enter(into)

    def pass_over(self, count: int, what: str | None = None) -> None:
        """Rows that are no examples. Only a header and empty rows go without `what`, and so unreported."""
        self._open -= count
        if what and count:
            self.repairs[what] += count

    def skip(self, fault: UserError) -> None:
        if not self.may_skip or isinstance(fault, Unskippable):
            raise fault
        self._open -= 1
        self.skipped.append(str(fault))

    def skip_unparsed(self, fault: UserError) -> None:
        """A row that is too broken to have been entered."""
        self._open += 1
        self.skip(fault)

    def each(self, rows: Iterable[T], read: Callable[[T], Read]) -> Iterator[Read]:
        """What `read` makes of each row that is usable."""
        for row in rows:
            made = None
            try:
                made = read(row)
            except UserError as fault:
                self.skip(fault)
            else:
                self._open -= 1
                self.used += 1
                yield made
            if self.fates is not None:
                self.fates.append((row, made))

    def check_skipped(self) -> None:
        """Refuses a file that has lost too many rows so far."""
        lost = len(self.skipped)
        rows = self.used + lost + self._open
        if are_few(lost, rows):
            return
        count = f" {lost:,} of {rows:,} rows are unusable, too many to skip. Mend them, or take them out."
        raise UserError(self.skipped[0] + (count if lost > 1 else ""))

    def close(self) -> None:
        if self._open:
            raise RuntimeError(f"A reader has left {self._open} rows unaccounted for. This is a bug in clue_ft.")
        self.check_skipped()
        if self.skipped:
            self.repairs["unusable rows skipped"] = len(self.skipped)
