"""The test of significance, on simulated studies whose truth is known."""

import numpy as np
import pytest

from clue_ft.answers.metrics.bootstrap import resamples
from clue_ft.answers.registry import ANSWER_TYPES
from clue_ft.data.examples import BlankExample, Mention, TaggedExample, TextExample
from clue_ft.reports import significance
from clue_ft.reports.significance import Arm

EXAMPLES = 400
WEIGHTS = np.array(list(resamples([TextExample(row, "") for row in range(EXAMPLES)], 200)), np.float32).T


def study(random, seeds, seed_sd, paired, gap=0.0, example_sd=0.0):
    """A run is right where its skill exceeds the example's difficulty and its own noise.

    With `example_sd` each arm has its own easy examples, so equal arms differ on any one dev set.
    """
    difficulty, shared_luck = random.normal(size=EXAMPLES), random.normal(0, seed_sd * paired, (seeds, 1))

    def arm(skill):
        own = random.normal(0, example_sd, EXAMPLES) + random.normal(0, seed_sd, (seeds, 1)) + shared_luck
        right = (skill + own + random.normal(0, 0.4, (seeds, EXAMPLES)) > difficulty).astype(np.float32) * 100
        return Arm(right.mean(axis=1), right @ WEIGHTS / EXAMPLES)

    return significance.effect(arm(0.5 + gap), arm(0.5), paired)


def rejections(make, trials=500):
    random = np.random.RandomState(0)
    return np.mean([significance.test(make(random)).p < 0.05 for _ in range(trials)])


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(("seed_sd", "example_sd"), [(0, 0), (0.05, 0), (0.3, 0), (0.05, 0.5)])
@pytest.mark.parametrize("seeds", [3, 5])
def test_equal_arms_are_told_apart_about_one_time_in_twenty(seeds, seed_sd, example_sd, paired):
    assert 0.01 <= rejections(lambda random: study(random, seeds, seed_sd, paired, example_sd=example_sd)) <= 0.085


def test_so_is_their_mean_over_tasks():
    def make(random):
        return significance.mean_effect([study(random, 3, sd, True, example_sd=0.2) for sd in (0, 0.05, 0.1)])

    assert 0.025 <= rejections(make) <= 0.085


def test_a_planted_gap_is_found_and_its_interval_covers_it():
    random = np.random.RandomState(0)
    effects = [study(random, 5, 0.03, True, gap=0.2) for _ in range(300)]
    tests, truth = [significance.test(effect) for effect in effects], np.mean([effect.delta for effect in effects])
    assert np.mean([test.p < 0.05 and test.low > 0 for test in tests]) > 0.9
    assert 0.92 <= np.mean([test.low <= truth <= test.high for test in tests]) <= 0.99


def test_identical_arms_do_not_differ():
    arm = Arm(np.array([50.0, 60.0]), np.random.RandomState(0).normal(55, 2, (2, 100)))
    assert significance.test(significance.effect(arm, arm, paired=True)) == (0, 0, 1)


def test_holms_correction():
    assert significance.holm([0.04, 0.01, 0.03, 0.6, 0.7]) == pytest.approx([0.12, 0.05, 0.12, 1, 1])
    assert significance.holm([]) == []


@pytest.mark.parametrize("kind", ["label", "number", "mentions"])
def test_every_metrics_samples_are_its_values_on_the_drawn_examples(kind):
    def answer(row):
        value = int(random.randint(3))
        return {"label": str(value), "number": float(value + row), "mentions": (Mention(0, 1, str(value), "我"),)}[kind]

    random = np.random.RandomState(0)
    examples = [
        (TaggedExample if kind == "mentions" else TextExample)(row, "我", label=answer(row)) for row in range(30)
    ]
    answers, weights = list(map(answer, range(30))), np.array(list(resamples(examples, 3)), np.float32)
    for metric in (ANSWER_TYPES[kind].metrics | ANSWER_TYPES[kind].optional_metrics).values():
        drawn = [np.repeat(range(30), row.astype(int)) for row in weights]
        expected = [metric([answers[row] for row in rows], [examples[row] for row in rows]) for rows in drawn]
        assert metric.resampled(answers, examples, weights) == pytest.approx(expected)


def test_the_samples_that_run_folders_rely_on_never_change_and_keep_groups_together():
    blanks = [BlankExample(row, (), 0, (), group=row // 2) for row in range(8)]
    assert [row.tolist() for row in resamples(blanks, 2)] == [[2, 2, 1, 1, 0, 0, 1, 1], [0, 0, 0, 0, 0, 0, 4, 4]]
