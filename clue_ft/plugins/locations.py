"""Telling a user's own files from those of installed packages."""

import sysconfig
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
FRAMEWORKS = ("clue_ft", "numpy", "torch", "transformers")  # their versions are in result.json, and in no run's name

_LIBRARY_FOLDERS = (Path(sysconfig.get_path("stdlib")).resolve(), PACKAGE)


@cache
def is_library(file: str | Path) -> bool:
    """Whether the file is installed, and so not one that the user is editing."""
    if str(file).startswith("<frozen"):  # a part of Python that has no file
        return True
    path = Path(file).resolve()
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or any(map(path.is_relative_to, _LIBRARY_FOLDERS))
