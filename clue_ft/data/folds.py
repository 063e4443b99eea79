"""Cutting a set into folds for cross-validation: stratified, with groups kept together, and alike for every seed."""

import random
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from clue_ft.data.examples import Example
from clue_ft.data.groups import groups_of

_BANDS = 5  # of a regression's targets, which stand in for classes


def assign_folds(
    examples: Sequence[Example], count: int, grouped_by: str | None = None, near_copies: bool = True
) -> list[int]:
    """Each example's fold. The largest groups go first, each to the fold that has the least of its classes."""
    groups = groups_of(examples, grouped_by, near_copies)
    count = min(count, len(groups))  # any further folds stay empty
    draw = random.Random(0).random  # the one method whose stream Python promises to keep
    groups.sort(key=lambda rows: (-len(rows), draw()))
    classes = _classes(examples)
    totals = Counter(name for names in classes for name in names)
    held: list[Counter[Hashable]] = [Counter() for _ in range(count)]
    sizes, folds = [0] * count, [0] * len(examples)
    for rows in groups:
        names = [name for row in rows for name in classes[row]]
        loads = [
            (sum(fold[name] / totals[name] for name in names), size) for fold, size in zip(held, sizes, strict=True)
        ]
        chosen = loads.index(min(loads))
        held[chosen].update(names)
        sizes[chosen] += len(rows)
        for row in rows:
            folds[row] = chosen
    return folds


def _classes(examples: Sequence[Example]) -> list[Sequence[Hashable]]:
    if not isinstance(examples[0].gold, float):
        return [example.classes for example in examples]
    targets = [example.gold for example in examples]
    return np.searchsorted(np.quantile(targets, np.arange(1, _BANDS) / _BANDS), targets)[:, None].tolist()
