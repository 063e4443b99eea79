"""Which run an export came from. The record names whole splits, and reveals none of their rows."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from clue_ft.results.folder import RunFolder
from clue_ft.results.neighbours import known_runs
from clue_ft.utils.files import checksum

EXPORT_SETTINGS = "export.json"


class Origin(NamedTuple):
    run: str  # its folder's name
    weights: str  # the fingerprint of its model/
    result: str  # the SHA-256 of its result.json
    trained_on: list[dict[str, Any]]  # the `task`, `fingerprint` and number of `examples` of each split


def export_settings(folder: Path) -> dict[str, Any] | None:
    """The content of export.json, if the folder is an export."""
    with suppress(OSError, ValueError):
        settings = json.loads((folder / EXPORT_SETTINGS).read_text(encoding="utf-8"))
        if isinstance(settings, dict) and {"format", "kind", "files"} <= settings.keys():
            return settings
    return None


def is_export(folder: Path) -> bool:
    return export_settings(folder) is not None


def read_origin(checkpoint: Path) -> Origin | None:
    """None if the folder is no export, or one that does not say."""
    with suppress(KeyError, TypeError):
        return Origin(**(export_settings(checkpoint) or {})["origin"])
    return None


def find_origin(checkpoint: Path, output_dir: Path) -> RunFolder | None:
    """The run that an export came from, if it is on this machine, even renamed or without its weights."""
    if origin := read_origin(checkpoint):
        for run in known_runs([output_dir, checkpoint]):
            with suppress(OSError):
                if checksum(run.result_file) == origin.result:
                    return run
    return None
