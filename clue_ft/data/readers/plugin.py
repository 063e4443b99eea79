"""Reading files with a user's function, `task.reader._target_`.

Nothing here imports that function. It is there only after `attach`, which is called for a command that names it or
for a run that is trusted. A config that was read from a run folder has none.
"""

import hashlib
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clue_ft.config.schema import READER, TARGET, TaskConfig
from clue_ft.data.examples import Example
from clue_ft.data.io.text import File, read_bytes
from clue_ft.data.readers.checks import Found, checked, well_formed
from clue_ft.plugins.plugin import Plugin
from clue_ft.utils.errors import MissingData, UserError, unexpected


@dataclass
class _Loaded:
    function: Callable[[Path], Any]
    readings: dict[str, str] = field(default_factory=dict)  # a hash of what each labelled file first gave


def attach(task: TaskConfig, plugin: Plugin) -> None:
    """Lets this task, and the copies that `replace` makes of it, read their files with the plug-in."""
    task.reader_plugin.loaded = _Loaded(plugin.function("path"))


def read_examples(task: TaskConfig, files: Sequence[File], labelled: bool) -> list[Example]:
    return checked(task, yielded(task, files, labelled), labelled)


def yielded(task: TaskConfig, files: Sequence[File], labelled: bool) -> list[Found]:
    """The files' examples, with fields of the right types, and not yet compared with the task."""
    loaded = task.reader_plugin.loaded
    if loaded is None:
        raise MissingData(
            f"{files[0]} is read by the run's own code, {task.reader_plugin.section[TARGET]}, which is imported only "
            "if you trust it: with --trust-code in predict, score and export, or load(RUN, trust_code=True) in Python."
        )
    found: list[Found] = []
    for file in files:
        source = f"{READER} on {file}"
        with _on_disk(file) as path:
            values = loaded.function(path)
            if not isinstance(values, Iterable) or isinstance(values, str | Mapping):
                raise unexpected(source, "it to yield examples", values)
            own = [well_formed(Found(value, source, number)) for number, value in enumerate(values, 1)]
        if not own:
            raise UserError(f"{source}: it yielded no example.")
        # Train and a held-out dev are cut from two readings, so they would overlap if those differed.
        if labelled:
            reading = whole_fingerprint([each.example for each in own])
            if loaded.readings.setdefault(str(file), reading) != reading:
                raise UserError(
                    f"{source}: a second reading gave other examples, or another order. The reader must yield the "
                    "same each time, so seed any randomness in it, and do not change the file during a command."
                )
        found += own
    return found


def whole_fingerprint(examples: Iterable[Example]) -> str:
    """A hash of every field. A split's own fingerprint leaves out some, such as `keep`, that a reader may set."""
    state = hashlib.sha256()
    for example in examples:
        state.update(ascii(example).encode())
    return state.hexdigest()[:16]


@contextmanager
def _on_disk(file: File) -> Iterator[Path]:
    """A reader gets a real path, also for a member of an official zip."""
    if isinstance(file, Path):
        if not file.exists():
            raise UserError(f"Cannot read {file}: No such file or directory.")
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / file.name
        path.write_bytes(read_bytes(file))
        yield path
