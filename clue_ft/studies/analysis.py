"""What a run gets wrong on dev, and whether the gap between two configs is more than chance."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from clue_ft.data.examples import (
    BlankExample,
    ChoiceExample,
    Example,
    Id,
    SpanExample,
    TaggedExample,
    TextExample,
    gold,
    has_class,
    show_mentions,
)
from clue_ft.finished import FinishedRun, Repeats, group_by, show_value
from clue_ft.leaderboard.dev import dev_scores, slices_of
from clue_ft.scoring.marks import Weighing, marks, weighing

RESAMPLES = 2000
_LARGEST_MATRIX = 20
_AROUND_AN_ANSWER = 60  # characters of a context


class Verdict(NamedTuple):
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


class Gap(NamedTuple):
    """In points of the task's metric, with a 95% interval."""

    mean: float
    low: float
    high: float


def judge(run: FinishedRun, examples: Sequence[Example]) -> list[Verdict]:
    scores, names = dev_scores(run), slices_of(run)
    answers = scores.answers()
    columns = examples, answers, scores.confidences().tolist(), marks(run.result["metric"], answers, examples).tolist()
    return [
        Verdict(e.id, *_describe(e, answer), confidence, mark, dict(zip(names, getattr(e, "slices", ()), strict=False)))
        for e, answer, confidence, mark in zip(*columns, strict=True)
    ]


def confusion(run: FinishedRun, examples: Sequence[Example]) -> Confusion | None:
    """Options are counted by their position. Spans, numbers and taggings have no classes."""
    if not has_class(examples[0]):
        return None
    golds = [str(gold(example)) for example in examples]
    pairs = list(zip(golds, map(str, dev_scores(run).answers()), strict=True))
    seen = {label for pair in pairs for label in pair}
    labels = [label for label in run.config["task.labels"] if label in seen] or sorted(seen, key=int)
    merged = 0
    if len(labels) > _LARGEST_MATRIX:
        errors = Counter(label for pair in pairs if pair[0] != pair[1] for label in pair)
        worst = sorted(labels, key=lambda label: -errors[label])[: _LARGEST_MATRIX - 1]
        labels, merged = [label for label in labels if label in worst], len(labels) - len(worst)
    places = {label: place for place, label in enumerate(labels)}
    counts = np.zeros((len(labels) + bool(merged),) * 2, dtype=int)
    for true, answer in pairs:
        counts[places.get(true, -1), places.get(answer, -1)] += 1
    return Confusion(labels + ["…"] * bool(merged), counts.tolist(), merged)


def over_seeds(config: Repeats, examples: Sequence[Example]) -> Weighing:
    each = [weighing(run.result["metric"], dev_scores(run).answers(), examples) for run in config.seeds]
    return lambda weights: fmean(own(weights) for own in each)


def by_slice(examples: Sequence[Example], place: int) -> dict[str, list[int]]:
    """The positions of the examples with each value of one slice."""
    values = [
        example.slices[place] if isinstance(example, TextExample) and example.slices else None for example in examples
    ]
    return dict(sorted(group_by([row for row, v in enumerate(values) if v], lambda row: str(values[row])).items()))


def paired_bootstrap(first: Weighing, second: Weighing, examples: Sequence[Example]) -> Gap:
    """Draws dev examples again, the same for both configs. Blanks that are decoded together are drawn together."""
    units = [example.group if isinstance(example, BlankExample) else row for row, example in enumerate(examples)]
    members = np.unique(units, return_inverse=True)[1]
    count, random = members.max() + 1, np.random.RandomState(0)
    draws = (np.bincount(random.randint(count, size=count), minlength=count)[members] for _ in range(RESAMPLES))
    low, high = np.percentile([first(weights) - second(weights) for weights in draws], [2.5, 97.5])
    return Gap(first(np.ones_like(members)) - second(np.ones_like(members)), float(low), float(high))


def _describe(example: Example, answer: Any) -> tuple[str, str, str]:
    """The example, its gold answer and the given one, for a person to read."""
    match example:
        case TextExample():
            return "\n".join(filter(None, (example.text, example.pair))), show_value(example.label), show_value(answer)
        case TaggedExample():
            return example.text, show_mentions(example.label or ()), show_mentions(answer)
        case SpanExample():
            start, end = example.span or (0, 0)
            start, end = max(0, start - _AROUND_AN_ANSWER), end + _AROUND_AN_ANSWER
            excerpt = "…" * (start > 0) + example.context[start:end] + "…" * (end < len(example.context))
            return f"{example.question}\n{excerpt}", " / ".join(dict.fromkeys(example.answers)), str(answer)
        case ChoiceExample():
            text = f"{example.question}\n{example.passage}"
        case BlankExample():
            text = (
                "____".join(example.pieces[: example.blank + 1])
                + "【?】"
                + "____".join(example.pieces[example.blank + 1 :])
            )
    return text, example.options[example.label or 0], example.options[int(answer)]
