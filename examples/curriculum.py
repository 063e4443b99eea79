"""A curriculum: short texts first, and a growing share of the longer ones in each later epoch.

clue-ft task=tnews methods.curriculum._target_=examples.curriculum.ShortFirst
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clue_ft import Method


@dataclass
class ShortFirst(Method):
    start: float = 0.5  # the share of the examples that the first epoch draws from
    growth: float = 0.25  # added to it in each epoch

    def sample(self, examples: Sequence, epoch: int, random: np.random.RandomState) -> np.ndarray:
        lengths = [sum(map(len, example.texts)) for example in examples]
        share = min(1, self.start + self.growth * epoch)
        shortest = np.argsort(lengths, kind="stable")[: max(1, round(share * len(examples)))]
        return random.permutation(np.resize(shortest, len(examples)))  # repeated, so that all epochs are as long
