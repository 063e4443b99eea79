"""Bootstrap samples of a split, as weights. Every run on a split gets the same ones, so that their scores pair up."""

from collections.abc import Iterator, Sequence

import numpy as np

from clue_ft.data.examples import Example, sampling_units


def resamples(examples: Sequence[Example], count: int) -> Iterator[np.ndarray]:
    """How often each example is drawn. Blanks that are decoded together are drawn together.

    Run folders hold scores on these samples, so the stream must never change. RandomState's does not.
    """
    members = np.unique(sampling_units(examples), return_inverse=True)[1]
    units, random = members.max() + 1, np.random.RandomState(0)
    return (np.bincount(random.randint(units, size=units), minlength=units)[members] for _ in range(count))
