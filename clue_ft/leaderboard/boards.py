"""The files that a board's zip may hold."""

from typing import NamedTuple

from clue_ft.config.catalog import load_task
from clue_ft.config.schema import Board, TaskConfig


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
