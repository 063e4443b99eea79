"""Keeping the weights of a study's best runs only. It acts after each run, since the disk fills on the way."""

import json
import logging
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from clue_ft.results.cleanup import beaten_runs, why_kept
from clue_ft.results.finished import FinishedRun, sound_runs
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import Busy
from clue_ft.utils.files import digest, real_path, remove, reporting_write_errors, write_json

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
        with reporting_write_errors(file), FileLock(file.with_suffix(".lock")):
            listed = json.loads(file.read_text(encoding="utf-8")) if file.is_file() else []
            # Not resolved, so that a run which is a link to someone else's stays known as one.
            paths = {real_path(path): path for path in [*map(Path, listed), folder.path.absolute()]}
            rivals = map(RunFolder, paths.values())
            runs = sound_runs(rival for rival in rivals if rival.model.is_dir())
            beaten = beaten_runs(runs, keep)
            write_json(file, [str(other.folder.path) for other in runs if other not in beaten])
            for other in beaten:
                remove_weights(other.folder)


def remove_weights(folder: RunFolder) -> None:
    if reason := why_kept(folder):
        log.info("Keeping the weights of %s: %s.", folder.path.name, reason)
        return
    try:
        with folder.locked():
            folder.discard(folder.model)
    except Busy:
        log.info("Keeping the weights of %s: another command is using them.", folder.path.name)
    else:
        log.info("Removed the weights of %s. sweep.keep_weights says how many runs keep theirs.", folder.path.name)
