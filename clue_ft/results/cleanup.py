"""Freeing the disk of weights and checkpoints, which are nearly all of a study's size."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from clue_ft.results.cross_validation import merge_folds
from clue_ft.results.dependents import needed_runs
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import cannot_write
from clue_ft.utils.values import group_by

KINDS = {"weights": "model", "checkpoints": "checkpoints"}


class Removal(NamedTuple):
    folder: RunFolder
    part: Path
    size: int  # in bytes


def plan_cleaning(
    folders: Sequence[RunFolder], kinds: Sequence[str], keep: int
) -> tuple[list[Removal], dict[RunFolder, str]]:
    """What can go, and why the rest stays."""
    parts = {folder: [part for kind in kinds if (part := folder.path / KINDS[kind]).is_dir()] for folder in folders}
    holders = [folder for folder in folders if parts[folder]]
    runs, spared = [], {}
    for folder in holders:
        try:
            if folder.is_locked():
                spared[folder] = "it is running"
            elif folder.finished and (run := FinishedRun(folder)).config:
                runs.append(run)
        except UserError as error:
            spared[folder] = str(error)
    if keep:
        beaten = beaten_runs(runs, keep)
        spared |= {run.folder: "it is among the best on its dev set" for run in runs if run not in beaten}
    spared |= {folder: f"{other} needs it" for folder, other in needed_runs(holders).items()}
    free = [folder for folder in holders if folder not in spared]
    return [Removal(folder, part, _size(part)) for folder in free for part in parts[folder]], spared


def carry_out(removals: Sequence[Removal]) -> tuple[list[Removal], dict[RunFolder, str]]:
    """What was removed, and why the rest was not. A job may have started while the user was being asked."""
    done, spared = [], {}
    needed = needed_runs([removal.folder for removal in removals])
    for removal in removals:
        folder, part, _ = removal
        try:
            if folder in needed:
                raise UserError(f"{needed[folder]} needs it")
            with folder.locked():
                if part.is_dir():
                    folder.discard(part)
                    done.append(removal)
        except (UserError, OSError) as error:
            spared[folder] = str(cannot_write(part, error) if isinstance(error, OSError) else error)
    return done, spared


def beaten_runs(runs: Sequence[FinishedRun], keep: int) -> list[FinishedRun]:
    """All but the best on each dev set. Folds compete as whole cross-validations, and a run without a score never."""
    scored = [run for run in merge_folds(runs) if run.score is not None and not (keep and run.missing_folds)]
    orders = (
        sorted(rivals, key=lambda run: -(run.score or 0)) for rivals in group_by(scored, lambda r: r.dev_key).values()
    )
    return [part for order in orders for run in order[keep:] for part in run.parts]  # the earlier of equals stays


def _size(part: Path) -> int:
    return 0 if part.is_symlink() else sum(file.lstat().st_size for file in part.rglob("*"))
