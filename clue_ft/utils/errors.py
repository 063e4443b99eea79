"""Failures that the command line reports in a few words, without a traceback."""

import difflib
import errno
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

_DISK_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
# Rust's libraries (tokenizers, safetensors) and SQLite keep the system's error only as text.
_DISK_MESSAGES = {f"{os.strerror(number)} (os error {number})": number for number in _DISK_ERRNOS}
_DISK_MESSAGES["database or disk is full"] = errno.ENOSPC


class UserError(Exception):
    """Something the user can put right. The message names the cause and the cure."""


class MissingData(UserError):
    """The file is not there, as opposed to being there and broken."""


class Busy(UserError):
    """Another command holds the run's lock."""


class CannotWrite(UserError):
    """The disk is full, read-only or not the user's."""


class LostProcess(UserError):
    """Another process of the run is gone. The cause is in that process's output."""


class GpuFull(UserError):
    """Memory ran out on a GPU that the job shares with others of its sweep."""


class Pruned(Exception):
    """A run's dev scores so far show that it is not worth finishing."""


class Interrupted(BaseException):
    """A signal asked the run to stop. Like KeyboardInterrupt, it ends a whole sweep and not just one job."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def is_out_of_memory(error: BaseException) -> bool:
    """Only torch's own CUDA allocator has a class for it. cuBLAS, cuDNN and the other devices say it in words."""
    words = r"out of memory|can't allocate memory|not enough memory|STATUS_ALLOC_FAILED"
    has_class = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return has_class or bool(re.search(words, str(error)))


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a mistyped name: it suggests the nearest known name, or else lists them all."""
    names = sorted(known)
    guess = nearest(name, names)
    hint = f"Did you mean {guess}?" if guess else f"Choose from: {', '.join(names)}."
    return UserError(f"There is no {kind} {name!r}. {hint}")


def require_ending(file: Path, endings: Collection[str], hint: str = "") -> None:
    """Refuse an output whose name does not say in which of these formats to write it."""
    if file.suffix.lower() not in endings:
        raise UserError(f"Cannot tell a format from {file}. End its name with {', '.join(endings)}. {hint}".strip())


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The most similar known name. A part that both share, such as `train.` or `fewclue/`, is no similarity."""
    parts = re.split(r"[./]", name.lower())

    def similarity(other: str) -> float:
        other_parts = re.split(r"[./]", other.lower())
        shared = set(parts) & set(other_parts) if len(parts) == len(other_parts) else set()
        first, second = ("".join(part for part in side if part not in shared) for side in (parts, other_parts))
        return difflib.SequenceMatcher(None, first, second).ratio()

    best = max(known, key=similarity, default=None)
    return best if best is not None and similarity(best) >= cutoff else None


def unexpected(key: str, expected: str, found: object) -> UserError:
    """The error for a user's component that is, or returns, the wrong thing."""
    shape = getattr(found, "shape", None)
    shown = type(found).__name__ + ("" if shape is None else f" of shape {list(shape)}")
    if isinstance(found, list | tuple):
        shown = f"{shown} of {type(found[0]).__name__}" if found else f"an empty {shown}"
    return UserError(f"{key}: expected {expected}, got {'None' if found is None else shown}.")


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in one of our messages."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def disk_fault(error: BaseException | None) -> OSError | None:
    """The full or read-only disk behind an exception, if there is one among its causes."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, OSError) and error.errno in _DISK_ERRNOS:
            return OSError(error.errno, os.strerror(error.errno), error.filename)
        if not isinstance(error, UserError):  # which may quote the user's own text
            for message, number in _DISK_MESSAGES.items():
                if message in str(error):
                    return OSError(number, os.strerror(number))
        error = error.__cause__ or error.__context__
    return None


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {first_line(error)}"


def some(items: Iterable[object], shown: int = 3) -> str:
    """'a, b, c and 7 more'."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:shown]) + (f" and {len(texts) - shown:,} more" if len(texts) > shown else "")
