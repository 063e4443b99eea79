"""A model's scores for a split, in nearly one shape for every head, and the answers that follow from them."""

import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from clue_ft.data.examples import Answer
from clue_ft.errors import UserError, first_line
from clue_ft.files import atomic
from clue_ft.finished import group_by
from clue_ft.scoring.tags import best_path, tagged_places, to_mentions


@dataclass
class Scores:
    ids: np.ndarray  # [N], as text
    logits: np.ndarray  # [N, K]; -inf where an example has fewer than K candidates
    candidates: np.ndarray  # the answer that each column stands for: [K] if all examples share them, else [N, K]
    groups: np.ndarray | None = None  # [N]; no two examples of a group take the same column
    offsets: np.ndarray | None = None  # [N, K, 2]; where in the context each candidate lies

    @staticmethod
    def load(path: Path, examples: int) -> "Scores":
        try:
            with np.load(path, allow_pickle=False) as arrays:
                kind = TagScores if "lengths" in arrays else Scores if arrays["candidates"].size else NumberScores
                scores = kind(**arrays)
            if len(scores.ids) != examples:
                raise ValueError(f"it has {len(scores.ids):,} rows for {examples:,} examples")
            return scores
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(
                f"Cannot read the scores in {path}: {first_line(error)}. Leave this run out, or train it again."
            ) from error

    def log_probabilities(self) -> np.ndarray:
        logits = self.logits.astype(np.float64)
        total = np.logaddexp.reduce(logits, axis=1, keepdims=True)
        return logits - np.where(np.isfinite(total), total, 0)  # an empty context has no candidate at all

    def answers(self) -> list[Answer]:
        return self._chosen(np.broadcast_to(self.candidates, self.logits.shape)).tolist()

    def confidences(self) -> np.ndarray:
        """The probability of each answer, among its example's candidates."""
        return np.exp(self._chosen(self.log_probabilities()))

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {name: array for name, array in vars(self).items() if array is not None}
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, **arrays)

    def _chosen(self, values: np.ndarray) -> np.ndarray:
        columns = self.logits.argmax(axis=1) if self.groups is None else _assign(self.logits, self.groups)
        return values[np.arange(len(columns)), columns]


class NumberScores(Scores):
    """`logits` is [N, 1] and holds the predicted numbers themselves. There are no candidates."""

    def answers(self) -> list[Answer]:
        return self.logits[:, 0].tolist()

    def confidences(self) -> np.ndarray:
        return np.full(len(self.ids), np.nan)


@dataclass
class TagScores(Scores):
    """`logits` has a row for each character of all the texts, and `candidates` holds the tags."""

    _: KW_ONLY
    characters: np.ndarray  # their code points
    lengths: np.ndarray  # [N]

    def answers(self) -> list[Answer]:
        names = self.candidates.tolist()
        return [to_mentions(text, places, best_path(logs), names) for text, places, logs in self._texts()]

    def confidences(self) -> np.ndarray:
        """The probability of each text's least certain tag."""
        chosen = (logs[np.arange(len(logs)), best_path(logs)] for _, _, logs in self._texts())
        return np.exp([logs.min(initial=0) for logs in chosen])

    def _texts(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        ends = np.cumsum(self.lengths)[:-1]
        for codes, logs in zip(np.split(self.characters, ends), np.split(self.log_probabilities(), ends), strict=True):
            text = "".join(map(chr, codes.tolist()))
            places = tagged_places(text)
            yield text, places, logs[places]


def _assign(logits: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The columns with the highest total in each group. Examples that outnumber the columns keep their own best."""
    from scipy.optimize import linear_sum_assignment

    columns = logits.argmax(axis=1)
    for rows in map(np.array, group_by(range(len(groups)), groups.tolist().__getitem__).values()):
        options = np.isfinite(logits[rows[0]]).sum()
        chosen_rows, chosen_columns = linear_sum_assignment(logits[rows, :options], maximize=True)
        columns[rows[chosen_rows]] = chosen_columns
    return columns
