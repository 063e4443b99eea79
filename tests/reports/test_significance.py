"""The test of significance, on simulated studies whose truth is known."""

import numpy as np
import pytest
from scipy.stats import binomtest

from clue_ft.answers.metrics.bootstrap import independent_units, resamples
from clue_ft.answers.registry import ANSWER_TYPES
from clue_ft.data.examples import BlankExample, Mention, TaggedExample, TextExample
from clue_ft.reports import significance
from clue_ft.reports.significance import Arm, Evidence

EXAMPLES = 400
WEIGHTS = np.array(list(resamples([TextExample(row, str(row)) for row in range(EXAMPLES)], 200)), np.float32).T


def study(random, seeds, seed_sd, paired, gap=0.0, example_sd=0.0):
    """A run is right where its skill exceeds the example's difficulty and its own noise.

    `seeds` and `seed_sd` are each arm's. With `example_sd` each arm has its own easy examples, so equal arms differ on
    any one dev set.
    """
    difficulty = random.normal(size=EXAMPLES)
    shared_luck = random.normal(0, seed_sd[0], (seeds[0], 1)) if paired else 0

    def arm(skill, count, sd):
        own = random.normal(0, example_sd, EXAMPLES) + random.normal(0, sd, (count, 1)) + shared_luck
        right = (skill + own + random.normal(0, 0.4, (count, EXAMPLES)) > difficulty).astype(np.float32) * 100
        return Arm(right.mean(axis=1), right @ WEIGHTS / EXAMPLES)

    treated, baseline = map(arm, (0.5 + gap, 0.5), seeds, seed_sd)
    return significance.effect(treated, baseline, paired, Evidence(EXAMPLES, EXAMPLES))


def p_values(make, trials):
    random = np.random.RandomState(0)
    return np.array([significance.test(make(random)).p for _ in range(trials)])


@pytest.mark.parametrize(
    ("seeds", "seed_sd", "paired", "example_sd"),
    [
        ((2, 2), (0.1, 0.1), True, 0),
        ((2, 9), (0.2, 0.02), False, 0),
        ((3, 3), (0.08, 0.08), True, 0),
        ((3, 6), (0.2, 0.05), False, 0),
        ((5, 5), (0.05, 0.05), True, 0.5),
    ],
)
def test_equal_arms_are_told_apart_at_most_one_time_in_twenty(seeds, seed_sd, paired, example_sd):
    """The bounds leave two standard errors of the simulation."""
    found = p_values(lambda random: study(random, seeds, seed_sd, paired, example_sd=example_sd), 700)
    assert 0.01 <= np.mean(found < 0.05) <= 0.067
    assert np.mean(found < 0.01) <= 0.018


def test_so_is_their_mean_over_tasks():
    def make(random):
        return significance.mean_effect(
            [study(random, (3, 3), (sd, sd), True, example_sd=0.2) for sd in (0, 0.05, 0.2)]
        )

    assert 0.01 <= np.mean(p_values(make, 400) < 0.05) <= 0.072


def test_a_planted_gap_is_found_and_its_interval_covers_it():
    random = np.random.RandomState(0)
    effects = [study(random, (5, 5), (0.03, 0.03), True, gap=0.2) for _ in range(300)]
    tests, truth = [significance.test(effect) for effect in effects], np.mean([effect.delta for effect in effects])
    assert np.mean([test.p < 0.05 for test in tests]) > 0.85
    assert [test.p < 0.05 for test in tests] == [test.low > 0 for test in tests]
    assert 0.94 <= np.mean([test.low <= truth <= test.high for test in tests]) <= 0.995


@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize(
    ("size", "wins", "losses"),
    [(1, 1, 0), (6, 6, 0), (6, 3, 0), (10, 7, 1), (12, 12, 0), (40, 5, 0), (40, 9, 2), (900, 4, 0), (900, 30, 12)],
)
def test_where_the_seeds_agree_it_is_the_exact_sign_test_or_a_little_stricter(size, wins, losses, scale):
    weights = np.array(list(resamples([TextExample(row, str(row)) for row in range(size)], 1000))).T
    right = np.repeat([[1, 0, 1], [0, 1, 1]], [wins, losses, size - wins - losses], axis=1) * scale
    arms = [Arm(np.full(3, own.mean()), np.tile(own @ weights / size, (3, 1))) for own in right]
    exact = binomtest(wins, wins + losses).pvalue
    found = significance.test(significance.effect(*arms, True, Evidence(size, wins + losses)))
    assert 0.85 * exact <= found.p <= max(1.5 * exact, 0.002)
    assert (found.low > 0) == (exact < 0.05)
    assert significance.test(significance.effect(*arms, True)).p >= 0.85 * exact


def test_one_seed_proves_nothing_of_other_seeds():
    effect = study(np.random.RandomState(0), (1, 4), (0, 0), False, gap=1)
    assert significance.test(effect).p == 1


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
        (TaggedExample if kind == "mentions" else TextExample)(row, f"我{row}", label=answer(row)) for row in range(30)
    ]
    answers, weights = list(map(answer, range(30))), np.array(list(resamples(examples, 3)), np.float32)
    for metric in (ANSWER_TYPES[kind].metrics | ANSWER_TYPES[kind].optional_metrics).values():
        drawn = [np.repeat(range(30), row.astype(int)) for row in weights]
        expected = [metric([answers[row] for row in rows], [examples[row] for row in rows]) for rows in drawn]
        assert metric.resampled(answers, examples, weights) == pytest.approx(expected)


def test_the_samples_that_run_folders_rely_on_never_change_and_keep_groups_together():
    blanks = [BlankExample(row, (str(row),), 0, (), group=row // 2) for row in range(8)]
    assert [row.tolist() for row in resamples(blanks, 2)] == [[2, 2, 1, 1, 0, 0, 1, 1], [0, 0, 0, 0, 0, 0, 4, 4]]


@pytest.mark.parametrize("seed", range(3))
def test_copies_are_drawn_together_and_no_more_often_than_others(seed):
    random = np.random.RandomState(seed)
    texts = random.zipf(1.5, 60) % 20
    examples = [TextExample(row, random.choice(["a", "Ａ", " A"]) + str(text)) for row, text in enumerate(texts)]
    weights = np.array(list(resamples(examples, 2000)))
    _, firsts, members = np.unique(texts, return_index=True, return_inverse=True)
    assert (weights == weights[:, firsts[members]]).all()
    assert (weights[:, firsts].sum(axis=1) == len(firsts)).all()
    assert weights.mean(axis=0) == pytest.approx(1, abs=0.1)
    assert weights.var(axis=0) == pytest.approx(1 - 1 / len(firsts), abs=0.15)


def test_a_copy_of_a_group_of_blanks_is_one_unit_with_it():
    blanks = [BlankExample(row, (text,), row % 2, (), group=row // 2) for row, text in enumerate("aabbaaab")]
    assert independent_units(blanks).tolist() == [0, 0, 1, 1, 0, 0, 3, 3]


def test_a_few_copies_leave_the_samples_paired_with_those_that_ignored_them():
    weights = np.array(list(resamples([TextExample(row, str(row % 396)) for row in range(EXAMPLES)], 200)))
    assert np.corrcoef(weights.ravel(), WEIGHTS.T.ravel())[0, 1] > 0.98
