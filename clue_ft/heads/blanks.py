"""What the choice and cloze heads share."""

from collections.abc import Sequence

import numpy as np

from clue_ft.answers.scores import Scores
from clue_ft.data.examples import BlankExample, ChoiceExample
from clue_ft.heads.base import ids_of


def passage_around_blank(
    example: BlankExample, ids: dict[str, list[int]], filler: list[int], other_filler: list[int], budget: int
) -> tuple[list[int], int, bool]:
    """A window centred on the blank, with `filler` in it and `other_filler` in the passage's other blanks.

    Also returns where in the window the blank starts, and whether text was cut.
    """
    passage, start = list(ids[example.pieces[0]]), 0
    for index, piece in enumerate(example.pieces[1:]):
        if index == example.blank:
            start = len(passage)
        passage += (filler if index == example.blank else other_filler) + ids[piece]
    begin = max(0, min(start - (budget - len(filler) + 1) // 2, len(passage) - budget))
    return passage[begin : begin + budget], start - begin, len(passage) > budget


def option_scores(
    examples: Sequence[ChoiceExample | BlankExample], outputs: Sequence[np.ndarray], joint: bool
) -> Scores:
    logits = np.full((len(outputs), max(map(len, outputs))), -np.inf, dtype=np.float32)
    for row, output in zip(logits, outputs, strict=True):
        row[: len(output)] = output
    groups = [example.decoded_with for example in examples if joint and example.decoded_with is not None]
    return Scores(ids_of(examples), logits, np.arange(logits.shape[1]), np.array(groups) if groups else None)
