"""Data leakage: dev examples that a model has trained on. Examples are known by a hash of their content."""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import Example
from clue_ft.data.splits import Split

_HARMLESS_SHARE = 0.005  # of dev. Chance duplicates in other training data move a score by less than half a point.


class Leak(NamedTuple):
    examples: int  # of dev, that occur in the training data
    allowed: int  # as many as the official sets would share
    share: float  # of dev
    leaked: bool  # whether the excess is enough to keep the score apart from honest ones

    @property
    def warning(self) -> str | None:
        if self.examples <= self.allowed:
            return None
        usual = f", where the official sets share {self.allowed:,}" if self.allowed else ""
        verdict = " Its dev score is inflated, and never counts against an honest one." if self.leaked else ""
        return f"The run trains on {self.examples:,} of its dev examples ({self.share:.1%}){usual}.{verdict}"


def content_hashes(examples: Sequence[Example]) -> np.ndarray:
    """Run folders hold these, so they must never change."""
    digests = (hashlib.blake2b(ascii(example.content).encode(), digest_size=8).digest() for example in examples)
    return np.frombuffer(b"".join(digests), "<u8")


def measure_leak(task: TaskConfig, train: Split | None, dev: Split, trained_on: np.ndarray) -> Leak:
    """`trained_on` has the hashes of `train`, and of all that came before it."""
    hashes, size = content_hashes(dev.examples), len(dev.examples)
    found = int(np.isin(hashes, trained_on).sum())
    allowed = _official_overlap(task, size)
    if found > allowed and train and train.is_tasks_own and dev.is_tasks_own:  # exact, also where none is pinned
        allowed = max(allowed, int(np.isin(hashes, content_hashes(train.examples)).sum()))
    return Leak(found, allowed, found / size, found - allowed > _HARMLESS_SHARE * size)


def _official_overlap(task: TaskConfig, size: int) -> int:
    """The most that a sample of this size from the official dev set would show: the mean, and three sd."""
    total = task.rows.get("dev", size)
    share = task.dev_in_train / total
    return round(size * share + 3 * math.sqrt(size * share * (1 - share) * max(0, 1 - size / total)))
