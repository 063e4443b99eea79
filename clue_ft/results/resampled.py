"""A run's dev score on bootstrap samples of dev, for tests of significance.

A built-in metric is computed from the saved scores. A user's own needs their code, which reading a run never imports,
so the run computes it as it ends and saves the values.
"""

import logging
import time
from collections.abc import Sequence

import numpy as np

from clue_ft.answers.metrics.base import Metric
from clue_ft.answers.metrics.bootstrap import resamples
from clue_ft.data.examples import Answer, Example
from clue_ft.results.dev import dev_answers, dev_examples
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import MissingData, first_line
from clue_ft.utils.files import atomic

SAMPLES = 1000
_SAMPLES_SAVED, _FEWEST_SAVED, _SECONDS = 200, 30, 20  # a slow metric stops early

log = logging.getLogger(__name__)


def save_resampled(folder: RunFolder, metric: Metric, answers: Sequence[Answer], examples: Sequence[Example]) -> None:
    weighted, values, deadline = metric.weighted(answers, examples), [], time.monotonic() + _SECONDS
    try:
        for weights in resamples(examples, _SAMPLES_SAVED):
            values.append(weighted(weights))
            if len(values) >= _FEWEST_SAVED and time.monotonic() > deadline:
                break
    except Exception as error:  # such as for a sample that lacks a class; no reason to lose a trained run
        log.warning("The metric fails on a resampled dev set, so reports give it no p-value: %s", first_line(error))
        return
    with atomic(folder.resampled_file) as scratch, scratch.open("wb") as file:
        np.save(file, np.array(values))


class Resampler:
    """Keeps each dev set with its samples, which many runs share, and the scores of a baseline, which all need."""

    def __init__(self, data_dir: str | None) -> None:
        self._data_dir = data_dir
        self._devs: dict[str, tuple[list[Example], np.ndarray]] = {}
        self._scores: dict[FinishedRun, np.ndarray] = {}

    def __call__(self, run: FinishedRun) -> np.ndarray:
        if run not in self._scores:
            self._scores[run] = self._compute(run)
        return self._scores[run]

    def _compute(self, run: FinishedRun) -> np.ndarray:
        if not run.has_builtin_metric:
            try:
                saved = [np.load(part.folder.resampled_file, allow_pickle=False) for part in run.parts]
            except (OSError, ValueError, EOFError):
                raise MissingData(
                    f"{run.folder.path.name} saved no bootstrap samples of its own metric, {run.result['metric']}."
                ) from None
            count, sizes = min(map(len, saved)), [part.size("dev") for part in run.parts]
            return np.average([values[:count] for values in saved], axis=0, weights=sizes)
        if run.dev_key not in self._devs:
            examples = dev_examples(run, self._data_dir)
            weights = np.fromiter(resamples(examples, SAMPLES), (np.float32, len(examples)), SAMPLES)
            self._devs[run.dev_key] = examples, weights
        return run.stored_metric[1].resampled(dev_answers(run), *self._devs[run.dev_key])
