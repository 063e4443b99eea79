"""CLUE's metrics, from 0 to 100, as `evaluate` metrics that need no network."""

import re
import tempfile
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import Any

import datasets
import evaluate

from clue_ft.data.examples import Answer, Example, SpanExample
from clue_ft.errors import unknown

# The characters that CLUE's scorer ignores. It keeps … and ‘, and the ASCII , . ? ! ( ) % and ".
_IGNORED = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")
_HANZI = re.compile("([\u4e00-\u9fa5])")
_TEXT = datasets.Value("string")


class Accuracy(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return _describe("The share of answers that equal the gold one.", references=_TEXT)

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, float]:
        right = sum(prediction == gold for prediction, gold in zip(predictions, references, strict=True))
        return {"accuracy": 100 * right / len(references)}


class SpanOverlap(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return _describe("CMRC2018's exact match and F1, against the best reference.", datasets.Sequence(_TEXT))

    def _compute(self, predictions: list[str], references: list[list[str]]) -> dict[str, float]:
        exact = overlap = 0.0
        for prediction, golds in zip(predictions, references, strict=True):
            exact += _normalize(prediction) in map(_normalize, golds)
            overlap += max(_f1(_tokens(prediction), _tokens(gold)) for gold in golds)
        return {"em": 100 * exact / len(references), "f1": 100 * overlap / len(references)}


METRICS: dict[str, Any] = {"accuracy": Accuracy, "em": SpanOverlap, "f1": SpanOverlap}


def measure(metric: str, answers: Sequence[Answer | None], examples: Sequence[Example]) -> dict[str, float]:
    """`metric` and the metrics that come with it. A missing answer scores 0."""
    if metric not in METRICS:
        raise unknown("task.metric", metric, METRICS)
    answered = [(answer, example) for answer, example in zip(answers, examples, strict=True) if answer is not None]
    # `evaluate` casts mixed input silently and wrongly, so everything goes in as text.
    predictions = [str(answer) for answer, _ in answered]
    references = [list(e.answers) if isinstance(e, SpanExample) else str(e.label) for _, e in answered]
    with tempfile.TemporaryDirectory() as cache_dir:
        scorer = METRICS[metric](keep_in_memory=True, cache_dir=cache_dir)
        means = scorer.compute(predictions=predictions, references=references)
    return {name: mean * (len(answered) / len(examples)) for name, mean in means.items()}


def _describe(description: str, references: Any) -> evaluate.MetricInfo:
    features = datasets.Features({"predictions": _TEXT, "references": references})
    return evaluate.MetricInfo(description=description, citation="", features=features)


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
