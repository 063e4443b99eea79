"""CMRC2018's exact match and F1, as CLUE's scorer computes them."""

import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import Any

import numpy as np

from clue_ft.answers.metrics.base import MeanMetric
from clue_ft.data.examples import NO_ANSWER, Example

# The characters that CLUE's scorer ignores. It keeps … and ‘, and the ASCII , . ? ! ( ) % and ".
_IGNORED = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")
_HANZI = re.compile("([\u4e00-\u9fa5])")


class SpanOverlap(MeanMetric):
    """Each answer is scored against its best reference. A missing answer scores 0."""

    def __init__(self, compare: Callable[[str, Sequence[str]], float]) -> None:
        self._compare = compare

    def example_scores(self, answers: Sequence[Any], examples: Sequence[Example]) -> np.ndarray:
        pairs = zip(answers, examples, strict=True)
        return np.array([0.0 if answer is None else self._compare(answer, e.gold) for answer, e in pairs])


def exact_match(prediction: str, golds: Sequence[str]) -> float:
    return float(_normalize(prediction) in map(_normalize, golds))


def token_f1(prediction: str, golds: Sequence[str]) -> float:
    if tuple(golds) == (NO_ANSWER,):
        return exact_match(prediction, golds)
    return max(_f1(_tokens(prediction), _tokens(gold)) for gold in golds)


def _normalize(text: str) -> str:
    return text.lower().strip().translate(_IGNORED)


def _tokens(text: str) -> list[str]:
    """Each Chinese character, and the English-style words between them."""
    pieces = _HANZI.split(_normalize(text))
    return [token for piece in pieces if piece for token in _words(piece)]


@cache
def _words(piece: str) -> list[str]:
    from nltk import word_tokenize

    return word_tokenize(piece, preserve_line=True)  # this way NLTK needs no downloaded data


def _f1(prediction: list[str], gold: list[str]) -> float:
    """The overlap is the longest common run of tokens, not a bag of them as in SQuAD."""
    common = SequenceMatcher(None, prediction, gold, autojunk=False).find_longest_match().size
    return 2 * common / (len(prediction) + len(gold)) if common else 0.0
