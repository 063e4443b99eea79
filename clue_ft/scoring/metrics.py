"""The metrics, from 0 to 100, as `evaluate` metrics that need no network."""

import json
import tempfile
from collections.abc import Sequence
from typing import Any

import datasets
import evaluate
import numpy as np

from clue_ft.data.examples import Answer, Example, Mention, Mentions, SpanExample, TaggedExample
from clue_ft.scoring.marks import exact_match, overlap
from clue_ft.scoring.tallies import MentionCounts, correlations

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
        return {
            name: 100 * sum(map(mark, predictions, references)) / len(references)
            for name, mark in (("em", exact_match), ("f1", overlap))
        }


class Correlation(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return _describe("Pearson's and Spearman's correlation with the gold numbers.", references=_TEXT)

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, float]:
        return correlations(np.array(predictions, float), np.array(references, float), np.ones(len(references), int))


class MentionOverlap(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return _describe("F1 over mentions, each text's as a JSON list of [start, end, label, text].", _TEXT)

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, float]:
        def parse(texts: list[str]) -> list[Mentions]:
            return [tuple(Mention(*fields) for fields in json.loads(text)) for text in texts]

        return MentionCounts(parse(predictions), parse(references)).metrics(np.ones(len(references)))


def measure(answers: Sequence[Answer | None], examples: Sequence[Example]) -> dict[str, float]:
    """All the metrics for this kind of example. A missing answer scores 0."""
    answered = [(answer, example) for answer, example in zip(answers, examples, strict=True) if answer is not None]
    # `evaluate` casts mixed input silently and wrongly, so everything goes in as text.
    predictions = [_as_text(answer) for answer, _ in answered]
    references = [list(e.answers) if isinstance(e, SpanExample) else _as_text(e.label) for _, e in answered]
    with tempfile.TemporaryDirectory() as cache_dir:
        scorer = _metric_for(examples[0])(keep_in_memory=True, cache_dir=cache_dir)
        means = scorer.compute(predictions=predictions, references=references)
    return {name: mean * (len(answered) / len(examples)) for name, mean in means.items()}


def _metric_for(example: Example) -> Any:
    if isinstance(example, SpanExample):
        return SpanOverlap
    if isinstance(example, TaggedExample):
        return MentionOverlap
    return Correlation if isinstance(example.label, float) else Accuracy


def _as_text(answer: Answer | None) -> str:
    return json.dumps(answer) if isinstance(answer, tuple) else str(answer)


def _describe(description: str, references: Any) -> evaluate.MetricInfo:
    features = datasets.Features({"predictions": _TEXT, "references": references})
    return evaluate.MetricInfo(description=description, citation="", features=features)
