"""Telling a model that has learnt something from one that gives the same answer to everything."""

from collections import Counter
from collections.abc import Sequence

from clue_ft.data.examples import Answer, Example, SpanExample


def majority_score(examples: Sequence[Example]) -> float | None:
    """The accuracy of always giving the commonest label or option. Spans have no such answer."""
    labels = Counter(example.label for example in examples if not isinstance(example, SpanExample))
    return 100 * max(labels.values()) / len(examples) if labels else None


def only_answer(answers: Sequence[Answer | None]) -> Answer | None:
    return answers[0] if len(answers) > 1 and len(set(answers)) == 1 else None
