"""Holding a run's `model/` to the answers that the run stored, which are what its score stands for."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clue_ft.answers.base import AnswerType
from clue_ft.answers.scores import Scores
from clue_ft.data.examples import Answer, Example
from clue_ft.data.splits import load_split, sample
from clue_ft.plugins.loading import NO_OBJECTS
from clue_ft.plugins.plugin import Plugins
from clue_ft.results.dev import dev_examples
from clue_ft.results.finished import FinishedRun
from clue_ft.results.trust import Trust, trust_reader
from clue_ft.utils.errors import UserError

_FP32_GAP = 1e-4  # of a probability, or of a number as a share of its scale, on average
_FP32_TIES = 0.005  # the share of answers that rounding may tip over
_HALF_TIES = 0.02  # the same, beyond those measured, in half precision
_MARGIN = 4  # times the rounding that is measured here, since another device rounds otherwise
_HALF_EXAMPLES = 100  # half precision may be emulated, which is slow


class Answers(NamedTuple):
    """A model's answers to some examples, and the probability of each."""

    examples: Sequence[Example]
    answers: Sequence[Answer]
    confidences: np.ndarray

    @classmethod
    def decode(cls, examples: Sequence[Example], scores: Scores, answer_type: AnswerType) -> "Answers":
        return cls(examples, answer_type.decode(scores), answer_type.confidences(scores))

    def of(self, examples: Sequence[Example]) -> "Answers":
        """Those to some of its own examples."""
        row_of = {id(example): row for row, example in enumerate(self.examples)}
        rows = [row_of[id(example)] for example in examples]
        return Answers(examples, [self.answers[row] for row in rows], self.confidences[rows])


class _Distance(NamedTuple):
    changed: int  # answers
    gap: float  # between the probabilities of the others, or between numbers


def stored_dev(run: FinishedRun, dev: Sequence[Example]) -> Answers | None:
    """None without the examples or their scores."""
    file = run.folder.scores_file("dev")
    return Answers.decode(dev, Scores.load(file, len(dev)), run.answer_type) if dev and file.is_file() else None


def stored_test(run: FinishedRun, data_dir: str | None, trust: Trust, objects: Plugins = NO_OBJECTS) -> Answers | None:
    """For a run without dev. None unless the very examples that it predicted are still at hand."""
    config = run.folder.config()
    data = replace(config.data, dir=data_dir or config.data.dir)
    with suppress(UserError):
        if "test" in config.task.reader_plugin.splits:
            trust_reader(config.task, trust, objects)
        if run.size("test") and (split := load_split(config.task, data, "test", download=False)):
            name = config.task.test_set(data.test_version).submission
            record = run.folder.provenance().get(name)
            if record and record.fingerprint == split.fingerprint:
                scores = Scores.load(run.folder.test_scores_file(name), len(split.examples))
                return Answers.decode(split.examples, scores, run.answer_type)
    return None


def check_as_scored(
    run: FinishedRun, stored: Answers, loaded: Answers, in_half_precision: Callable[[Sequence[Example]], Answers]
) -> None:
    """Refuse a model whose answers in fp32, `loaded`, are further from the stored ones than rounding explains."""
    found = _distance(run, stored, loaded)
    count = len(stored.examples)
    if found.gap <= _FP32_GAP and found.changed <= math.ceil(_FP32_TIES * (count - 1)):
        return
    if run.result.precision != "fp32":
        few = stored.examples[:: math.ceil(count / _HALF_EXAMPLES)]
        rounding = _distance(run, in_half_precision(few), loaded.of(few))
        ties = (_MARGIN * (rounding.changed + 1) / len(few) + _HALF_TIES) * count
        if found.gap <= _MARGIN * rounding.gap + _FP32_GAP and found.changed <= ties:
            return
    if run.answer_type.continuous:
        difference = f"its numbers are off by {found.gap:.2%} of head.scale"
    else:
        difference = f"it changes {found.changed:,} of the answers, and the others' probabilities by {found.gap:.2%}"
    raise UserError(
        f"Nothing was written: {run.folder.model} is not the model that the run scored. On {count:,} examples, "
        f"{difference} on average, which is more than rounding. Either its files were changed, or a method of yours "
        "added to the model something that was not saved. Build such layers in a head, and train again."
    )


def check_edited_head(run: FinishedRun, predict: Callable[[Sequence[Example]], Scores]) -> None:
    """A head's code or files may be edited after training, as long as it still answers as it was scored."""
    trust = Trust(granted=True, switch="")  # the run's head has been imported, which only trust allows
    stored = None
    with suppress(UserError):
        stored = stored_dev(run, dev_examples(run, None, trust))
    if stored := stored or stored_test(run, None, trust):
        examples = sample(list(stored.examples), _HALF_EXAMPLES)
        scores = run.answer_type.with_decoding(predict(examples), run.result.decoding)
        found = _distance(run, stored.of(examples), Answers.decode(examples, scores, run.answer_type))
        is_exact = run.result.precision == "fp32"
        ties = (_FP32_TIES if is_exact else _MARGIN * _HALF_TIES) * len(examples)
        if found.gap <= (_FP32_GAP if is_exact else _HALF_TIES) and found.changed <= math.ceil(ties):
            return
    finding = "it no longer gives the answers that were scored" if stored else "its data is not here to check it on"
    raise UserError(
        f"The head's code or a file that it reads has changed since {run.folder.path} was trained, and {finding}. "
        f"Restore it, or score the weights anew: add model.path={run.folder.path} train.epochs=0 to the run's command."
    )


def _distance(run: FinishedRun, first: Answers, second: Answers) -> _Distance:
    if run.answer_type.continuous:
        gaps = abs(np.array(first.answers) - np.array(second.answers)) / (run.config.get("head.scale") or 1)
        return _Distance(0, float(gaps.mean()))
    same = np.array([one == other for one, other in zip(first.answers, second.answers, strict=True)])
    gaps = abs(first.confidences - second.confidences)[same]
    return _Distance(int((~same).sum()), float(gaps.mean()) if same.any() else 0.0)
