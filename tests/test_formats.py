"""Run folders as released versions wrote them. Never regenerate one: add a folder for each new format."""

import shutil
from pathlib import Path

import pytest

from clue_ft.config import DataConfig
from clue_ft.data.splits import load_split
from clue_ft.predict import Scorer
from clue_ft.run_folder import FORMAT, RunFolder
from clue_ft.scoring.metrics import measure
from clue_ft.scoring.scores import Scores


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_run_still_opens(cli, tmp_path, data_dir, number):
    run = shutil.copytree(Path(__file__).parent / "stored_runs" / f"format{number}", tmp_path / "run")
    expected = (run / "ocnli_50k_predict.json").read_text(encoding="utf-8")
    assert cli("predict", run, "--input", data_dir / "ocnli_public/test.json").out == expected
    assert "ocnli_50k_predict.json: 7 answers" in cli("submit", run, "--unofficial").out


@pytest.mark.parametrize("head", ["prompt", "regression", "tagging"])
def test_a_stored_run_of_each_other_head_still_opens(data_dir, head):
    run = RunFolder(Path(shutil.copytree(Path(__file__).parent / "stored_runs" / f"format1-{head}", "run")))
    scores = Scores.load(run.scores_file("dev"), run.result()["data"]["dev"]["examples"])
    task = run.config().task
    examples = load_split(task, DataConfig(dir=str(data_dir)), "dev").examples
    assert measure(scores.answers(), examples) == pytest.approx(run.result()["dev"])
    assert Scorer(run)(examples).logits == pytest.approx(scores.logits, abs=1e-4)
