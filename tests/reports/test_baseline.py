import csv
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import clue_ft
from clue_ft.answers.scores import Scores
from clue_ft.results.resampled import Resampler
from tests.corpus import write
from tests.helpers import variant
from tests.reports.test_report import HOSTILE, Page, rows

SIZE = 300
GOLD = np.arange(SIZE) % 2


@pytest.fixture(scope="module")
def template(tmp_path_factory, checkpoint):
    folder = tmp_path_factory.mktemp("template")
    data = write(folder / "data.csv", "text,label\n" + "".join(f"我{row},{'ab'[row % 2]}\n" for row in range(SIZE)))
    files = {"train_file": data, "dev_file": data}
    run = clue_ft.finetune("custom", checkpoint("bert"), data=files, train__epochs=0, output_dir=folder / "runs")
    return run._run.folder


@pytest.fixture
def plant(template):
    """Makes runs that get about this share of dev right."""
    random, scores = np.random.RandomState(0), Scores.load(template.scores_file("dev"), SIZE)

    def call(name, share, tasks=("one", "two"), seeds=(1, 2, 3), lr=None, **result):
        for task in tasks:
            for seed in seeds:
                right, place = random.rand(SIZE) < share, f"study/{random.randint(10**9)}"
                run = variant(
                    template, place, lr, task=task, seed=seed, variant=name, score=100 * right.mean(), **result
                )
                config = yaml.safe_load(run.config_file.read_text(encoding="utf-8")) | {"variant": name}
                run.config_file.write_text(yaml.safe_dump(config), encoding="utf-8")
                replace(scores, logits=np.eye(2)[np.where(right, GOLD, 1 - GOLD)]).save(run.scores_file("dev"))

    return call


def test_a_real_gain_is_significant_and_chance_is_not(cli, plant):
    for name, share in {"base": 0.6, "same": 0.6, "better": 0.95}.items():
        plant(name, share, seeds=range(5))
    out = cli("report", "study", "--baseline", "base", "--output", "table.csv").out
    assert "mean ± sd over 5 seeds" in out
    assert "Holm's method for 6 tests" in out
    assert [line.split()[0] for line in rows(out) if line.endswith(("better", "worse"))] == ["better"] * 3
    frame = clue_ft.report("study", baseline="base").set_index("variant")
    assert list(frame.index) == ["base", "better", "same"]
    better = frame.loc["better"]
    assert better.one_delta == pytest.approx(better.one - frame.one["base"])
    assert better.mean_delta == pytest.approx((better.one_delta + better.two_delta) / 2)
    assert better.one_low < 35 < better.one_high
    assert better.one_p_raw < better.one_p < 0.01 < frame.mean_p["same"]
    with Path("table.csv").open(encoding="utf-8-sig") as file:
        saved = {row["variant"]: row for row in csv.DictReader(file)}
    assert float(saved["better"]["two_p"]) == pytest.approx(better.two_p, rel=0.1)
    assert saved["base"]["two_delta"] == ""


def test_too_few_seeds_a_best_of_many_and_other_dev_sets_are_said(cli, plant, template):
    other = template.result()["data"]
    other["dev"]["fingerprint"] = "other"
    plant("base", 0.6, ["one"])
    plant("lucky", 0.9, ["one"], seeds=[1])
    plant("easy", 1, ["one"], data=other)
    for lr in (1e-5, 2e-5):
        plant("swept", 0.7, ["one"], seeds=[1, 2], lr=lr)
    frame = clue_ft.report("study", baseline="base").set_index("variant")
    assert frame.one_delta.notna().to_dict() == {"base": False, "easy": False, "lucky": True, "swept": True}
    assert frame.one_p.notna().to_dict() == {"base": False, "easy": False, "lucky": False, "swept": True}
    assert frame.one_configs["swept"] == 2
    out = cli("report", "study", "--baseline", "base").out
    for words in (
        "With one seed",
        "Two seeds",
        "(2, best of 2)",
        "easy has no baseline whose score",
        "not tested",
    ):
        assert words in out


def test_without_variants_rows_are_named_by_their_keys(refusal, plant):
    for lr in (1e-5, 3e-5):
        plant(None, 0.6, seeds=[1], lr=lr)
    assert list(clue_ft.report("study", baseline="train.lr=3e-5").variant) == ["train.lr=3e-05", "train.lr=1e-05"]
    assert "train.lr=1e-05" in refusal("report", "study", "--baseline", "base")


def test_shots_are_rows_of_one_model_and_can_be_the_baseline(refusal, plant):
    plant(None, 0.5, ["one"], [1], head_traits={"zero_shot": True})
    assert "All the runs are of the baseline" in refusal("report", "study", "--baseline", "zero-shot")
    plant(None, 1, ["one"], [1], lr=1e-4, head_traits={"zero_shot": True}, steps=9)
    table = clue_ft.report("study", baseline="zero-shot")
    assert list(table.variant) == ["zero-shot", "trained"]
    assert table.one_delta.dropna().tolist() == pytest.approx([50], abs=10)


def test_a_baseline_without_a_dev_score_is_refused_as_that(refusal, plant, template):
    plant("idea", 0.6, ["one"], [1])
    variant(template, "study/final", variant="final", score=None)
    assert "'final' have no dev score" in refusal("report", "study", "--baseline", "final")


def test_each_model_has_its_own_baseline(refusal, plant):
    for model, share in {"small": 0, "large": 1}.items():
        for name in ("base", "idea"):
            plant(name, share, ["one"], [1], model=model, model_fingerprint=model)
    assert clue_ft.report("study", baseline="base").one_delta.dropna().tolist() == [0, 0]
    plant("idea", 1, ["one"], [1], model="third", model_fingerprint="third")
    assert "has no run of third" in refusal("report", "study", "--baseline", "base")


def test_a_users_metric_is_tested_without_its_code(finetune):
    def accuracy(predictions, references):
        return 100 * np.mean(np.equal(predictions, references))

    own = {"metrics": {"own": accuracy}, "task__metric": "own", "train__epochs": 0}
    runs = [finetune("wsc", seed=seed, variant="ab"[seed % 2], **own) for seed in range(4)]
    saved, run = np.load(runs[0].path / "scores/dev_resampled.npy"), runs[0]._run
    run.result.metric = "accuracy"
    assert saved == pytest.approx(Resampler(None)(run)[: len(saved)])
    assert clue_ft.report(baseline="a").wsc_p.notna().tolist() == [False, True]
    (runs[0].path / "scores/dev_resampled.npy").unlink()
    assert "saved no bootstrap samples of its own metric" in " ".join(clue_ft.report(baseline="a").attrs["notes"])


@pytest.fixture
def written(cli, plant):
    plant("base", 0.5, seeds=range(4))
    plant(HOSTILE.removesuffix("模型"), 1, seeds=range(4))

    def call(ending):
        assert cli("report", "study", "--baseline", "base", "--output", f"table.{ending}").status == 0
        return Path(f"table.{ending}").read_text(encoding="utf-8")

    return call


def test_every_format_has_the_differences_and_keeps_text_as_text(written):
    latex = written("tex")
    assert latex.count(r"\mathbf{100.00} \pm 0.00^{\ddagger}") == latex.count(r"\mathbf") == 3
    assert r"\caption{Dev scores, as mean $\pm$ sd over 4 seeds" in latex
    assert r"\input" not in latex
    assert "Holm p" in written("md")
    assert "<script" not in written("html") + written("md")
    assert "95% interval raw p Holm p" in Page("table.html").text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(written):
    written("tex")
    document = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{table}\end{document}"
    subprocess.run(["pdflatex", "-halt-on-error", write(Path("paper.tex"), document)], check=True, input=b"")
    assert Path("paper.pdf").stat().st_size > 1000
