"""The mark that `tune` leaves on a trial's run: its score helped to choose, and so flatters its config."""

import json
from pathlib import Path

from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.files import write_json


def mark_as_trial(folder: RunFolder, trials: int) -> None:
    """`trials` is the size of the search. A run that was in several keeps the largest."""
    if trials > search_size(folder):
        write_json(_file(folder), {"trials": trials})


def search_size(folder: RunFolder) -> int:
    """The number of trials that the run competed with, itself included. 0 if it was no trial."""
    try:
        return int(json.loads(_file(folder).read_text(encoding="utf-8"))["trials"])
    except FileNotFoundError:
        return 0
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{_file(folder)} is damaged ({first_line(error)}). Delete it and run the `tune` command again."
        ) from error


def _file(folder: RunFolder) -> Path:
    return folder.path / "tuned.json"
