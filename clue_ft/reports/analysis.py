"""Error analysis on dev: per-example results, the confusion matrix and slices."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from clue_ft.answers.metrics.base import WeightedMetric
from clue_ft.data.examples import Example, Id
from clue_ft.results.dev import dev_answers, dev_scores, slices_of
from clue_ft.results.finished import FinishedRun, SeedGroup
from clue_ft.utils.values import group_by

_LARGEST_MATRIX = 20
_OTHERS = "…"


class ExampleResult(NamedTuple):
    """A run's answer to one dev example."""

    id: Id
    text: str
    gold: str
    predicted: str
    confidence: float
    mark: float  # 0 to 1
    slices: dict[str, str | None]


class Confusion(NamedTuple):
    labels: list[str]
    counts: list[list[int]]  # [gold, predicted]
    merged: int  # labels that the last row and column stand for together, if there were too many to show


def error_analysis(run: FinishedRun, examples: Sequence[Example]) -> list[ExampleResult]:
    answer_type, scores, slices = run.answer_type, dev_scores(run), slices_of(run)
    answers = answer_type.decode(scores)
    columns = answer_type.confidences(scores).tolist(), run.stored_metric[1].example_scores(answers, examples).tolist()
    return [
        ExampleResult(
            example.id,
            example.excerpt(),
            answer_type.display_gold(example),
            answer_type.display(example, answer),
            confidence,
            mark,
            dict(zip(slices, getattr(example, "slices", ()), strict=False)),
        )
        for example, answer, confidence, mark in zip(examples, answers, *columns, strict=True)
    ]


def confusion(run: FinishedRun, examples: Sequence[Example]) -> Confusion | None:
    """None where the answers have no classes."""
    import pandas as pd  # slow to import, and the plain table does not need it

    class_of = run.answer_type.class_of
    if class_of(examples[0].gold) is None:
        return None
    pairs = pd.DataFrame({"gold": [e.gold for e in examples], "predicted": dev_answers(run)}).map(class_of).astype(str)
    seen = set(pairs.stack())
    labels = [label for label in run.config["task.labels"] if label in seen] or sorted(seen, key=int)
    merged = 0
    if len(labels) > _LARGEST_MATRIX:
        errors = Counter(pairs[pairs.gold != pairs.predicted].stack())
        worst = sorted(labels, key=lambda label: -errors[label])[: _LARGEST_MATRIX - 1]
        labels, merged = [*(label for label in labels if label in worst), _OTHERS], len(labels) - len(worst)
        pairs = pairs.where(pairs.isin(worst), _OTHERS)
    counts = pd.crosstab(pairs.gold, pairs.predicted).reindex(index=labels, columns=labels, fill_value=0)
    return Confusion(labels, counts.to_numpy().tolist(), merged)


def over_seeds(group: SeedGroup, examples: Sequence[Example]) -> WeightedMetric:
    metrics = [run.stored_metric[1].weighted(dev_answers(run), examples) for run in group.seeds]
    return lambda weights: fmean(metric(weights) for metric in metrics)


def by_slice(examples: Sequence[Example], index: int) -> dict[str, list[int]]:
    """The rows of the examples with each value of one slice."""
    values = [slices[index] if (slices := getattr(example, "slices", ())) else None for example in examples]
    return dict(sorted(group_by([row for row, v in enumerate(values) if v], lambda row: str(values[row])).items()))
