"""What the choice and cloze heads share."""

from collections.abc import Sequence

import numpy as np

from clue_ft.data.examples import BlankExample, ChoiceExample
from clue_ft.heads.base import ids_of
from clue_ft.scoring.scores import Scores


def passage_around_blank(
    example: BlankExample, ids: dict[str, list[int]], own: list[int], other: list[int], budget: int
) -> tuple[list[int], int, bool]:
    """A window centred on the blank, with the tokens `own` in it and `other` in the passage's other blanks.

    Also returns where in the window the blank starts, and whether text was cut.
    """
    passage, start = list(ids[example.pieces[0]]), 0
    for index, piece in enumerate(example.pieces[1:]):
        if index == example.blank:
            start = len(passage)
        passage += (own if index == example.blank else other) + ids[piece]
    begin = max(0, min(start - (budget - len(own) + 1) // 2, len(passage) - budget))
    return passage[begin : begin + budget], start - begin, len(passage) > budget


def option_scores(
    examples: Sequence[ChoiceExample | BlankExample], outputs: Sequence[np.ndarray], joint: bool
) -> Scores:
    logits = np.full((len(outputs), max(map(len, outputs))), -np.inf, dtype=np.float32)
    for row, output in zip(logits, outputs, strict=True):
        row[: len(output)] = output
    groups = [example.group for example in examples if joint and isinstance(example, BlankExample)]
    return Scores(ids_of(examples), logits, np.arange(logits.shape[1]), np.array(groups) if groups else None)
