"""The code against what commit 0a67884 recorded: runs with plug-ins, decoders, folds and several labels a text."""

import json
import re
import shutil
from pathlib import Path

import pytest

import clue_ft
from clue_ft.pipeline.configure import configure
from clue_ft.pipeline.inputs import load_inputs
from clue_ft.pipeline.run_folder import choose_folder
from tests.helpers import RELEASED, assert_as_released, members, run_of

RECORD = json.loads((RELEASED / "0a67884/record.json").read_text(encoding="utf-8"))
PLACES = ["data.dir=data", "model.path=tiny"]
RECIPE = [*PLACES, "data.max_length=40", "train.epochs=2", "train.batch_size=8", "train.lr=3e-3", "train.log_every=1"]
RECIPE += ["model.dropout=0"]


@pytest.fixture(autouse=True)
def _as_recorded(data_dir, tmp_path, module):
    shutil.copytree(RELEASED / "0a67884", tmp_path, dirs_exist_ok=True)
    shutil.copytree(RELEASED / "tiny", tmp_path / "tiny")
    (tmp_path / "data").symlink_to(data_dir)


@pytest.mark.parametrize("command", RECORD["names"])
def test_run_names(command):
    config = configure(*PLACES, *command.split())
    assert choose_folder(config, load_inputs(config)).path.name == RECORD["names"][command]


# A last stage is named by the very bits of its first, which differ between processors. A final fit now stops by dev.
@pytest.mark.parametrize("command", [each for each in RECORD["curves"] if not re.search("transfer|on_dev", each)])
def test_loss_curves(cli, command):
    assert_as_released(run_of(cli(*RECIPE, *command.split())), RECORD["curves"][command])


@pytest.mark.parametrize("command", RECORD["finished"])
def test_a_finished_run_is_skipped(cli, command):
    before = set(Path("finished").glob("*-seed*"))
    said = cli(*RECIPE, *command.split(), "output_dir=finished").err
    assert f"{RECORD['finished'][command]} is finished already" in said
    assert set(Path("finished").glob("*-seed*")) == before


@pytest.mark.parametrize("command", RECORD["unfinished"])
def test_an_unfinished_run_resumes(cli, command):
    finished = cli(*RECIPE, *command.split(), "output_dir=unfinished")
    assert "Resuming after update 4 of 6" in finished.err
    assert_as_released(run_of(finished), RECORD["curves"][command])


@pytest.mark.usefixtures("released_reference_scores")
def test_reports_and_zips(cli):
    assert cli("report", "finished").out == RECORD["report"]
    assert cli("report", "finished", "--configs").out == RECORD["configs"]
    account = cli("submit", "finished", "--unofficial", "--data-dir", "data").out
    added = "ocnli: the best of 2 configs by this same dev score, which flatters it\n"
    assert added in account
    assert account.replace(added, "") == RECORD["account"]
    assert {name: content.decode() for name, content in members().items()} == RECORD["zip"]


def test_the_table_of_runs():
    rows = json.loads(clue_ft.runs("finished").to_json(orient="records"))
    for found, expected in zip(rows, RECORD["runs"], strict=True):
        assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize("name", RECORD["predict"])
def test_a_stored_run_predicts_as_it_did(name):
    recorded = RECORD["predict"][name]
    answers = clue_ft.load(Path("finished", name), trust_code=True).predict(Path(recorded["input"]))
    assert answers == [pytest.approx(answer) for answer in recorded["answers"]]
