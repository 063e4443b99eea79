"""Data leakage: scored examples that a model has trained on. Examples are known by a hash of their content."""

import hashlib
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import Example, normalized
from clue_ft.data.splits import Split

Conversion = Callable[[str], str]  # what a text goes through before the model sees it

_HARMLESS_SHARE = 0.005  # of a split. Chance duplicates in other training data move a score by less than half a point.


@dataclass(frozen=True)
class Leak:
    examples: int  # of the split, that occur in the training data
    allowed: int  # as many as the official sets would share
    share: float  # of the split
    leaked: bool  # whether the excess is enough to keep the score apart from honest ones

    def warning(self, split: str) -> str | None:
        if self.examples <= self.allowed:
            return None
        usual = f", where the official sets share {self.allowed:,}" if self.allowed else ""
        verdict = f" Its {split} score is inflated, and never counts against an honest one." if self.leaked else ""
        return f"The run trains on {self.examples:,} of its {split} examples ({self.share:.1%}){usual}.{verdict}"


def content_hashes(examples: Sequence[Example]) -> np.ndarray:
    """Of the texts as they are. Run folders from before version 0.2.0 hold these, so they must never change."""
    return _hashes(example.content for example in examples)


def copy_hashes(examples: Sequence[Example], convert: Conversion | None = None) -> np.ndarray:
    """The same for copies that differ only in white space, case or width. Run folders hold these."""
    return _respelt_hashes((example.content for example in examples), convert)


def text_hashes(examples: Sequence[Example], convert: Conversion | None = None) -> np.ndarray:
    """The same for an example's text alone: a passage counts with any question. Run folders hold these."""
    return _respelt_hashes((example.shared_text for example in examples), convert)


def count_read(examples: Sequence[Example], read: np.ndarray, convert: Conversion | None = None) -> int:
    """How many are among these `text_hashes`: whole, or by one of their texts that was read as a line of its own."""
    found = np.isin(text_hashes(examples, convert), read)
    owners = np.array([row for row, example in enumerate(examples) for _ in example.texts])
    alone = _respelt_hashes(((text,) for example in examples for text in example.texts), convert)
    found[owners[np.isin(alone, read)]] = True
    return int(found.sum())


def _respelt_hashes(contents: Iterable[Hashable], convert: Conversion | None) -> np.ndarray:
    @cache  # passages and options repeat a lot
    def spelling(text: str) -> str:
        return normalized(convert(text) if convert else text)

    def respelt(content: Hashable) -> Hashable:
        if isinstance(content, tuple):
            return tuple(map(respelt, content))
        return spelling(content) if isinstance(content, str) else content

    return _hashes(map(respelt, contents))


def measure_leak(
    task: TaskConfig,
    train: Split | None,
    split: Split,
    trained_on: np.ndarray,
    name: str = "dev",
    convert: Conversion | None = None,
) -> Leak:
    """`trained_on` has the hashes of `train`, and of all that came before it."""
    size = len(split.examples)
    hashes = split.derived(copy_hashes)
    spellings = [hashes, split.derived(content_hashes)]
    if convert:
        spellings.append(hashes := copy_hashes(split.examples, convert))
    found = int(np.isin(spellings, trained_on).any(axis=0).sum())
    allowed = _official_overlap(task, size) if name == "dev" else 0
    if found > allowed and train and train.is_tasks_own and split.is_tasks_own:  # exact, also where none is pinned
        own = copy_hashes(train.examples, convert) if convert else train.derived(copy_hashes)
        allowed = max(allowed, int(np.isin(hashes, own).sum()))
    return Leak(found, allowed, found / size, found - allowed > _HARMLESS_SHARE * size)


def _hashes(contents: Iterable[Hashable]) -> np.ndarray:
    digests = (hashlib.blake2b(ascii(content).encode(), digest_size=8).digest() for content in contents)
    return np.frombuffer(b"".join(digests), "<u8")


def _official_overlap(task: TaskConfig, size: int) -> int:
    """The most that a sample of this size from the official dev set would show: the mean, and three sd."""
    total = task.rows.get("dev", size)
    share = task.dev_in_train / total
    return round(size * share + 3 * math.sqrt(size * share * (1 - share) * max(0, 1 - size / total)))
