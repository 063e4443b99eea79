"""A score says how far it can be trusted, wherever it is shown."""

import json
import random
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import clue_ft
from clue_ft.answers.scores import Scores
from clue_ft.reports.summary import compare, summarize
from clue_ft.results.dev import dev_examples
from clue_ft.results.finished import group_seeds, read_runs
from clue_ft.results.folder import RunFolder
from clue_ft.results.ranking import ranked
from clue_ft.results.resampled import save_resampled
from clue_ft.results.tuned import mark_as_trial
from tests.corpus import lines, write
from tests.helpers import variant
from tests.reports.test_report import STORED, Page, official, rows

SIZES = {"dev": 6, "test_public": 200}
LEAK = {"examples": 3, "allowed": 0, "share": 0.5, "leaked": True}


@pytest.fixture(scope="module")
def template(tmp_path_factory, checkpoint):
    folder = tmp_path_factory.mktemp("template")
    files = {
        f"{name}_file": write(
            folder / f"{name}.csv",
            "text,label\n" + "".join(f"我{size}们{row},{'ab'[row % 2]}\n" for row in range(size)),
        )
        for name, size in (SIZES | {"train": 20}).items()
    }
    run = clue_ft.finetune("custom", checkpoint("bert"), data=files, train__epochs=0, output_dir=folder / "runs")
    return RunFolder(run.path)


@pytest.fixture
def plant(template):
    """Makes a config's runs, which get the first so many examples of dev and of the test set right."""

    def call(name, lr, dev, test, seeds=(1, 2, 3), **result):
        scores = {"score": 100 * dev / 6, "test_public": {"accuracy": test / 2}}
        for seed in seeds:
            run = variant(template, f"study/{name}-{lr}-{seed}", lr, seed=seed, variant=name, **scores | result)
            for (split, size), right in zip(SIZES.items(), (dev, test), strict=True):
                answers = (np.arange(size) + (np.arange(size) >= right)) % 2
                saved = Scores.load(template.scores_file(split), size)
                replace(saved, logits=np.eye(2)[answers]).save(run.scores_file(split))

    return call


def report():
    return clue_ft.report("study", baseline="base").set_index("variant")


@pytest.mark.parametrize(("disputed", "exact"), [(3, 0.25), (6, 0.03125)])
def test_six_examples_prove_no_more_than_a_sign_test_allows(cli, plant, disputed, exact):
    plant("base", 1e-5, 6 - disputed, 100)
    plant("idea", 2e-5, 6, 100)
    assert exact <= report().custom_p_raw["idea"] < 1.5 * exact
    out = cli("report", "study", "--compare", "study/idea-2e-05-1", "study/base-1e-05-1").out
    assert f"which {'includes' if exact > 0.05 else 'excludes'} zero. It covers the choice of seeds" in out


def test_the_labelled_test_set_is_shown_and_tested_beside_dev(cli, plant):
    plant("base", 1e-5, 3, 150)
    plant("idea", 2e-5, 5, 110)
    idea = report().loc["idea"]
    assert (idea.custom_delta, idea.custom_test_public, idea.custom_test_public_delta) == pytest.approx(
        (100 / 3, 55, -20)
    )
    assert idea.custom_test_public_p < 0.001
    out = cli("report", "study", "--baseline", "base").out
    assert any(row.startswith("idea bert custom_test_public -20.00") and row.endswith("worse") for row in rows(out))
    assert "The test set reverses dev's verdict for idea on custom." in out


def test_the_best_of_several_configs_needs_more_proof_on_dev_alone(plant):
    plant("base", 1e-5, 0, 100)
    plant("idea", 2e-5, 6, 108)
    before = report().loc["idea"]
    for lr in (3e-5, 4e-5):
        plant("idea", lr, 1, 200)
    after = report().loc["idea"]
    assert after.custom_p == pytest.approx(3 * before.custom_p)
    assert (after.custom_test_public, after.custom_test_public_p) == (54, before.custom_test_public_p)


@pytest.mark.parametrize(
    ("field", "column"),
    [
        ("dev_in_train", "custom"),
        ("test_public_in_train", "custom_test_public"),
        ("test_public_in_dev", "custom_test_public"),
    ],
)
def test_a_leaked_score_is_marked_in_every_format_and_beats_nothing(cli, plant, field, column):
    plant("base", 1e-5, 3, 100)
    plant("cheat", 2e-5, 6, 200, **{field: LEAK})
    cheat = report().loc["cheat"]
    assert (cheat[f"{column}_data"], report()[f"{column}_delta"].notna().any()) == ("leaked", False)
    for table in ([], ["--configs"], ["--baseline", "base"]):
        for ending, mark in {"txt": "(3, leaked)", "md": "(3, leaked)", "tex": "leaked)", "csv": ",leaked"}.items():
            assert cli("report", "study", *table, "--output", f"table.{ending}").status == 0
            assert Path(f"table.{ending}").read_text(encoding="utf-8").count(mark) == 1
    assert Path("table.tex").read_text(encoding="utf-8").count(r"\mathbf{50.00}") == 1


def test_a_test_set_that_overlaps_dev_is_never_said_to_have_chosen_nothing(cli, plant):
    plant("base", 1e-5, 0, 100, test_public_in_dev=LEAK)
    plant("idea", 2e-5, 6, 108, test_public_in_dev=LEAK)
    before = report().loc["idea"]
    plant("idea", 3e-5, 1, 200, test_public_in_dev=LEAK)
    assert report().custom_test_public_p["idea"] == pytest.approx(2 * before.custom_test_public_p)
    for table in ([], ["--baseline", "base"]):
        out = cli("report", "study", *table).out
        assert "54.00 ± 0.00 (3, best of 2, leaked)" in out
        assert "holds 50% of custom test_public" in out
        assert "chose nothing" not in out
    folder = RunFolder(Path("study/base-1e-05-1"))
    assert "overlaps dev" in summarize(folder)
    assert "test_public leaked" in compare([folder])


def test_a_run_that_did_not_count_the_overlap_is_leaked_if_its_test_set_is_dev(checkpoint):
    data = write(Path("data.csv"), "text,label\n" + "".join(f"我{row},{'ab'[row % 2]}\n" for row in range(8)))
    files = dict.fromkeys(["train_file", "dev_file", "test_public_file"], data)
    run = clue_ft.finetune("custom", checkpoint("bert"), data=files, train__epochs=0)
    variant(RunFolder(run.path), "study/old", test_public_in_dev=None, test_public_in_train=None)
    assert clue_ft.report("study").set_index("split").custom_data["test_public"] == "leaked"


def test_compare_gives_the_tables_interval_and_none_for_one_seed(cli, plant):
    plant("base", 1e-5, 1, 100)
    plant("idea", 2e-5, 5, 100)
    plant("lone", 3e-5, 6, 100, seeds=[1])
    idea = report().loc["idea"]
    out = cli("report", "study", "--compare", "study/idea-2e-05-1", "study/base-1e-05-1").out
    assert f"is +66.67, with a 95% interval of {idea.custom_low:+.2f} to {idea.custom_high:+.2f}" in out
    out = cli("report", "study", "--compare", "study/lone-3e-05-1", "study/base-1e-05-1").out
    assert "is +83.33. With one seed" in out


@pytest.mark.parametrize("own_metric", [False, True])
def test_repeating_dev_proves_no_more(checkpoint, own_metric):
    def accuracy(predictions, references):
        return 100 * np.mean(np.equal(predictions, references))

    def idea(copies):
        size = 6 * copies
        lines = "".join(f"我{row % 6},{'ab'[row % 2]}\n" for row in range(size))
        data = write(Path(f"dev{copies}.csv"), f"text,label\n{lines}")
        own = {"metrics": {"own": accuracy}, "task__metric": "own"} if own_metric else {}
        run = clue_ft.finetune(
            "custom", checkpoint("bert"), data={"train_file": data, "dev_file": data}, train__epochs=0, **own
        )
        examples = dev_examples(run._run)
        for (name, lr, right), seed in product([("base", 1e-5, 3), ("idea", 2e-5, 6)], (1, 2, 3)):
            copy = variant(
                run._run.folder, f"study{copies}/{name}{seed}", lr, seed=seed, variant=name, score=100 * right / 6
            )
            answers = (np.arange(size) + (np.arange(size) % 6 >= right)) % 2
            replace(Scores.load(copy.scores_file("dev"), size), logits=np.eye(2)[answers]).save(copy.scores_file("dev"))
            save_resampled(copy, run._run.stored_metric[1], ["ab"[answer] for answer in answers], examples)
        return clue_ft.report(f"study{copies}", baseline="base").set_index("variant").loc["idea"]

    once, tenfold = idea(1), idea(10)
    assert 0.25 <= tenfold.custom_p < 0.4  # the sign test's, for three examples
    assert tenfold.custom_low == pytest.approx(once.custom_low, abs=5)
    if own_metric:
        for folder in Path("study10").iterdir():
            write(folder / "result.json", json.dumps(RunFolder(folder).result() | {"sources": {}}))
        assert "Train it again" in " ".join(clue_ft.report("study10", baseline="base").attrs["notes"])


def test_only_one_test_set_goes_into_a_mean(plant, template):
    other = template.result()["data"]
    other["test_public"] |= {"fingerprint": "other", "examples": 20}
    plant("base", 1e-5, 3, 100, seeds=[1, 2])
    plant("base", 1e-5, 3, 200, seeds=[3], data=other)
    table = clue_ft.report("study").set_index("split")
    assert (table.custom["test_public"], table.custom_seeds["test_public"], table.custom_seeds["dev"]) == (50, 2, 3)


@pytest.mark.parametrize("case", range(4))
def test_a_searchs_runner_up_never_overtakes_the_winner_that_went_on_to_fresh_seeds(cli, case):
    draw = random.Random(case)
    scores = sorted(draw.choices(range(60, 64), k=3), reverse=True)
    for place, score in enumerate(scores, 1):
        mark_as_trial(variant(STORED, f"study/{draw.random()}", place * 1e-5, score=score, data=official()), 7)
    assert f"tiny dev {scores[0]}.00 (1, best of 7)" in rows(cli("report", "study").out)
    for seed, score in enumerate([50, 52, 54]):
        variant(STORED, f"study/fresh{seed}", 1e-5, seed=seed, score=score, data=official())
    assert "tiny dev 52.00 ± 2.00 (3, best of 7)" in rows(cli("report", "study").out)
    assert "fresh" not in (account := cli("submit", "study", "--unofficial").out)
    assert f"ocnli {scores[0]}.00 52.00 2.00 3" in " ".join(account.split())


def test_one_seed_still_wins_where_it_was_not_beaten():
    for seed, score in {1: 70, 2: 74}.items():
        variant(STORED, f"study/seeds{seed}", 1e-5, seed=seed, score=score)
    variant(STORED, "study/single", 2e-5, seed=1, score=78)
    assert [config.mean for config in ranked(group_seeds(read_runs([Path("study")])))] == [78, 72]


def test_runs_from_before_and_after_an_edit_are_pooled_unless_one_was_trained_again():
    def means():
        return sorted(config.mean for config in group_seeds(read_runs([Path("study")])))

    variant(STORED, "study/first", seed=1, score=10)
    variant(STORED, "study/second", seed=2, score=20, sources={"library": "edited", "files": None})
    assert means() == [15]
    variant(STORED, "study/again", seed=1, score=40, sources={"library": "edited", "files": None})
    assert means() == [10, 30]
    variant(STORED, "study/lexicon", seed=3, score=90, sources={"library": "edited", "files": "longer"})
    assert means() == [10, 30, 90]


def half(content):
    return content[: len(content) // 2]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("scores/dev.npz", lambda content: b""),
        ("scores/test_public.npz", half),
        ("config.yaml", lambda content: half(content).rpartition(b"\n")[0]),
        ("result.json", lambda content: json.dumps(json.loads(content) | {"warnings": None}).encode()),
        ("result.json", lambda content: content.replace(b'"unofficial"', b'"unofficia1"')),
        ("tuned.json", lambda content: b"[]"),
    ],
)
def test_a_damaged_file_costs_its_run_alone_and_is_named(cli, plant, name, damage):
    plant("base", 1e-5, 3, 100)
    plant("idea", 2e-5, 5, 100)
    file = Path("study/idea-2e-05-2", name)
    file.write_bytes(damage(file.read_bytes() if file.exists() else b""))
    finished = cli("report", "study", "--baseline", "base")
    assert str(file) in finished.err
    assert "Damaged runs are left out: idea-2e-05-2." in finished.out
    assert "83.33 ± 0.00 (2)" in finished.out


def test_the_page_and_a_zip_are_made_without_a_damaged_run(cli, data_dir):
    runs = [variant(STORED, f"study/run{seed}", seed=seed) for seed in range(3)]
    runs[0].scores_file("dev").write_bytes(b"")
    write(runs[1].metrics_file, "[1]\n")
    assert (
        "metrics.jsonl is not a run's log"
        in cli("report", "study", "--output", "page.html", "--data-dir", data_dir).err
    )
    assert all(text in Page("page.html").text for text in ("left out: run0", "Confusion matrix"))
    write(runs[2].result_file, "{")
    assert f"Left out {runs[2].path}, which is damaged." in cli("submit", "study", "--unofficial").out


def test_score_tells_of_a_leak_and_refuses_a_set_that_has_changed(cli, refusal, train):
    write(Path("dev.json"), lines({"sentence": f"我{row}", "label": f"10{row % 2}"} for row in range(12)))
    run = train("tnews", "data.train_file=dev.json", "data.dev_file=dev.json")
    assert "leaked: the run trained on 100% of dev" in cli("score", "tnews", run.dev_predictions).err
    write(Path("dev.json"), Path("dev.json").read_text(encoding="utf-8").replace("我", "你"))
    assert "it has changed since" in refusal("score", "tnews", run.dev_predictions)
