"""Choosing each task's run, and packing their predictions into a zip."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

from tabulate import tabulate

from clue_ft.catalog import load_diagnostics, load_task
from clue_ft.config import Board, TaskConfig
from clue_ft.errors import UserError
from clue_ft.files import atomic, checksum
from clue_ft.leaderboard.check import check_zip
from clue_ft.run_folder import Provenance, RunFolder


@dataclass
class Entry:
    """One run's predictions for one file of the zip."""

    folder: RunFolder
    result: dict[str, Any]
    name: str
    provenance: Provenance

    @property
    def rank(self) -> tuple[bool, int, float]:
        """A score on a small sample of dev is mostly luck, so it never beats one on more of dev."""
        dev_size = self.result["data"].get("dev", {}).get("examples", 0)
        return not self.provenance.unofficial, dev_size, self.result["score"] or 0.0


def submit(runs: Sequence[RunFolder], board: Board, output: Path, unofficial: bool) -> str:
    """Writes the zip, if it passes the check, and returns the account to show."""
    results = [(run, run.result()) for run in runs]
    chosen: dict[str, Entry] = {}
    refusals = []
    for task in map(load_task, (*board.tasks, *board.optional)):
        own = [(run, result) for run, result in results if result.get("task") == task.name]
        entries = [entry for run, result in own if (entry := _entry(run, result, task, board))]
        if entries:
            best = chosen[task.name] = max(entries, key=lambda entry: entry.rank)
            if best.provenance.unofficial and not unofficial:
                refusals.append(f"{task.name}: {best.provenance.unofficial}. Add --unofficial to pack it anyway.")
        elif any(run.provenance() for run, _ in own):
            refusals.append(
                f"{task.name}: no run has predicted test version {board.test_version}. "
                f"Run `clue-ft predict {own[0][0].path} --test-version {board.test_version}`."
            )
    if refusals:
        raise UserError(
            f"These predictions are not for the official test sets of {board.name}:\n  " + "\n  ".join(refusals)
        )
    if not chosen:
        raise UserError(f"None of the {len(runs)} runs has test predictions for a task of {board.name}.")

    entries = [*chosen.values(), *_diagnostics(chosen, board, unofficial)]
    with atomic(output) as scratch:
        with zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
            for entry in entries:
                archive.write(entry.folder.path / entry.name, entry.name)
        report = check_zip(scratch, board, made_from={entry.name: entry.provenance for entry in entries})
        if report.problems:
            raise UserError(f"{output} was not written.\n{report}")
    return f"\n{_table(chosen, board)}\n\n{report}\nWrote {output}"


def _entry(run: RunFolder, result: dict[str, Any], task: TaskConfig, board: Board) -> Entry | None:
    name = task.test_set(board.test_version).submission
    provenance, file = run.provenance().get(name), run.path / name
    if provenance is None or not file.is_file():
        return None
    if checksum(file) != provenance.sha256:
        reason = f"{file} has been changed since it was predicted"
        provenance = Provenance(provenance.sha256, provenance.fingerprint, provenance.rows, reason)
    return Entry(run, result, name, provenance)


def _diagnostics(chosen: dict[str, Entry], board: Board, unofficial: bool) -> list[Entry]:
    """From the first chosen run that has predicted them."""
    task = load_diagnostics()
    entries = (_entry(entry.folder, entry.result, task, board) for entry in chosen.values())
    return [entry for entry in entries if entry and (unofficial or not entry.provenance.unofficial)][:1]


def _table(chosen: dict[str, Entry], board: Board) -> str:
    rows: list[tuple[Any, ...]] = [
        (task, entry.result["score"], entry.name, str(entry.folder.path)) for task, entry in chosen.items()
    ]
    scores = [entry.result["score"] for task, entry in chosen.items() if task in board.tasks]
    if known := [score for score in scores if score is not None]:
        whole = len(known) == len(board.tasks)
        rows.append(("mean" if whole else f"mean of {len(known)}", mean(known), "", ""))
    table = tabulate(rows, ("task", "dev", "file", "run"), floatfmt=".2f", missingval="-", disable_numparse=[3])
    missing = [task for task in board.tasks if task not in chosen]
    return table + (f"\nMissing: {', '.join(missing)}" if missing else "")
