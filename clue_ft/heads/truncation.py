"""Cutting token sequences to a budget. An export's predict.py uses `trim_longest` too."""

from collections.abc import Sequence

import numpy as np

from clue_ft.backbones.tokenizer import Tokenizer
from clue_ft.data.examples import TextExample


def fit_texts(
    tokenizer: Tokenizer, example: TextExample, ids: dict[str, list[int]], budget: int
) -> tuple[list[list[int]], bool]:
    """The tokens of its one or two texts, and whether any were cut."""
    parts = [ids[example.text]] if example.pair is None else [ids[example.text], ids[example.pair]]
    if sum(map(len, parts)) <= budget:
        return parts, False
    if not example.keep:
        return trim_longest(parts, budget), True
    offsets = tokenizer.tokens([example.text])[0].offsets
    kept = [
        (sum(last <= start for _, last in offsets), sum(first < end for first, _ in offsets))
        for start, end in example.keep
    ]
    return [keep_around(parts[0], kept, budget)], True


def trim_longest(parts: Sequence[list[int]], budget: int) -> list[list[int]]:
    """Take tokens from the end of whichever part is longest, until all fit."""
    kept = [0] * len(parts)
    by_length = sorted(range(len(parts)), key=lambda index: len(parts[index]))
    for done, index in enumerate(by_length):
        kept[index] = min(len(parts[index]), budget // (len(parts) - done))
        budget -= kept[index]
    return [part[:count] for part, count in zip(parts, kept, strict=True)]


def keep_around(ids: list[int], spans: Sequence[tuple[int, int]], budget: int) -> list[int]:
    """The tokens nearest to the spans. The text between two spans stays whole if it can, and else loses its middle."""
    if len(ids) <= budget:
        return ids
    whole = (min(start for start, _ in spans), max(end for _, end in spans))
    positions = np.arange(len(ids))
    # Inside a span the distance is 0, so spans that are themselves too long share the budget by their heads.
    distance = np.min(
        [
            np.maximum(start - positions, positions - end + 1).clip(0) + (positions - start).clip(0) / (len(ids) + 1)
            for start, end in ([whole] if whole[1] - whole[0] <= budget else spans)
        ],
        axis=0,
    )
    return [ids[position] for position in np.sort(np.argsort(distance, kind="stable")[:budget])]
