"""Recognise the files that commands have written. Only these may be replaced by a new output.

A file's shape cannot tell who wrote it, or whether it was edited since. So an output is known by a recorded checksum.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import platformdirs

from clue_ft.utils.errors import UserError
from clue_ft.utils.files import checksum, digest, real_path, write_json, write_text

Kind = Literal["predictions", "report", "figure"]
_SEAL = "manifest_checksum"


def record_output(file: Path, kind: Kind) -> None:
    """Let this user's later commands replace a file that has just been written, as long as it is unchanged."""
    with suppress(UserError):  # a cluster's home may be read-only
        write_text(_record_of(file), f"{kind} {checksum(file)}")


def is_report(file: Path) -> bool:
    return _is_recorded(file, "report")


def is_figure(file: Path) -> bool:
    return _is_recorded(file, "figure")


def is_predictions(file: Path) -> bool:
    return _is_recorded(file, "predictions")


def is_submission(file: Path) -> bool:
    """Its manifest is its record, and moves with it."""
    manifest = file.with_name(f"{file.name.removesuffix('.zip')}.manifest.json")
    return json.loads(manifest.read_bytes())["sha256"] == checksum(file)


def is_manifest(file: Path) -> bool:
    """It holds a checksum of the rest of itself. Those of 0.1.0 have none, and are known by their keys."""
    manifest = json.loads(file.read_bytes())
    if _SEAL in manifest:
        return manifest.pop(_SEAL) == digest(json.dumps(manifest))
    return manifest.keys() == {"clue_ft", "board", "select", "sha256", "files"}


def write_manifest(file: Path, manifest: dict[str, Any]) -> None:
    write_json(file, manifest | {_SEAL: digest(json.dumps(manifest))})


def _is_recorded(file: Path, kind: Kind) -> bool:
    return _record_of(file).read_text(encoding="utf-8") == f"{kind} {checksum(file)}"


def _record_of(file: Path) -> Path:
    return platformdirs.user_state_path("clue_ft") / "outputs" / digest(str(real_path(file)))
