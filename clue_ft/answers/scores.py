"""A model's scores for a split, as a head gives them and a run folder stores them."""

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.files import atomic


@dataclass
class Scores:
    """The logits of a split's examples, and what each column stands for. The task's answer type decodes them."""

    # The fields' names are the keys of the saved .npz files.
    ids: np.ndarray
    """[N], the examples' ids as text."""
    logits: np.ndarray
    """[N, K], with -inf where an example has fewer than K candidates. For regression, [N, 1] with the numbers
    themselves. For tagging, a row for each character of all the texts."""
    candidates: np.ndarray
    """The answer of each column: [K] labels, option indices or tags; [N, K] pieces of text; empty for regression."""
    groups: np.ndarray | None = None
    """[N], for blanks: no two examples of a group take the same column."""
    offsets: np.ndarray | None = None
    """[N, K, 2], for spans: where in the context each candidate lies."""
    characters: np.ndarray | None = None
    """For tagging: the code point of each row of `logits`."""
    lengths: np.ndarray | None = None
    """[N], for tagging: the number of rows of each text."""
    thresholds: np.ndarray | None = None
    """[N], for multi-label: the probability from which a label is given. By default 0.5."""

    @staticmethod
    def load(path: Path, examples: int) -> "Scores":
        try:
            with np.load(path, allow_pickle=False) as arrays:
                scores = Scores(**arrays)
            if len(scores.ids) != examples:
                raise ValueError(f"it has {len(scores.ids):,} rows for {examples:,} examples")
            return scores
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(
                f"Cannot read the scores in {path}: {first_line(error)}. Leave this run out, or train it again."
            ) from error

    @staticmethod
    def concatenate(parts: Sequence["Scores"]) -> "Scores":
        """The scores of several sets as one set's. Parts with fewer candidates are padded."""
        if len(parts) == 1:
            return parts[0]
        widest = max(parts, key=lambda part: part.logits.shape[1])

        def joined(name: str) -> np.ndarray:
            arrays, filler = [getattr(part, name) for part in parts], {"logits": -np.inf, "candidates": ""}.get(name, 0)
            if arrays[0].ndim == 1:
                return widest.candidates if name == "candidates" else np.concatenate(arrays)
            whole = np.full((sum(map(len, arrays)), *getattr(widest, name).shape[1:]), filler, np.result_type(*arrays))
            for start, array in zip(accumulate(map(len, arrays), initial=0), arrays, strict=False):
                whole[start : start + len(array), : array.shape[1]] = array
            return whole

        return Scores(**{name: joined(name) for name, array in vars(widest).items() if array is not None})

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {name: array for name, array in vars(self).items() if array is not None}
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, **arrays)

    def log_softmax(self) -> np.ndarray:
        logits = self.logits.astype(np.float64)
        total = np.logaddexp.reduce(logits, axis=1, keepdims=True)
        return logits - np.where(np.isfinite(total), total, 0)  # an empty context has no candidate at all
