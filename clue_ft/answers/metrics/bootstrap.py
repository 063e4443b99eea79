"""Bootstrap samples of a split, as weights. Every run on a split gets the same ones, so that their scores pair up."""

from collections.abc import Iterator, Sequence

import numpy as np

from clue_ft.data.examples import Example, sampling_units
from clue_ft.data.leaks import copy_hashes
from clue_ft.utils.values import group_by


def independent_units(examples: Sequence[Example]) -> np.ndarray:
    """Number the examples so that copies share a number, and so do blanks that are decoded together."""
    hashes = copy_hashes(examples)
    groups = np.unique(sampling_units(examples), return_inverse=True)[1]
    first_copies: dict[bytes, int] = {}
    for group, rows in group_by(range(len(examples)), groups.item).items():
        groups[rows] = first_copies.setdefault(hashes[rows].tobytes(), group)
    return groups


def resamples(examples: Sequence[Example], count: int) -> Iterator[np.ndarray]:
    """Yield how often each example is drawn. The examples of one independent unit are drawn together.

    Run folders hold scores on these samples, so the stream must never change. RandomState's does not. Draws that hit a
    later copy are made again from a second stream, so a few copies hardly move the samples that are stored.
    """
    units = independent_units(examples)
    distinct = np.unique(units)
    size = len(set(sampling_units(examples)))
    random = np.random.RandomState(0)
    spare = np.random.RandomState(1)
    for _ in range(count):
        drawn = random.randint(size, size=size)
        kept = drawn[np.isin(drawn, distinct)][: len(distinct)]
        redrawn = spare.choice(distinct, len(distinct) - len(kept))
        yield np.bincount(np.concatenate([kept, redrawn]), minlength=size)[units]
