"""Freeing the disk of weights and checkpoints, which are nearly all of a study's size."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from clue_ft.results.cross_validation import merge_folds
from clue_ft.results.dependents import needed_runs
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder, find_folders
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.files import is_scratch, real_path, reporting_write_errors
from clue_ft.utils.values import group_by

KINDS = {"weights": "model", "checkpoints": "checkpoints"}

Spared = dict[RunFolder, str]  # with the reason


class Removal(NamedTuple):
    folder: RunFolder
    part: Path
    size: int  # in bytes


def plan_cleaning(roots: Sequence[Path], kinds: Sequence[str], keep: int) -> tuple[list[Removal], Spared]:
    """What can go from the runs at or below the roots, and why the rest stays."""
    if not (folders := find_folders(roots)):
        raise UserError(f"There is no run in {some(roots)}.")
    parts = {folder: _parts(folder, kinds) for folder in folders}
    holders = [folder for folder in folders if parts[folder]]
    bounds = _bounds(roots)
    spared = {folder: reason for folder in holders if (reason := _why_untouchable(folder, bounds))}
    if keep:
        spared |= _among_the_best([folder for folder in holders if folder not in spared], kinds, keep)
    spared |= _in_use([folder for folder in holders if folder not in spared], parts, roots)
    free = [folder for folder in holders if folder not in spared]
    return [Removal(folder, part, _size(part)) for folder in free for part in parts[folder]], spared


def carry_out(removals: Sequence[Removal], roots: Sequence[Path] = ()) -> tuple[list[Removal], Spared]:
    """What was removed, and why the rest was not. A job may have started while the user was being asked."""
    by_folder = group_by(removals, lambda removal: removal.folder)
    parts = {folder: [removal.part for removal in own] for folder, own in by_folder.items()}
    spared = _in_use(list(parts), parts, roots)
    done = []
    for folder in [folder for folder in parts if folder not in spared]:
        try:
            with folder.locked():  # which removes the leftovers
                for removal in by_folder[folder]:
                    with reporting_write_errors(removal.part):
                        folder.discard(removal.part)
                    done.append(removal)
        except UserError as error:
            spared[folder] = str(error)
    return done, spared


def why_kept(folder: RunFolder) -> str | None:
    """Why a run's weights must not be deleted, if they must not."""
    if folder.path.is_symlink() or folder.model.is_symlink():
        return "it lies elsewhere, behind a link"
    return _in_use([folder], {folder: [folder.model]}, ()).get(folder)


def beaten_runs(runs: Sequence[FinishedRun], keep: int) -> list[FinishedRun]:
    """All but the best on each dev set. Folds compete as whole cross-validations, and a run without a score never."""
    scored = [run for run in merge_folds(runs) if run.score is not None and not math.isnan(run.score)]
    whole = [run for run in scored if not (keep and run.missing_folds)]
    orders = (
        sorted(rivals, key=lambda run: -(run.score or 0)) for rivals in group_by(whole, lambda r: r.dev_key).values()
    )
    return [part for order in orders for run in order[keep:] for part in run.parts]  # the earlier of equals stays


def _parts(folder: RunFolder, kinds: Sequence[str]) -> list[Path]:
    """A part that is a link takes no room here, and what it leads to is not this command's."""
    named = [folder.path / KINDS[kind] for kind in kinds]
    parts = [part for part in named if part.is_dir() and not part.is_symlink()]
    return parts + [leftover for leftover in folder.leftovers() if leftover.parent == folder.path]


def _bounds(roots: Sequence[Path]) -> set[Path]:
    """The folders that the user means. A link among several entries of one folder may be no more than a `*`'s match."""
    entries = Counter(root.absolute().parent for root in set(roots))
    return {real_path(root) for root in roots if not root.is_symlink() or entries[root.absolute().parent] == 1}


def _why_untouchable(folder: RunFolder, bounds: set[Path]) -> str | None:
    place = real_path(folder.path)
    if bounds.isdisjoint((place, *place.parents)):
        return f"a link leads out to it. To clean it too, name {place}"
    if folder.is_locked():
        return "it is running"
    try:
        if folder.finished:
            _ = FinishedRun(folder).config
    except UserError as error:
        return str(error)
    return None


def _among_the_best(folders: Sequence[RunFolder], kinds: Sequence[str], keep: int) -> Spared:
    """Only runs that have their weights compete, or the best might be one with nothing left to keep."""
    if "weights" not in kinds:
        return {}
    runs = [FinishedRun(folder) for folder in folders if folder.finished and folder.model.is_dir()]
    beaten = set(beaten_runs(runs, keep))
    unranked = {
        folder: "it is unfinished, so it may hold the best weights" for folder in folders if not folder.finished
    }
    return unranked | {run.folder: "it is among the best on its dev set" for run in runs if run not in beaten}


def _in_use(folders: Sequence[RunFolder], parts: dict[RunFolder, list[Path]], roots: Sequence[Path]) -> Spared:
    """The runs whose parts hold files of the user's, or weights that another run needs."""
    spared = {}
    for folder in folders:
        existing = [part for part in parts[folder] if part.is_dir() and not is_scratch(part)]
        if added := [path.relative_to(folder.path) for part in existing for path in folder.additions(part)]:
            spared[folder] = f"it did not write {some(added)}. Move or delete that first"
    return spared | needed_runs([folder for folder in folders if folder.model in parts[folder]], roots)


def _size(part: Path) -> int:
    return sum(file.lstat().st_size for file in part.rglob("*")) if part.is_dir() else part.lstat().st_size
