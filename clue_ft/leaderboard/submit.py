"""Packing each task's predictions into a zip, with a manifest of where they came from."""

import hashlib
import zipfile
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from tabulate import tabulate

from clue_ft.config.catalog import load_diagnostics
from clue_ft.config.schema import SELECTIONS, Board
from clue_ft.leaderboard.boards import Slot, outside_data_notes, slots
from clue_ft.leaderboard.check import check_zip
from clue_ft.leaderboard.entries import Entry, make_entry
from clue_ft.leaderboard.selection import choose
from clue_ft.leaderboard.weighting import FOLDS
from clue_ft.results.cross_validation import merge_folds
from clue_ft.results.finished import sift_runs
from clue_ft.results.folder import RunFolder
from clue_ft.results.outputs import is_manifest, is_submission, write_manifest
from clue_ft.results.protection import check_output
from clue_ft.results.ranking import standing
from clue_ft.utils.errors import UserError, unknown
from clue_ft.utils.files import atomic, checksum
from clue_ft.utils.values import group_by
from clue_ft.utils.version import __version__


def submit(
    folders: Sequence[RunFolder],
    board: Board,
    output: Path,
    *,
    select: str = "best",
    every_config: bool = False,
    data_dir: str | None = None,
    unofficial: bool = False,
    unofficial_switch: str = "--unofficial",
) -> str:
    """Writes the zip, if it passes the check, and returns the account to show."""
    if select not in SELECTIONS:
        raise unknown("selection", select, SELECTIONS)
    runs, damaged = sift_runs(folders, lambda run: run.folder.provenance())
    check_output(output, runs, replaces=[is_submission])
    manifest = output.with_name(f"{output.name.removesuffix('.zip')}.manifest.json")
    check_output(manifest, runs, replaces=[is_manifest])
    by_task = group_by(merge_folds(runs, data_dir), lambda run: run.task)
    entries, refusals = [], []
    for name, slot in slots(board).items():
        task = slot.task
        runs = [run for run in by_task.get(task.name, []) if slot.split in (None, run.split)]
        if board.untrained and runs and not (runs := [run for run in runs if not run.result.steps]):
            refusals.append(f"{slot}: all its runs were trained. Run it with head=prompt train.epochs=0.")
        if selection := choose(runs, task.test_set(board.test_version).submission, select, every_config):
            if selection.provenance.unofficial and not unofficial:
                why = selection.provenance.unofficial
                refusals.append(f"{slot}: {why}. Add {unofficial_switch} to pack it anyway.")
            else:
                entries.append(make_entry(name, slot, selection, data_dir, weighted=select == "weighted"))
        elif any(run.folder.provenance() for run in runs):
            best = max(runs, key=lambda run: (run.folder.model.is_dir(), standing(run), run.score or 0))
            refusals.append(
                f"{slot}: no run has predicted test version {board.test_version}. "
                f"Run `clue-ft predict {best.folder.path} --test-version {board.test_version}`."
            )
    if refusals:
        raise UserError(
            f"These predictions are not for the official test sets of {board.name}:\n  " + "\n  ".join(refusals)
        )
    if not entries:
        raise UserError(
            f"None of the {len(folders)} runs has test predictions for a task of {board.name}. A zip holds that "
            "board's tasks alone. After data.limit_test=0, `clue-ft predict RUN` makes the predictions."
        )

    packed = [*entries, *_diagnostics(entries, board, unofficial)]
    with atomic(output) as scratch:
        with zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
            for entry in packed:
                archive.writestr(entry.name, entry.content)
        report = check_zip(scratch, board, made_from={e.name: e.selection.provenance for e in packed})
        if report.problems:
            raise UserError(f"{output} was not written.\n{report}")
        heading = {"clue_ft": __version__, "board": board.name, "select": select, "sha256": checksum(scratch)}
        write_manifest(manifest, heading | {"files": {entry.name: _describe(entry) for entry in packed}})
    lines = [_table(entries, board, select), *(f"Left out {path}, which is damaged." for path in damaged)]
    return "\n".join(["", *lines, "", str(report), f"Wrote {output}", f"Its manifest is {manifest}"])


def _diagnostics(entries: list[Entry], board: Board, unofficial: bool) -> list[Entry]:
    """From one of the chosen runs that has predicted them."""
    task = load_diagnostics()
    for entry in entries:
        selection = choose(entry.selection.members, task.test_set(board.test_version).submission)
        if selection and (unofficial or not selection.provenance.unofficial):
            return [make_entry(selection.name, Slot(task), selection, None)]
    return []


def _describe(entry: Entry) -> dict[str, Any]:
    selection = entry.selection
    return {
        "task": entry.slot.task.name,
        "sha256": hashlib.sha256(entry.content).hexdigest(),
        "dev": entry.dev,
        "dev_leaked": bool(selection.members[0].leak),
        "best_single_dev": selection.best_single.score,
        "test_fingerprint": selection.provenance.fingerprint,
        "unofficial": selection.provenance.unofficial,
        "notes": selection.notes,
        "runs": [
            {
                "folder": str(run.folder.path.absolute()),
                "model": run.model,
                "seed": run.seed,
                "dev": run.score,
                "weight": entry.weights.get(member, 0) / len(member.parts),
                "settings": run.settings,
                "fingerprints": {"model": run.model_fingerprint}
                | {name: run.fingerprint(name) for name in ("train", "dev")},
            }
            for member in selection.members
            for run in member.parts
        ],
    }


def _figures(entry: Entry, select: str) -> dict[str, Any]:
    """The first two are averaged over the tasks."""
    selection = entry.selection
    runs = sum(len(run.parts) for run in entry.weights)
    ensemble = {"best single run": selection.best_single.score, "runs": runs, "file": entry.name}
    if select == "weighted":
        equal = entry.equal_weights_dev
        gain = None if entry.dev is None or equal is None else entry.dev - equal
        return {"held-out dev": entry.dev, "equal weights": equal, "gain": gain} | ensemble
    if select == "ensemble":
        return {"ensemble dev": entry.dev} | ensemble
    group = selection.group
    single = {"dev": entry.dev, "config's mean": group.mean, "sd": group.sd, "seeds": len(group.seeds)}
    return single | {"file": entry.name, "run": str(selection.members[0].folder.path)}


def _table(entries: list[Entry], board: Board, select: str) -> str:
    rows: list[dict[str, Any]] = [{"task": entry.slot.task.name} | _figures(entry, select) for entry in entries]
    columns = list(rows[0])
    if counted := [row for row in rows if row["task"] in board.tasks and row[columns[1]] is not None]:
        title = "mean" if len(counted) == len(board.tasks) * max(1, len(board.splits)) else f"mean of {len(counted)}"
        if any(entry.selection.members[0].leak for entry in entries):
            title += ", leaked"
        rows.append({"task": title} | {column: mean(row[column] for row in counted) for column in columns[1:3]})
    lines = [tabulate(rows, "keys", floatfmt=".2f", disable_numparse=[len(columns) - 1])]
    lines += [f"{entry.slot}: {note}" for entry in entries for note in entry.selection.notes]
    lines += outside_data_notes(board, [run for entry in entries for run in entry.selection.members])
    if select == "weighted":
        lines.append(f"Held out: each of {FOLDS} folds of dev is scored with weights that were fitted on the others.")
    if missing := [task for task in board.tasks if task not in {entry.slot.task.name for entry in entries}]:
        lines.append(f"Missing: {', '.join(missing)}")
    return "\n".join(lines)
