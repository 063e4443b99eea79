"""Recognise the files that commands have written. Only these may be replaced by a new output.

A file's shape cannot tell who wrote it, or whether it was edited since. So an output is known by a recorded checksum.
"""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

import platformdirs

from clue_ft.utils.errors import UserError
from clue_ft.utils.files import checksum, digest, real_path, write_text

Kind = Literal["predictions", "report", "figure"]

_OPENING_CHARACTERS = 1 << 20
_REPORT = re.compile(
    r"""
      \s*<!doctype\ html>.{0,400}<title>clue_ft\ report</title>
    | %\ Needs\ \\usepackage\{booktabs[,a-z]*\},\ and\ ctex
    | (model|variant|task|step),[^\n]*_sd,[^\n]*_seeds,[^\n]*_data
    | (\|\ )?(model|variant|task|step)\ [^\n]*\n[-:|\ ]+\n.*[Mm]ean\ ±\ sd\ over
    """,
    re.VERBOSE | re.DOTALL,
)
_MATPLOTLIB_SIGNS = (b"%PDF-1.4\n%\xac\xdc \xab\xba", b"tEXtSoftware\0Matplotlib")


def record_output(file: Path, kind: Kind) -> None:
    """Let this user's later commands replace a file that has just been written, as long as it is unchanged."""
    with suppress(UserError):  # a cluster's home may be read-only
        write_text(_record_of(file), f"{kind} {checksum(file)}")


def is_report(file: Path) -> bool:
    return bool(_REPORT.match(_opening(file)))


def is_figure(file: Path) -> bool:
    with file.open("rb") as handle:
        opening = handle.read(100)
    return any(sign in opening for sign in _MATPLOTLIB_SIGNS)


def is_predictions(file: Path) -> bool:
    return _is_recorded(file, "predictions")


def is_submission(file: Path) -> bool:
    """Its manifest is its record, and moves with it."""
    manifest = file.with_name(f"{file.name.removesuffix('.zip')}.manifest.json")
    return json.loads(manifest.read_bytes())["sha256"] == checksum(file)


def is_manifest(file: Path) -> bool:
    return json.loads(file.read_bytes()).keys() >= {"clue_ft", "board", "sha256", "files"}


def _opening(file: Path) -> str:
    with file.open(encoding="utf-8-sig", errors="replace") as handle:
        return handle.read(_OPENING_CHARACTERS)


def _is_recorded(file: Path, kind: Kind) -> bool:
    return _record_of(file).read_text(encoding="utf-8") == f"{kind} {checksum(file)}"


def _record_of(file: Path) -> Path:
    return platformdirs.user_state_path("clue_ft") / "outputs" / digest(str(real_path(file)))
