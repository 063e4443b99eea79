"""Setting a part of a training file aside as dev."""

import random
from collections.abc import Hashable, Sequence

from clue_ft.data.examples import Example
from clue_ft.data.groups import groups_of
from clue_ft.utils.values import group_by

_SMALLEST_CLASS = 3  # a rarer one stays in train whole
_BANDS = 5
_LARGE_GROUP = 20


def hold_out(
    examples: Sequence[Example], share: float, grouped_by: str | None = None, near_copies: bool = True
) -> tuple[list[Example], list[Example]]:
    """Train and dev, in file order and the same for every seed. Each class gives its share, and keeps the most."""
    units = groups_of(examples, grouped_by, near_copies)
    draw = random.Random(0).random  # the one method whose stream Python promises to keep
    held: set[int] = set()
    for stratum in _strata(units, examples):
        if len(stratum) >= _SMALLEST_CLASS:
            count = min(max(1, round(share * len(stratum))), len(stratum) - 1)
            # One text that is repeated very often would be most of dev, and leave little of its class in train.
            most = max(_LARGE_GROUP, 2 * share * sum(map(len, stratum)))
            shuffled = sorted(stratum, key=lambda _: draw())
            held.update(row for unit in sorted(shuffled, key=lambda unit: len(unit) > most)[:count] for row in unit)
    return [e for at, e in enumerate(examples) if at not in held], [e for at, e in enumerate(examples) if at in held]


def _strata(units: list[list[int]], examples: Sequence[Example]) -> list[list[list[int]]]:
    def answer(unit: list[int]) -> Hashable:
        return examples[unit[0]].gold

    if isinstance(answer(units[0]), float):
        ranked = sorted(units, key=lambda unit: float(str(answer(unit))))
        bands = max(1, min(_BANDS, len(units) // _BANDS))
        return [ranked[band * len(units) // bands : (band + 1) * len(units) // bands] for band in range(bands)]
    return list(group_by(units, answer).values()) if isinstance(answer(units[0]), str | int) else [units]
