"""A run's score on bootstrap samples of a labelled split, for tests of significance.

A built-in metric is computed from the saved scores. A user's metric or reader needs their code, which reading a run
never imports, so such a run computes it as it ends and saves the values.
"""

import logging
import time
from collections.abc import Sequence

import numpy as np

from clue_ft.answers.metrics.base import Metric
from clue_ft.answers.metrics.bootstrap import independent_units, resamples
from clue_ft.data.examples import Answer, Example
from clue_ft.results.dev import saved_scores, scored_examples
from clue_ft.results.finished import DEV, FinishedRun
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import MissingData, first_line
from clue_ft.utils.files import atomic

SAMPLES = 1000
_SAMPLES_SAVED = 200
_FEWEST_SAVED = 30
_SECONDS = 20  # after which a slow metric stops
_HARMLESS_COPIES = 0.05  # the share of dev that may be copies where the saved samples took no note of them

log = logging.getLogger(__name__)


def save_resampled(folder: RunFolder, metric: Metric, answers: Sequence[Answer], examples: Sequence[Example]) -> None:
    weighted = metric.weighted(answers, examples)
    deadline = time.monotonic() + _SECONDS
    values = []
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
    """Keeps each set with its samples, which many runs share, and the scores of a baseline, which all need."""

    def __init__(self, data_dir: str | None, split: str = DEV) -> None:
        self.split = split
        self._data_dir = data_dir
        self._sets: dict[str, list[Example]] = {}
        self._weights: dict[str, np.ndarray] = {}  # [samples, examples]
        self._answers: dict[FinishedRun, list[Answer]] = {}
        self._scores: dict[FinishedRun, np.ndarray] = {}

    def __call__(self, run: FinishedRun) -> np.ndarray:
        if run not in self._scores:
            compute = self._computed if run.has_builtin_metric else self._saved
            self._scores[run] = np.mean([compute(answerer) for answerer in self.answerers(run)], axis=0)
        return self._scores[run]

    def answerers(self, run: FinishedRun) -> Sequence[FinishedRun]:
        """Folds answer dev between them, but each answers all of a test set."""
        return [run] if self.split == DEV else run.parts

    def answers(self, run: FinishedRun) -> list[Answer]:
        if run not in self._answers:
            self._answers[run] = run.answer_type.decode(saved_scores(run, self.split))
        return self._answers[run]

    def units(self, run: FinishedRun) -> np.ndarray:
        """Number the examples by independent unit. Copies can be told only if the examples are at hand."""
        try:
            return independent_units(self._examples(run))
        except MissingData:
            return self._decoding_groups(run)

    def _decoding_groups(self, run: FinishedRun) -> np.ndarray:
        groups = saved_scores(run, self.split).groups
        return np.arange(len(self.answers(run))) if groups is None else groups

    def _examples(self, run: FinishedRun) -> list[Example]:
        if (key := run.key_on(self.split)) not in self._sets:
            self._sets[key] = scored_examples(run, self.split, self._data_dir)
        return self._sets[key]

    def _computed(self, run: FinishedRun) -> np.ndarray:
        try:
            examples = self._examples(run)
        except MissingData:
            if self.split != DEV or not all(part.folder.resampled_file.is_file() for part in run.parts):
                raise
            return self._saved(run)
        if (key := run.key_on(self.split)) not in self._weights:
            self._weights[key] = np.fromiter(resamples(examples, SAMPLES), (np.float32, len(examples)), SAMPLES)
        return run.stored_metric[1].resampled(self.answers(run), examples, self._weights[key])

    def _saved(self, run: FinishedRun) -> np.ndarray:
        missing = f"{run.folder.path.name} saved no bootstrap samples of its own metric, {run.result.metric}"
        if self.split != DEV:
            raise MissingData(f"{missing}, on {self.split}.")
        is_before_0_2 = not run.sources
        if is_before_0_2 and len(set(self.units(run))) < (1 - _HARMLESS_COPIES) * len(set(self._decoding_groups(run))):
            raise MissingData(f"{missing}, that draw the copies in its dev set together. Train it again.")
        try:
            saved = [np.load(part.folder.resampled_file, allow_pickle=False) for part in run.parts]
        except (OSError, ValueError, EOFError):
            raise MissingData(f"{missing}.") from None
        count = min(map(len, saved))
        return np.average([values[:count] for values in saved], axis=0, weights=[part.size(DEV) for part in run.parts])
