"""The files that a board's zip may hold."""

from collections.abc import Iterable
from typing import NamedTuple

from clue_ft.config.catalog import load_task
from clue_ft.config.schema import Board, TaskConfig
from clue_ft.results.finished import FinishedRun
from clue_ft.utils.errors import some


class Slot(NamedTuple):
    task: TaskConfig
    split: str | None = None  # the training set that the file must come from, on a board that takes several

    def __str__(self) -> str:
        return self.task.name if self.split is None else f"{self.task.name} split {self.split}"


def slots(board: Board) -> dict[str, Slot]:
    """By the file's name in the zip."""
    found: dict[str, Slot] = {}
    for task in map(load_task, (*board.tasks, *board.optional)):
        name = task.test_set(board.test_version).submission
        by_split = {f"{name.removesuffix('.json')}_{split}.json": Slot(task, split) for split in board.splits}
        found |= by_split or {name: Slot(task)}
    return found


def outside_data_notes(board: Board, runs: Iterable[FinishedRun]) -> list[str]:
    """The board's rule, if any of these runs of its tasks has learnt from another task."""
    helped = dict.fromkeys(run.task for run in runs if run.task in board.tasks and run.other_tasks)
    if not (board.outside_data and helped):
        return []
    return [f"{board.outside_data}, and these have learnt from other tasks: {some(helped, len(board.tasks))}."]
