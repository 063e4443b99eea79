"""The files that a user's code really reads, modules included, as Python's audit events report them.

Code that caches what it has read opens nothing in a sweep's second job. So readings are kept for the life of the
process, under the function or class that made them.
"""

import ast
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

import platformdirs

from clue_ft.plugins.locations import is_library
from clue_ft.utils.files import checksum, digest

ON_IMPORT = "<module>"  # what Python calls a module's own statements

_EVENTS = {"open", "exec", "os.listdir", "os.scandir"}
_OWN_PACKAGE = __name__.partition(".")[0]


class Reader(NamedTuple):
    file: Path
    name: str  # of a function or class at the top level of the file, or ON_IMPORT


Readings = dict[Path, str | None]  # the content of each file, under the path by which it was opened

_readings: dict[Reader, Readings] = {}
_written: set[Path] = set()  # a plug-in's own outputs, such as a log or a cache, are no inputs
_watches: list[set[Reader]] = []  # for each open `watching`, the readers that have read in it
_inside_hook = threading.local()


def reader_for(code: CodeType) -> Reader:
    return Reader(Path(code.co_filename).absolute(), code.co_qualname.partition(".")[0])


def content_of(path: Path) -> str | None:
    """A hash of a file, or None if it is missing. A module counts without its comments, and `*.txt` by its matches."""
    if path.name.startswith("*"):
        return digest(sorted(file.name for file in path.parent.glob(path.name)))
    with suppress(OSError):
        if path.suffix == ".py":
            with suppress(SyntaxError, ValueError):
                return digest(ast.unparse(ast.parse(path.read_bytes())))
        return checksum(path)[:16]
    return None


@contextmanager
def watching() -> Iterator[None]:
    _install_hook()
    _watches.append(set())
    try:
        yield
    finally:
        _watches.pop()


def readings_of(readers: Iterable[Reader]) -> Readings:
    """What these have read, and then what any module among that has read."""
    found: Readings = {}
    pending = set(readers) & _readings.keys()
    done: set[Reader] = set()
    while pending:
        done.add(reader := pending.pop())
        found |= _readings[reader]
        modules = {path.absolute() for path in _readings[reader]}
        pending |= {other for other in list(_readings) if other.file in modules} - done
    files = {path: content for path, content in found.items() if is_input(path) and not path.is_dir()}
    # Code that lists a folder to read its files would read one more of their kind.
    patterns = {path.with_name(f"*{path.suffix}") for path in files if path.parent in found}
    return files | {pattern: content_of(pattern) for pattern in patterns}


def is_input(path: Path) -> bool:
    """False for what a plug-in writes itself, and for caches that come and go, as jieba's does."""
    whole = path.absolute()
    is_cache = whole.is_relative_to(platformdirs.user_cache_path()) or whole.suffix in (".cache", ".pyc")
    is_system = whole.is_relative_to("/proc") or whole.is_relative_to("/sys")
    is_device = path.exists() and not (path.is_file() or path.is_dir())
    return not (whole in _written or is_cache or is_system or is_device or is_library(whole))


def forget(files: Iterable[Path]) -> None:
    """Drop the readings of modules that are about to be imported again."""
    modules = {file.absolute() for file in files}
    for reader in [reader for reader in _readings if reader.file in modules]:
        del _readings[reader]


def record() -> tuple[dict[Reader, Readings], set[Path]]:
    """All that the user's code has read and written in this process."""
    return _readings, _written


def adopt(read: dict[Reader, Readings], written: set[Path]) -> None:
    """Add the record of another process."""
    _written.update(written)
    for reader, files in read.items():
        _readings[reader] = files | _readings.get(reader, {})


@cache
def _install_hook() -> None:
    """A hook cannot be removed, and slows the whole process a little. So it waits for the first plug-in."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _watches or getattr(_inside_hook, "value", False):
        return
    _inside_hook.value = True
    try:
        _note(event, arguments, sys._getframe(1))
    finally:
        _inside_hook.value = False


def _note(event: str, arguments: tuple[Any, ...], frame: FrameType) -> None:
    name = getattr(arguments[0], "co_filename", None) if event == "exec" else arguments[0]
    if not isinstance(name, str | bytes | os.PathLike) or str(name).startswith("<"):  # as `exec` names a string
        return
    # Importing lists folders and opens bytecode. The module that it then runs is what counts.
    if event != "exec" and frame.f_code.co_filename.startswith("<frozen importlib"):
        return
    reader = _reader_of(frame)
    path = Path(os.fsdecode(name))
    if reader is None or not is_input(path):
        return
    if opens_for_writing(event, arguments):
        _written.add(path.absolute())
    else:
        if reader not in _watches[-1]:  # it reads anew, so what it read for an earlier run is no longer in use
            _watches[-1].add(reader)
            _readings[reader] = {}
        for file in (path, *_weights_beside(path)):
            if file not in _readings.setdefault(reader, {}):
                _readings[reader][file] = content_of(file)


def opens_for_writing(event: str, arguments: tuple[Any, ...]) -> bool:
    return event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))


def _weights_beside(path: Path) -> list[Path]:
    """`from_pretrained` reads config.json in Python, and the weights in compiled code, which raises no event."""
    return sorted(path.parent.glob("*.safetensors")) if path.name == "config.json" else []


def _reader_of(frame: FrameType | None) -> Reader | None:
    """The user's code that made the call, also through libraries. None if clue_ft made it, or a library's import."""
    while frame is not None:
        code = frame.f_code
        if str(frame.f_globals.get("__name__")).partition(".")[0] == _OWN_PACKAGE:
            return None
        if not is_library(code.co_filename):
            return reader_for(code)
        if code.co_name == ON_IMPORT:
            return None
        frame = frame.f_back
    return None
