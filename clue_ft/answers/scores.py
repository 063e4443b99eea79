"""A model's scores for a split, as a head gives them and a run folder stores them."""

import math
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from clue_ft.data.examples import Mention, TaggedExample
from clue_ft.utils.errors import UserError, first_line, unexpected
from clue_ft.utils.files import atomic

Candidates = dict[Mention, float]  # one text's candidate mentions, each with a logit of its own

_PADDING = {"logits": -np.inf, "candidates": ""}  # 0 in any other field


@dataclass
class Scores:
    """The logits of a split's examples, and what each column stands for. The task's answer type decodes them."""

    # The fields' names are the keys of the saved .npz files.
    ids: np.ndarray
    """[N], the examples' ids as text."""
    logits: np.ndarray
    """[N, K], with -inf where an example has fewer than K candidates. For regression, [N, 1] with the numbers
    themselves. For tagging, a row for each character of all the texts, or [M, 1] for their M candidate mentions."""
    candidates: np.ndarray
    """The answer of each column: [K] labels, option indices or tags; [N, K] pieces of text; empty for regression."""
    groups: np.ndarray | None = None
    """[N], for blanks: no two examples of a group take the same column."""
    offsets: np.ndarray | None = None
    """[N, K, 2], for spans: where in the context each candidate lies."""
    characters: np.ndarray | None = None
    """For tagging: the code points of all the texts."""
    lengths: np.ndarray | None = None
    """[N], for tagging: the number of characters of each text."""
    thresholds: np.ndarray | None = None
    """[N], for multi-label: the probability from which a label is given. By default 0.5."""
    mention_counts: np.ndarray | None = None
    """[N], for candidate mentions: how many each text has. `from_mentions` sets this field and the next two."""
    mention_offsets: np.ndarray | None = None
    """[M, 2]: the start and end of each candidate mention."""
    mention_labels: np.ndarray | None = None
    """[M]: the label of each candidate mention."""

    @staticmethod
    def from_mentions(
        examples: Sequence[TaggedExample], mentions: Sequence[Sequence[Mention]], logits: Sequence[Iterable[float]]
    ) -> "Scores":
        """Make tagging scores from candidate mentions, which may overlap.

        The answer is every candidate whose logit is above 0. List unlikely candidates too, since in an ensemble a
        mention that is not listed has probability 0. One that is listed twice keeps its higher logit.

        Args:
            examples: The examples that `Head.scores` was given.
            mentions: For each example, its candidates.
            logits: For each example, a logit for each candidate. Its sigmoid is the candidate's probability.
        """
        if not len(examples) == len(mentions) == len(logits):
            raise UserError(
                f"Scores.from_mentions: expected a list of mentions and a list of logits for each of {len(examples)} "
                f"examples, got {len(mentions)} and {len(logits)}."
            )
        texts = [example.text for example in examples]
        ids = np.array([str(example.id) for example in examples])
        return Scores.from_candidates(ids, texts, list(map(_checked_candidates, examples, mentions, logits)))

    @staticmethod
    def from_candidates(ids: np.ndarray, texts: Sequence[str], candidates: Sequence[Candidates]) -> "Scores":
        rows = [row for own in candidates for row in sorted(own.items())]
        return Scores(
            ids,
            logits=np.array([logit for _, logit in rows], dtype=np.float32).reshape(-1, 1),
            candidates=np.array([]),
            characters=np.fromiter(map(ord, "".join(texts)), np.uint32),
            lengths=np.array([len(text) for text in texts], dtype=int),
            mention_counts=np.array([len(own) for own in candidates], dtype=int),
            mention_offsets=np.array([(m.start, m.end) for m, _ in rows], dtype=np.int32).reshape(-1, 2),
            mention_labels=np.array([mention.label for mention, _ in rows], dtype=str),
        )

    @property
    def lists_mentions(self) -> bool:
        return self.mention_counts is not None

    def texts(self) -> list[str]:
        assert self.characters is not None and self.lengths is not None
        characters = map(chr, self.characters.tolist())
        return ["".join(islice(characters, length)) for length in self.lengths.tolist()]

    def mention_logits(self) -> list[Candidates]:
        assert self.mention_counts is not None and self.mention_offsets is not None and self.mention_labels is not None
        rows = zip(self.mention_offsets.tolist(), self.mention_labels.tolist(), self.logits[:, 0].tolist(), strict=True)
        return [
            {Mention(start, end, label, text[start:end]): logit for (start, end), label, logit in islice(rows, count)}
            for text, count in zip(self.texts(), self.mention_counts.tolist(), strict=True)
        ]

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
            arrays = [getattr(part, name) for part in parts]
            if arrays[0].ndim == 1:
                return widest.candidates if name == "candidates" else np.concatenate(arrays)
            shape = (sum(map(len, arrays)), *getattr(widest, name).shape[1:])
            whole = np.full(shape, _PADDING.get(name, 0), np.result_type(*arrays))
            start = 0
            for array in arrays:
                whole[start : start + len(array), : array.shape[1]] = array
                start += len(array)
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


def _checked_candidates(example: TaggedExample, mentions: Sequence[Mention], logits: Iterable[float]) -> Candidates:
    where = f"Scores.from_mentions, example {example.id}"
    numbers = list(map(float, logits))
    if len(numbers) != len(mentions):
        raise UserError(f"{where}: there are {len(numbers)} logits for {len(mentions)} mentions.")
    candidates: Candidates = {}
    for mention, logit in zip(mentions, numbers, strict=True):
        if not isinstance(mention, Mention):
            raise unexpected(where, "a clue_ft.Mention", mention)
        is_inside = 0 <= mention.start < mention.end <= len(example.text)
        if not is_inside or example.text[mention.start : mention.end] != mention.text:
            raise UserError(f"{where}: the text does not have {mention} at those offsets. The end is exclusive.")
        if not logit < math.inf:
            raise UserError(f"{where}: the logit of {mention} is {logit}.")
        if logit > candidates.get(mention, -math.inf):
            candidates[mention] = logit
    return candidates
