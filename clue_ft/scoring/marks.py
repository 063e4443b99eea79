"""What one answer earns, from 0 to 1, and what any choice of a split's answers earns together."""

import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import Any

import numpy as np

from clue_ft.data.examples import Example, SpanExample, TaggedExample, gold
from clue_ft.scoring.tallies import MentionCounts, correlations

Weighing = Callable[[np.ndarray], float]  # how often each example counts -> the metric, from 0 to 100

# The characters that CLUE's scorer ignores. It keeps … and ‘, and the ASCII , . ? ! ( ) % and ".
_IGNORED = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")
_HANZI = re.compile("([\u4e00-\u9fa5])")


def weighing(metric: str, answers: Sequence[Any], examples: Sequence[Example]) -> Weighing:
    """For slices and resamples, which need a metric many times over."""
    golds: list[Any] = [gold(example) for example in examples]
    if isinstance(examples[0], TaggedExample):
        counts = MentionCounts(answers, golds)
        return lambda weights: counts.metrics(weights)[metric]
    if isinstance(golds[0], float):
        numbers = np.array(answers), np.array(golds)
        return lambda weights: correlations(*numbers, weights)[metric]
    earned = marks(metric, answers, examples)
    return lambda weights: 100 * float(earned @ weights / weights.sum())


def marks(metric: str, answers: Sequence[Any], examples: Sequence[Example]) -> np.ndarray:
    """A tagging earns its own F1, and a number loses its error as a share of the gold numbers' range."""
    golds: list[Any] = [gold(example) for example in examples]
    if isinstance(examples[0], TaggedExample):
        return MentionCounts(answers, golds).marks()
    if isinstance(golds[0], float):
        return (1 - np.abs(np.subtract(answers, golds)) / (np.ptp(golds) or 1)).clip(0)
    of_span = overlap if metric == "f1" else exact_match
    earned = [
        of_span(str(answer), e.answers) if isinstance(e, SpanExample) else answer == e.label
        for answer, e in zip(answers, examples, strict=True)
    ]
    return np.array(earned, dtype=float)


def exact_match(prediction: str, golds: Sequence[str]) -> float:
    return float(_normalize(prediction) in map(_normalize, golds))


def overlap(prediction: str, golds: Sequence[str]) -> float:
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
