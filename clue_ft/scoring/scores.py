"""A model's scores for a split, in one shape for every head, and the answers that follow from them."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from clue_ft.data.examples import Answer
from clue_ft.files import atomic


@dataclass
class Scores:
    ids: np.ndarray  # [N], as text
    logits: np.ndarray  # [N, K]; -inf where an example has fewer than K candidates
    candidates: np.ndarray  # the answer that each column stands for: [K] if all examples share them, else [N, K]
    groups: np.ndarray | None = None  # [N]; no two examples of a group take the same column
    offsets: np.ndarray | None = None  # [N, K, 2]; where in the context each candidate lies

    def answers(self) -> list[Answer]:
        columns = self.logits.argmax(axis=1) if self.groups is None else _assign(self.logits, self.groups)
        candidates = np.broadcast_to(self.candidates, self.logits.shape)
        return candidates[np.arange(len(columns)), columns].tolist()

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {name: array for name, array in vars(self).items() if array is not None}
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, **arrays)


def _assign(logits: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The columns with the highest total in each group. Examples that outnumber the columns keep their own best."""
    from scipy.optimize import linear_sum_assignment

    members = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        members[group].append(row)
    columns = logits.argmax(axis=1)
    for rows in map(np.array, members.values()):
        options = np.isfinite(logits[rows[0]]).sum()
        chosen_rows, chosen_columns = linear_sum_assignment(logits[rows, :options], maximize=True)
        columns[rows[chosen_rows]] = chosen_columns
    return columns
