"""The one gate through which the package deletes, renames or replaces anything.

A kill or a full disk leaves the old content or the new, never a part. `results/protection.py` decides what may go.
"""

import errno
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from clue_ft.utils.errors import CannotWrite, UserError, disk_fault

PARTIAL = ".partial"

_SCRATCH_NAME = re.compile(rf"\.(?P<target>.+)[.-][0-9a-f]{{8}}(\.old)?{re.escape(PARTIAL)}", re.DOTALL)
_NAME_IN_SCRATCH = 50  # characters, so that a scratch name fits in 255 bytes wherever its target's does


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`. The file or folder made there replaces `path` if the block succeeds.

    A link to a file is written through. What is replaced hands on its permissions.
    """
    with reporting_write_errors(path):
        target = path if path.is_dir() else real_path(path)
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise UserError(f"{path} is a pipe or a device, which cannot be replaced. Name a file.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with _scratch_for(target) as scratch:
            yield scratch
            _flush(scratch)
            if target.exists():
                with suppress(OSError):  # some file systems have no permissions
                    shutil.copymode(target, scratch)
            if scratch.is_dir() and target.is_dir():
                _exchange(old=[target], new={scratch: target})
            else:
                scratch.replace(target)


@contextmanager
def refilling(folder: Path, old: Iterable[str]) -> Iterator[Path]:
    """Yield a scratch path whose entries replace those named in `old`, for a folder that cannot be renamed.

    All the old entries leave before a new one comes, so the folder never holds a mixture.
    """
    with reporting_write_errors(folder), _scratch_for(folder / folder.name) as scratch:
        yield scratch
        _flush(scratch)
        _exchange(old=[folder / name for name in old], new={entry: folder / entry.name for entry in scratch.iterdir()})


def remove(path: Path) -> None:
    """Delete a file, a link or a folder, if it is there. No link is followed, and no folder is seen half deleted."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    if not is_scratch(path):
        with suppress(OSError):  # a full disk may have no room for the new name
            path = path.rename(scratch_name(path))
    shutil.rmtree(path)


def move(source: Path, target: Path) -> None:
    """Rename within one file system, and never over something else."""
    if os.path.lexists(target):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
    source.rename(target)


def is_scratch(path: Path) -> bool:
    return bool(_SCRATCH_NAME.fullmatch(path.name))


def remove_leftovers(path: Path) -> None:
    """Delete the scratch files of killed writers of `path`. The caller must hold a lock that keeps live ones out."""
    for entry in list(path.parent.glob(f".*{PARTIAL}")):
        parts = _SCRATCH_NAME.fullmatch(entry.name)
        if parts and parts["target"] == _short_name(path):
            remove(entry)


def real_path(path: Path) -> Path:
    """Resolve links. Unlike `Path.resolve`, it does not raise where they loop."""
    return Path(os.path.realpath(path))


@contextmanager
def reporting_write_errors(path: Path) -> Iterator[None]:
    """Turn a failure to write into a short error, whichever exception the writing library has wrapped it in."""
    try:
        yield
    except Exception as error:
        if cause := disk_fault(error) or (error if isinstance(error, OSError) else None):
            raise cannot_write(path, cause) from cause
        raise


@contextmanager
def reporting_disk_faults() -> Iterator[None]:
    """The same for a full or read-only disk, round a whole command, whose libraries write files of their own."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, CannotWrite) and (cause := disk_fault(error)):
            raise cannot_write(cause.filename or "to the disk", cause) from cause
        raise


def cannot_write(path: Path | str, error: OSError) -> UserError:
    return CannotWrite(f"Cannot write {path}: {error.strerror or error}. Free some space or choose another place.")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2) + "\n")


def checksum(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, algorithm).hexdigest()


def digest(value: Any) -> str:
    """A short hash of any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _short_name(path: Path) -> str:
    return path.name if len(path.name) <= _NAME_IN_SCRATCH else digest(path.name)


def scratch_name(path: Path) -> Path:
    return path.parent / f".{_short_name(path)}.{uuid.uuid4().hex[:8]}{PARTIAL}"


@contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    scratch = scratch_name(path)
    try:
        yield scratch
    finally:
        with suppress(OSError):  # the error that ended the block matters more
            remove(scratch)


def _flush(scratch: Path) -> None:
    files = filter(Path.is_file, scratch.rglob("*")) if scratch.is_dir() else [scratch]
    for file in files:
        with file.open("rb+") as handle:
            os.fsync(handle.fileno())


def _exchange(old: list[Path], new: dict[Path, Path]) -> None:
    """Move `old` aside, move each of `new` to its place, and only then delete. A failure undoes the moves."""
    aside = {path: scratch_name(path) for path in old}
    done = []
    try:
        for source, target in (aside | new).items():
            move(source, target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            move(target, source)
        raise
    for path in aside.values():
        remove(path)
