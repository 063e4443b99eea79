"""Whether a module's file was edited after the user's program imported it."""

import sys
import time
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from clue_ft.plugins.bytecode import with_inner_blocks


class _ImportClock:
    """A finder that finds nothing, and notes when each module was looked for."""

    def __init__(self) -> None:
        self.started = time.time()
        self.times: dict[str, float] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        self.times[name] = time.time()


_CLOCK = _ImportClock()
sys.meta_path.insert(0, _CLOCK)


def is_edited_since_import(module: ModuleType, file: Path, text: str) -> bool:
    if module.__name__ in _CLOCK.times:
        return file.stat().st_mtime > _CLOCK.times[module.__name__]
    return file.stat().st_mtime > _CLOCK.started or _has_other_code(module, text)


def _has_other_code(module: ModuleType, text: str) -> bool:
    """Whether one of its functions or methods is not the one in `text`."""
    if type(module.__loader__) is not SourceFileLoader:  # another loader may rewrite the code, as pytest's does
        return False
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    members = [member for owner in (module, *classes) for member in vars(owner).values()]
    running = [member.__code__ for member in members if isinstance(member, FunctionType)]
    written = set(with_inner_blocks(compile(text, module.__name__, "exec", dont_inherit=True)))
    return any(code.co_filename == module.__file__ and code not in written for code in running)
