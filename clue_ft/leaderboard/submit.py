"""Packing each task's predictions into a zip, with a manifest of where they came from."""

import hashlib
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

from tabulate import tabulate

from clue_ft.answers.scores import Scores
from clue_ft.answers.submission import format_answers
from clue_ft.config.catalog import load_diagnostics
from clue_ft.config.schema import SELECTIONS, Board
from clue_ft.data.io.records import Document
from clue_ft.leaderboard.boards import Slot, slots
from clue_ft.leaderboard.check import check_zip
from clue_ft.leaderboard.predictions import read_predictions
from clue_ft.leaderboard.selection import Selection, choose
from clue_ft.results.dev import dev_examples, dev_scores
from clue_ft.results.finished import FinishedRun, sound_runs
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import MissingData, UserError, unknown
from clue_ft.utils.files import atomic, checksum, write_json
from clue_ft.utils.values import group_by
from clue_ft.utils.version import __version__


@dataclass
class Entry:
    """One file of the zip."""

    name: str
    slot: Slot
    selection: Selection
    content: bytes
    dev: float | None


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
    by_task, ensemble = group_by(sound_runs(folders, RunFolder.provenance), lambda run: run.task), select == "ensemble"
    entries, refusals = [], []
    for name, slot in slots(board).items():
        task = slot.task
        runs = [run for run in by_task.get(task.name, []) if slot.split in (None, run.split)]
        if board.untrained and runs and not (runs := [run for run in runs if not run.result["steps"]]):
            refusals.append(f"{slot}: all its runs were trained. Run it with head=prompt train.epochs=0.")
        if selection := choose(runs, task.test_set(board.test_version).submission, ensemble, every_config):
            if selection.provenance.unofficial and not unofficial:
                why = selection.provenance.unofficial
                refusals.append(f"{slot}: {why}. Add {unofficial_switch} to pack it anyway.")
            else:
                entries.append(_entry(name, slot, selection, data_dir))
        elif any(run.folder.provenance() for run in runs):
            best = max(runs, key=lambda run: (run.folder.model.is_dir(), run.score or 0))
            refusals.append(
                f"{slot}: no run has predicted test version {board.test_version}. "
                f"Run `clue-ft predict {best.folder.path} --test-version {board.test_version}`."
            )
    if refusals:
        raise UserError(
            f"These predictions are not for the official test sets of {board.name}:\n  " + "\n  ".join(refusals)
        )
    if not entries:
        raise UserError(f"None of the {len(folders)} runs has test predictions for a task of {board.name}.")

    packed = [*entries, *_diagnostics(entries, board, unofficial)]
    manifest = output.with_name(f"{output.name.removesuffix('.zip')}.manifest.json")
    with atomic(output) as scratch:
        with zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
            for entry in packed:
                archive.writestr(entry.name, entry.content)
        report = check_zip(scratch, board, made_from={e.name: e.selection.provenance for e in packed})
        if report.problems:
            raise UserError(f"{output} was not written.\n{report}")
        heading = {"clue_ft": __version__, "board": board.name, "select": select, "sha256": checksum(scratch)}
        write_json(manifest, heading | {"files": {entry.name: _describe(entry) for entry in packed}})
    return f"\n{_table(entries, board, ensemble)}\n\n{report}\nWrote {output}\nIts manifest is {manifest}"


def _entry(packed_as: str, slot: Slot, selection: Selection, data_dir: str | None) -> Entry:
    task, name, members, first = slot.task, selection.name, selection.members, selection.members[0]
    entry = Entry(packed_as, slot, selection, (first.folder.path / name).read_bytes(), first.score)
    if first.split and not (slot.split or first.result["steps"] == 0):
        selection.notes.append(f"trained on data.split={first.split}")
    if len(members) > 1:
        # Saved scores hold ids as text, and the file has them as the leaderboard wants them.
        ids = read_predictions(Document(str(first.folder.path / name), entry.content.decode()), task).ids
        answer_type = first.answer_type
        scores = answer_type.ensemble([Scores.load(run.folder.test_scores_file(name), len(ids)) for run in members])
        entry.content, entry.dev = format_answers(task, ids, answer_type.decode(scores)).encode(), None
        try:
            entry.dev = _ensemble_dev_score(members, data_dir)
        except MissingData as error:
            selection.notes.append(f"the ensemble has no dev score. {error}")
    return entry


def _ensemble_dev_score(members: Sequence[FinishedRun], data_dir: str | None) -> float:
    first = members[0]
    if not first.has_builtin_metric:
        raise MissingData(f"Its metric, {first.result['metric']}, needs code that `submit` does not import.")
    examples = dev_examples(first, data_dir)
    answers = first.answer_type.decode(first.answer_type.ensemble([dev_scores(run) for run in members]))
    return first.stored_metric[1](answers, examples)


def _diagnostics(entries: list[Entry], board: Board, unofficial: bool) -> list[Entry]:
    """From one of the chosen runs that has predicted them."""
    task = load_diagnostics()
    for entry in entries:
        selection = choose(entry.selection.members, task.test_set(board.test_version).submission, ensemble=False)
        if selection and (unofficial or not selection.provenance.unofficial):
            return [_entry(selection.name, Slot(task), selection, None)]
    return []


def _describe(entry: Entry) -> dict[str, Any]:
    selection = entry.selection
    return {
        "task": entry.slot.task.name,
        "sha256": hashlib.sha256(entry.content).hexdigest(),
        "dev": entry.dev,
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
                "settings": run.settings,
                "fingerprints": {"model": run.checkpoint} | {name: run.fingerprint(name) for name in ("train", "dev")},
            }
            for run in selection.members
        ],
    }


def _table(entries: list[Entry], board: Board, ensemble: bool) -> str:
    rows: list[dict[str, Any]] = []
    for entry in entries:
        selection, config = entry.selection, entry.selection.config
        if ensemble:
            figures = {"best single run": selection.best_single.score, "runs": len(selection.members)}
        else:
            figures = {"config's mean": config.mean, "sd": config.sd, "seeds": len(config.seeds)}
        source = {} if ensemble else {"run": str(selection.members[0].folder.path)}
        rows.append({"task": entry.slot.task.name, "ensemble dev" if ensemble else "dev": entry.dev, **figures})
        rows[-1] |= {"file": entry.name, **source}
    columns = list(rows[0])
    if counted := [row for row in rows if row["task"] in board.tasks and row[columns[1]] is not None]:
        title = "mean" if len(counted) == len(board.tasks) * max(1, len(board.splits)) else f"mean of {len(counted)}"
        rows.append({"task": title} | {column: mean(row[column] for row in counted) for column in columns[1:3]})
    lines = [tabulate(rows, "keys", floatfmt=".2f", disable_numparse=[len(columns) - 1])]
    lines += [f"{entry.slot}: {note}" for entry in entries for note in entry.selection.notes]
    if missing := [task for task in board.tasks if task not in {entry.slot.task.name for entry in entries}]:
        lines.append(f"Missing: {', '.join(missing)}")
    return "\n".join(lines)
