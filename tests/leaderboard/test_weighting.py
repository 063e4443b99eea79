import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from clue_ft.answers.scores import Scores
from clue_ft.data.examples import TextExample
from clue_ft.leaderboard.weighting import fit_weights
from clue_ft.results.dev import dev_examples, dev_scores
from clue_ft.results.finished import FinishedRun
from tests.helpers import answer_type, members


def fitted(signals, size, seed):
    random, kind = np.random.RandomState(seed), answer_type("label")
    gold = np.arange(size) % 2
    examples = [TextExample(row, str(row), label="ab"[label]) for row, label in enumerate(gold)]
    logits = [signal * np.eye(2)[gold] + 3 * random.randn(size, 2) for signal in signals]
    scores = [Scores(np.arange(size).astype(str), own, np.array(["a", "b"])) for own in logits]
    weighting = fit_weights(scores, examples, kind, kind.metrics["accuracy"])
    used = [(member, weight) for member, weight in zip(scores, weighting.weights, strict=True) if weight]
    return weighting, kind.metrics["accuracy"](kind.decode(kind.ensemble(*zip(*used, strict=True))), examples)


def test_good_members_get_the_weight_and_the_gain_holds_out():
    weighting, _ = fitted([6, 6, 0, 0, 0, 0], size=400, seed=0)
    assert sum(weighting.weights[:2]) > 0.7
    assert weighting.held_out > weighting.equal + 5


def test_weights_fitted_to_noise_show_no_gain():
    weightings, in_sample = zip(*(fitted([0] * 8, size=60, seed=seed) for seed in range(8)), strict=True)
    assert np.mean(in_sample) > 60
    assert np.mean([weighting.held_out for weighting in weightings]) == pytest.approx(50, abs=5)


@pytest.mark.parametrize("name", ["label", "option", "number", "text", "mentions"])
def test_a_weight_counts_as_repeats_of_a_member(name):
    random, kind = np.random.RandomState(0), answer_type(name)
    offsets = np.broadcast_to(np.arange(6).reshape(3, 2), (4, 3, 2))
    one, two = (Scores(np.arange(4), random.randn(4, 3), np.full((4, 3), "字"), offsets=offsets) for _ in range(2))
    np.testing.assert_allclose(kind.ensemble([one, two], [0.5, 0.25]).logits, kind.ensemble([one, one, two]).logits)


def test_submit_packs_the_member_that_is_right_on_dev(train, cli):
    good, bad = (FinishedRun(train("afqmc", f"train.lr={lr}", f"seed={seed}")) for lr, seed in ((1e-3, 1), (1e-2, 2)))
    right = np.eye(2)[[int(example.gold) for example in dev_examples(good)]]
    for run, logits in ((good, right / 100), (bad, 9 - 9 * right)):
        replace(dev_scores(run), logits=logits).save(run.folder.scores_file("dev"))
    out = cli("submit", "outputs", "--unofficial", "--select", "weighted").out
    assert next(line for line in out.splitlines() if line.startswith("afqmc")).split()[1:4] == [
        "100.00",
        "0.00",
        "100.00",
    ]
    (entry,) = json.loads(Path("submit.manifest.json").read_text(encoding="utf-8"))["files"].values()
    assert {run["seed"]: run["weight"] for run in entry["runs"]} == {1: 1, 2: 0}
    assert members()["afqmc_predict.json"] == (good.folder.path / "afqmc_predict.json").read_bytes()
