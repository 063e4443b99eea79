"""The folder that an export goes to. It replaces nothing but an earlier export that is just as it was written."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import psutil
from filelock import FileLock, Timeout

from clue_ft.results.dependents import started_from
from clue_ft.results.folder import is_litter
from clue_ft.results.origin import EXPORT_SETTINGS, export_settings
from clue_ft.results.protection import check_outside_runs
from clue_ft.utils import files
from clue_ft.utils.errors import Interrupted, UserError, some

_LOCK_ENDING = ".export-lock"
_CURE = "Name a new or empty folder."


def check_destination(output: Path) -> None:
    folder = files.real_path(output)
    with files.reporting_write_errors(output):
        if Path.cwd().is_relative_to(folder):
            raise UserError(f"{output} is or holds the working directory, which cannot be replaced. {_CURE}")
        if os.path.lexists(folder) and (not folder.is_dir() or _entries(folder)):
            _check_unchanged(output)
        check_outside_runs(output)


@contextmanager
def replacing(output: Path, output_dir: Path) -> Iterator[Path]:
    """Yield a scratch path, whose content becomes that of `output`, or of its target if it is a link.

    `output_dir` is where to look for runs that start from the export that is there now.
    """
    folder = files.real_path(output)
    stays = _cannot_be_renamed(folder)
    anchor = folder / folder.name if stays else folder  # the scratch folder and the lock lie beside this
    with files.reporting_write_errors(output), _unwinding_on_sigterm(), _locked(anchor, output):
        files.remove_leftovers(anchor)
        old = [entry.name for entry in _entries(folder)] if stays else []
        with files.refilling(folder, old) if stays else files.atomic(folder) as scratch:
            yield scratch
            check_destination(output)  # again, since checking the model takes minutes
            _check_not_needed(output, scratch, output_dir)


def seal(folder: Path, settings: dict[str, Any]) -> None:
    """Write export.json, with the checksums by which a later export sees any edit, even one of export.json."""
    names = {file.relative_to(folder).as_posix() for file in _files(folder)} - {EXPORT_SETTINGS}
    checksums = {name: files.checksum(folder / name) for name in sorted(names)}
    sealed = settings | {"files": sorted({*names, EXPORT_SETTINGS}), "sha256": checksums}
    files.write_json(folder / EXPORT_SETTINGS, sealed | {"seal": files.digest(sealed)})


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in _files(folder))


def _check_unchanged(output: Path) -> None:
    settings = export_settings(output)
    if settings is None:
        raise UserError(f"{output} holds something other than an earlier export. {_CURE}")
    if "seal" not in settings:
        raise UserError(f"{output} holds an export without checksums, so edits to it cannot be ruled out. {_CURE}")
    if settings.pop("seal") != files.digest(settings):
        raise UserError(f"{output} holds an earlier export with your changes: {EXPORT_SETTINGS}. {_CURE}")

    def is_as_written(file: Path) -> bool:
        name = file.relative_to(output).as_posix()
        if name not in settings["files"] or file.is_symlink() or not file.is_file():
            return False
        return name == EXPORT_SETTINGS or files.checksum(file) == settings["sha256"][name]

    if changed := [file.relative_to(output) for file in _files(output) if not is_as_written(file)]:
        raise UserError(f"{output} holds an earlier export with your changes: {some(changed)}. {_CURE}")


def _check_not_needed(output: Path, new: Path, output_dir: Path) -> None:
    def weights(folder: Path) -> dict[str, str]:
        checksums = (export_settings(folder) or {}).get("sha256", {})
        return {name: value for name, value in checksums.items() if name.endswith(".safetensors")}

    if weights(output) not in ({}, weights(new)) and (run := started_from(output, output_dir)):
        raise UserError(f"{run.path} starts from the weights in {output}, and needs them. {_CURE}")


def _entries(folder: Path) -> list[Path]:
    """Without what the system, or this command, puts into any folder."""
    entries = (entry for entry in sorted(folder.iterdir()) if not is_litter(entry))
    return [entry for entry in entries if entry.name != "lost+found" and not entry.name.endswith(_LOCK_ENDING)]


def _files(folder: Path) -> Iterator[Path]:
    """With the links and the empty folders, which only a user makes."""
    for entry in _entries(folder):
        if entry.is_dir() and not entry.is_symlink() and _entries(entry):
            yield from _files(entry)
        else:
            yield entry


def _cannot_be_renamed(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    mounts = {Path(partition.mountpoint) for partition in psutil.disk_partitions(all=True)}  # with bind mounts
    return folder in mounts or os.path.ismount(folder) or not os.access(folder.parent, os.W_OK)


@contextmanager
def _locked(anchor: Path, output: Path) -> Iterator[None]:
    """Keep a second export out, so that any scratch folder here is a killed one's."""
    file = anchor.with_name(f".{files.digest(anchor.name)}{_LOCK_ENDING}")
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"Another export is writing {output}. Wait for it, or name another folder.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows deletes no open file, and there releasing deletes it
            files.remove(file)
        lock.release()


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends a process at once, which would leave the weights in the hidden scratch folder."""

    def stop(number: int, _: FrameType | None) -> NoReturn:
        raise Interrupted(number)

    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
