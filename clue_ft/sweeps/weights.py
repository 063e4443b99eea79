"""Keeping the weights of a study's best runs only. It acts after each run, since the disk fills on the way."""

import json
import logging
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from clue_ft.results.cleanup import beaten_runs
from clue_ft.results.dependents import needed_runs
from clue_ft.results.finished import FinishedRun, sound_runs
from clue_ft.results.folder import RunFolder
from clue_ft.utils.files import cannot_write, digest, remove, write_json

log = logging.getLogger(__name__)


class WeightKeeper:
    """Touches only the runs that it was given. Its list is a file, which jobs on other machines can share."""

    def __init__(self, scratch: Path) -> None:
        self._folder = scratch.absolute() / f"kept-{uuid.uuid4().hex[:8]}"

    def __enter__(self) -> "WeightKeeper":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # the error that ended the sweep matters more
            remove(self._folder)

    def add(self, folder: RunFolder, keep: int | None) -> None:
        """Runs compete with those of the same task and dev set. One without a dev score cannot be ranked, and stays."""
        run = FinishedRun(folder)
        if keep is None or run.score is None or not folder.model.is_dir():
            return
        file = self._folder / f"{digest(run.task)}.json"
        try:
            with FileLock(file.with_suffix(".lock")):
                listed = json.loads(file.read_text(encoding="utf-8")) if file.is_file() else []
                runs = sound_runs(
                    RunFolder(Path(path)) for path in dict.fromkeys([*listed, str(folder.path.resolve())])
                )
                beaten = beaten_runs(runs, keep)
                write_json(file, [str(other.folder.path) for other in runs if other not in beaten])
                for other in beaten:
                    _remove_weights(other.folder)
        except OSError as error:
            raise cannot_write(file, error) from error


def _remove_weights(folder: RunFolder) -> None:
    if folder.model.is_dir() and not needed_runs([folder]):
        folder.discard(folder.model)
        log.info("Removed the weights of %s, as sweep.keep_weights asks.", folder.path.name)
