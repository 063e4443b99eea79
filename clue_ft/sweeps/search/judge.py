"""Which of a task's runs make its result. Only the choosing part of dev is asked, and the reserve scores the answer."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from clue_ft.answers.metrics.bootstrap import resamples
from clue_ft.answers.registry import answer_type_of
from clue_ft.config.schema import Config
from clue_ft.data.reserve import divide_dev
from clue_ft.pipeline.inputs import Inputs
from clue_ft.pipeline.parts import build_metrics
from clue_ft.results.dev import dev_scores
from clue_ft.results.finished import FinishedRun

Runs = Sequence[FinishedRun]

_SAMPLES = 200
_FALSE_CHANGES = 0.1  # how often chance alone may unseat the default
_MOST_AVERAGED = 8


class Judge:
    def __init__(self, config: Config, inputs: Inputs) -> None:
        dev = inputs.splits["dev"]
        self._examples = dev.examples
        self._answer_type = answer_type_of(config.task)
        self._metric = build_metrics(config, inputs.plugins, [])[config.task.metric]
        self._choosing, self.reserved = divide_dev(config, dev, inputs.splits.get("train"))
        choosing = [dev.examples[row] for row in self._choosing]
        self._weights = np.array(list(resamples(choosing, _SAMPLES)), dtype=np.float32)  # [samples, examples]
        self._known: dict[tuple[FinishedRun, ...], tuple[float, np.ndarray]] = {}

    def choose(self, defaults: Runs, others: Runs) -> Runs:
        """The best run with those as good as it within noise, if their average clearly beats the default's seeds."""
        ranking = sorted([*defaults, *others], key=lambda run: -self.merit([run]))
        best, resampled = self._judged(ranking[:1])
        rivals = [run for run in ranking if self.merit([run]) >= best - resampled.std()][:_MOST_AVERAGED]
        if set(rivals) <= set(defaults):
            return defaults
        # The more runs there are to pick from, the further chance takes the best (Bonferroni).
        noise = NormalDist().inv_cdf(1 - _FALSE_CHANGES / len(others))
        return rivals if self.lead(rivals, defaults) > noise else defaults

    def merit(self, runs: Runs) -> float:
        """The score of their average on the choosing part."""
        return self._judged(runs)[0]

    def lead(self, runs: Runs, others: Runs) -> float:
        """Of one average over another, in standard errors of the difference."""
        (score, resampled), (other_score, other_resampled) = self._judged(runs), self._judged(others)
        return (score - other_score) / max(float((resampled - other_resampled).std()), 1e-9)

    def held_out(self, runs: Runs) -> float | None:
        """The score of their average on the reserve, which a tiny dev set lacks."""
        return self._metric(*self._on(self.reserved, runs)) if self.reserved else None

    def _judged(self, runs: Runs) -> tuple[float, np.ndarray]:
        if (key := tuple(runs)) not in self._known:
            answered = self._on(self._choosing, runs)
            self._known[key] = self._metric(*answered), self._metric.resampled(*answered, self._weights)
        return self._known[key]

    def _on(self, rows: Sequence[int], runs: Runs) -> tuple[list[Any], list[Any]]:
        scores = [dev_scores(run) for run in runs]
        answers = self._answer_type.decode(self._answer_type.ensemble(scores) if runs[1:] else scores[0])
        return [answers[row] for row in rows], [self._examples[row] for row in rows]
