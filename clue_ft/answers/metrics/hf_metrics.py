"""A metric of Hugging Face's `evaluate` library as `task.metric`. Importing this module imports torch."""

import inspect
import math
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import evaluate

from clue_ft.answers.metrics.base import Metric
from clue_ft.data.examples import Example
from clue_ft.utils.errors import UserError, first_line, some, unknown
from clue_ft.utils.files import checksum

# Those of `evaluate`'s own that take one answer and one reference. Any other bare name is a typo, and is not looked up.
_BARE_NAMES = (
    *("accuracy", "f1", "precision", "recall", "matthews_correlation"),
    *("pearsonr", "spearmanr", "r_squared", "mae", "mape", "mse", "smape"),
    *("exact_match", "bleu", "google_bleu", "meteor", "cer", "wer"),
)


class EvaluateMetric(Metric):
    """Labels go in as their indices, which is what those metrics take. The value is not rescaled."""

    def __init__(self, name: str, labels: Sequence[str], others: Sequence[str]) -> None:
        """`others` are the names that the user may have meant."""
        self._name, self._indices = name, {label: index for index, label in enumerate(labels)}
        if "/" not in name and not Path(name).exists() and name not in _BARE_NAMES:
            raise UserError(f"{unknown('task.metric', name, others)} For a metric on the hub, write OWNER/{name}.")
        try:
            self._metric = evaluate.load(name, keep_in_memory=True)
        except Exception as error:  # from the hub's client, or from the metric's own imports
            raise UserError(
                f"{unknown('task.metric', name, others)} `evaluate` could not load it either: {first_line(error)}"
            ) from error
        self.fingerprint = checksum(Path(inspect.getfile(type(self._metric))))

    def __call__(self, answers: Sequence[Any], examples: Sequence[Example]) -> float:
        predictions, references = (
            [self._indices.get(answer, answer) for answer in side]
            for side in (answers, [e.reference for e in examples])
        )
        try:
            values = self._metric.compute(predictions=predictions, references=references)
        except (ValueError, TypeError) as error:
            raise UserError(
                f"task.metric={self._name} does not fit this task: {first_line(error)} "
                "To give it arguments, wrap it in a function and name that in metrics.NAME._target_."
            ) from error
        value = next(iter(values.values())) if len(values) == 1 else values.get(Path(self._name).stem)
        if not isinstance(value, Real):
            raise UserError(
                f"task.metric={self._name} gives {some(values, 6)}, and not one number. Wrap it in a function."
            )
        return float(value) if math.isfinite(value) else 0.0  # a correlation with a constant
