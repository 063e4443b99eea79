"""Seeding the global generators, so that random draws depend on the seed and the step, and need no checkpoint."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_everything(seed: int) -> None:
    """A user's component may draw from any of these."""
    # `torch.manual_seed` formats a stack trace for each kind of device that is absent, and this runs at every update.
    (torch if torch.accelerator.is_available() else torch.default_generator).manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


def seed_from(*key: int) -> None:
    seed_everything(int(np.random.SeedSequence(key).generate_state(1)[0]))


@contextmanager
def keeping_random_state() -> Iterator[None]:
    """A program that draws its settings between two runs must not get the same draws each time."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
