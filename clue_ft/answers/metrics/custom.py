"""A user's function as a metric."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

from clue_ft.answers.metrics.base import Metric
from clue_ft.data.examples import Example
from clue_ft.utils.errors import UserError, unexpected


class CustomMetric(Metric):
    """`function(predictions, references)` gets both as `Run.predict` gives them. Its value is not rescaled."""

    def __init__(self, key: str, function: Callable[..., Any], to_user: Callable[[Example, Any], Any]) -> None:
        self._key, self._function, self._to_user = key, function, to_user

    def __call__(self, answers: Sequence[Any], examples: Sequence[Example]) -> float:
        value = self.unchecked(answers, examples)
        if not math.isfinite(value):
            raise UserError(f"{self._key}: expected a finite number, got {value}. Return 0 where it is undefined.")
        return value

    def unchecked(self, answers: Sequence[Any], examples: Sequence[Example]) -> float:
        predictions = [self._to_user(example, answer) for example, answer in zip(examples, answers, strict=True)]
        value = self._function(predictions, [self._to_user(example, example.reference) for example in examples])
        if not (isinstance(value, Real) or getattr(value, "shape", None) == ()):
            raise unexpected(self._key, "one number", value)
        return float(value)
