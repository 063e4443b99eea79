"""The code against what commit 2f7c066 recorded in tests/released: names, losses, run folders and answers."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import clue_ft
from clue_ft.answers.base import compute_metrics
from clue_ft.answers.registry import answer_type_of
from clue_ft.answers.scores import Scores
from clue_ft.config.schema import DataConfig
from clue_ft.data.splits import load_split
from clue_ft.inference.predict import RunPredictor
from clue_ft.pipeline.configure import configure
from clue_ft.pipeline.inputs import load_inputs
from clue_ft.results.folder import FORMAT, RunFolder
from clue_ft.results.naming import run_name
from clue_ft.results.trust import Trust
from tests.helpers import RELEASED, assert_as_released, members

NAMES, CURVES, ANSWERS = (
    json.loads((RELEASED / f"{name}.json").read_text(encoding="utf-8")) for name in ("names", "curves", "answers")
)
PLACES = ["data.dir=data", "model.path=tiny"]
RECIPE = [*PLACES, "data.max_length=40", "train.epochs=2", "train.batch_size=8", "train.lr=3e-3", "train.log_every=1"]


@pytest.fixture(autouse=True)
def _as_recorded(data_dir, tmp_path):
    for name in ("tiny", "finished", "unfinished"):
        shutil.copytree(RELEASED / name, tmp_path / name)
    (tmp_path / "data").symlink_to(data_dir)


@pytest.mark.parametrize("command", NAMES)
def test_run_names(command):
    config = configure(*command.split(), *PLACES)
    assert run_name(config, load_inputs(config).fingerprints) == NAMES[command]


@pytest.mark.parametrize("command", CURVES)
def test_loss_curves(cli, command):
    torch.manual_seed(0)
    mask = torch.nn.functional.dropout(torch.ones(64)).bool().int().tolist()
    if "model.dropout=0" not in command and mask != ANSWERS["dropout"]:
        pytest.skip("this build of torch draws other dropout masks")
    assert cli(*RECIPE, *command.split()).status == 0
    assert_as_released(RunFolder.open(Path("outputs")), CURVES[command])


@pytest.mark.parametrize("setting", ANSWERS["stages"])
def test_first_stages_keep_their_names(cli, setting):
    assert cli(*RECIPE, "task=ocnli", setting).status == 0
    assert Path("outputs", ANSWERS["stages"][setting], "result.json").is_file()


@pytest.mark.parametrize("command", ANSWERS["finished"])
def test_a_finished_run_is_skipped(cli, command):
    assert "is finished already" in cli(*RECIPE, *command.split(), "output_dir=finished").err


@pytest.mark.parametrize("command", ANSWERS["unfinished"])
def test_an_unfinished_run_resumes(cli, monkeypatch, command):
    monkeypatch.setattr("clue_ft.training.precision.has_precision", lambda name: True)  # where `auto` is now bf16
    said = cli(*RECIPE, *command.split(), "output_dir=unfinished").err
    assert "Resuming after update 4 of 6" in said
    assert "Asking the teacher" not in said
    assert_as_released(RunFolder.open(Path("unfinished")), CURVES[command])


@pytest.mark.usefixtures("released_reference_scores")
def test_reports_and_zips(cli):
    assert cli("report", "finished").out == ANSWERS["report"]
    assert cli("report", "finished", "--configs").out == ANSWERS["configs"]
    for select in ("best", "ensemble"):
        account = cli("submit", "finished", "--unofficial", "--select", select, "--data-dir", "data").out
        assert account == ANSWERS[f"{select} account"]
        assert {name: content.decode() for name, content in members().items()} == ANSWERS[select]


def test_the_python_interface():
    def records(frame):
        return json.loads(frame.to_json(orient="records"))

    def load(pattern):
        return clue_ft.load(next(Path("finished").glob(pattern)))

    for found, expected in zip(records(clue_ft.runs("finished")), ANSWERS["runs"], strict=True):
        assert {key: found[key] for key in expected} == expected
    assert load("ocnli-*seed1*").predict(Path("data/ocnli_public/dev.json")) == ANSWERS["predict"]
    for task, expected in ANSWERS["dev"].items():
        dev = load(f"{task}*").dev("data")
        released = dev.loc[:, ~dev.columns.str.startswith("p(")]
        assert records(released)[:4] == [pytest.approx(row) for row in expected]


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_run_still_opens(cli, tmp_path, data_dir, number):
    run = shutil.copytree(RELEASED / f"format{number}", tmp_path / "run")
    expected = (run / "ocnli_50k_predict.json").read_text(encoding="utf-8")
    assert cli("predict", run, "--input", data_dir / "ocnli_public/test.json").out == expected
    assert "ocnli_50k_predict.json: 7 answers" in cli("submit", run, "--unofficial").out


@pytest.mark.parametrize("head", ["prompt", "regression", "tagging"])
def test_a_stored_run_of_each_other_head_still_opens(data_dir, head):
    run = RunFolder(Path(shutil.copytree(RELEASED / f"format1-{head}", "run")))
    scores = Scores.load(run.scores_file("dev"), run.result()["data"]["dev"]["examples"])
    kind = answer_type_of(task := run.config().task)
    examples = load_split(task, DataConfig(dir=str(data_dir)), "dev").examples
    assert compute_metrics(kind.metrics, kind.decode(scores), examples) == pytest.approx(run.result()["dev"])
    assert RunPredictor(run, Trust(False, ""))(examples).logits == pytest.approx(scores.logits, abs=1e-4)
