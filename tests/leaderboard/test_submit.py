import json
import shutil

import pytest
import yaml

from clue_ft.config import catalog
from clue_ft.utils.files import digest, write_json
from tests.corpus import NLI, lines, write
from tests.helpers import json_lines, members, read


@pytest.fixture
def official(tmp_path, monkeypatch, data_dir):
    """Makes the small C3 test files the official ones."""
    conf = shutil.copytree(catalog.CONF, tmp_path / "conf")
    text = (conf / "task/c3.yaml").read_text(encoding="utf-8")
    for test in yaml.safe_load(text)["task"]["tests"]:
        split = read("c3", data_dir / "c3_public" / test["file"], labelled=False)
        text = text.replace(test["fingerprint"], split.fingerprint).replace(
            f"rows: {test['rows']}", f"rows: {split.total}"
        )
        text = text.replace(test["ids"], digest([example.id for example in split.examples]))
    write(conf / "task/c3.yaml", text)
    monkeypatch.setattr(catalog, "CONF", conf)


def set_score(run, score):
    write_json(run.result_file, run.result() | {"score": score})
    return run


def test_the_clue11_experiment_ends_in_a_flat_zip_with_the_right_names(cli, tiny):
    finished = cli("experiment=clue11", *tiny, "submit.unofficial=true")
    assert finished.status == 0
    names = ["afqmc", "tnews11", "iflytek", "ocnli_50k", "cluewsc11", "csl", "cmrc2018", "chid11", "c311"]
    assert list(members("outputs/submit.zip")) == [f"{name}_predict.json" for name in names]
    assert "Missing" not in finished.out


def test_submit_takes_the_best_run_and_names_missing_tasks(train, cli):
    runs = [set_score(train("tnews", f"seed={seed}"), score) for seed, score in enumerate([50, 70, 60])]
    set_score(train("tnews", "data.limit_dev=2"), 100)
    set_score(train("wsc"), 81)
    out = cli("submit", "outputs", "--unofficial").out
    assert runs[1].path.name in out
    assert members()["tnews11_predict.json"] == (runs[1].path / "tnews11_predict.json").read_bytes()
    assert "75.50" in out
    assert "Missing: afqmc, iflytek, ocnli, csl, cmrc, chid, c3" in out


def test_only_the_official_test_file_is_accepted(official, train, cli, refusal, tmp_path):
    limited = set_score(train("c3", "data.limit_test=3"), 99)
    assert "limited to 3 of 5 examples. Add --unofficial" in refusal("submit", "outputs")
    assert not (tmp_path / "submit.zip").exists()
    whole = train("c3")
    assert whole.path.name in cli("submit", "outputs").out
    assert cli("predict", limited.path).status == 0
    assert limited.path.name in cli("submit", "outputs").out
    write(whole.path / "c311_predict.json", lines([{"label": 0}] * 5))
    assert "has been changed" in refusal("submit", whole.path)
    train("afqmc")
    assert "not the official 1.1 test set" in refusal("submit", "outputs")


def test_predictions_for_1_0_are_never_packed_as_1_1(official, train, cli, refusal):
    run = train("c3", "data.test_version=1.0")
    assert "--test-version 1.1" in refusal("submit", "outputs", "--unofficial")
    assert cli("submit", "outputs", "--board", "clue1.0").status == 0
    assert list(members()) == ["c310_predict.json"]
    cli("predict", run.path, "--test-version", "1.1")
    assert cli("submit", "outputs").status == 0
    assert list(members()) == ["c311_predict.json"]


@pytest.mark.parametrize(
    ("task", "file"),
    [("wsc", "cluewsc2020_public/test.json"), ("drcd", "drcd_public/test.json"), ("chid", "chid_public/test1.1.json")],
)
def test_predict_repeats_the_runs_own_predictions(train, cli, data_dir, tmp_path, task, file):
    run = shutil.move(train(task, "model.num_layers=1").path, tmp_path / "moved")
    expected = next(run.glob("*_predict.json")).read_text(encoding="utf-8")
    assert cli("predict", run, "--input", data_dir / file).out == expected
    cli("predict", run, "--output", "结果.json")
    assert (tmp_path / "结果.json").read_text(encoding="utf-8") == expected


def test_predict_never_overwrites_its_input(train, refusal, tmp_path):
    file = write(tmp_path / "rows.json", lines([{"sentence": "我"}]))
    assert "overwrite" in refusal("predict", train("tnews").path, "--input", file, "--output", "rows.json")


def test_diagnostics_come_from_an_nli_run(train, cli, refusal):
    assert "needs a run of ocnli or cmnli" in refusal("predict", train("afqmc").path, "--diagnostics")
    run = train("ocnli")
    cli("predict", run.path, "--diagnostics")
    rows = json_lines(run.path / "diagnostics_predict.json")
    assert [row["id"] for row in rows] == list(range(5))
    assert {row["label"] for row in rows} <= set(NLI)
    cli("submit", run.path, "--unofficial")
    assert list(members()) == ["ocnli_50k_predict.json", "diagnostics_predict.json"]


def test_a_newer_format_is_refused(train, refusal):
    run = train("tnews")
    run.result_file.write_text(json.dumps(run.result() | {"format": 2}))
    assert "Upgrade clue_ft" in refusal("submit", "outputs")
    assert "Upgrade clue_ft" in refusal("predict", run.path)


def test_opening_a_run_executes_nothing_from_it(train, refusal, tmp_path):
    run, witness = train("tnews", "model.trust_remote_code=true"), tmp_path / "ran"
    write(run.model / "own.py", f"open({str(witness)!r}, 'w').close()\n")
    write(run.model / "config.json", json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    assert "add --trust-code" in refusal("predict", run.path)
    write(run.config_file, f"!!python/object/apply:builtins.open [{witness}, w]")
    assert "Cannot read" in refusal("predict", run.path)
    assert not witness.exists()
