import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from hydra import compose, initialize

import clue_ft
from clue_ft.results.folder import RunFolder
from tests.helpers import RELEASED, json_lines, members
from tests.training.test_recovery import terminate_at


def test_finetune_makes_the_command_lines_run_and_works_again(finetune, train):
    first, second = finetune("tnews"), finetune("wsc", train__precision="bf16", seed=0)
    assert first.path.resolve() == train("tnews").path
    assert (first.result["precision"], second.result["precision"], second.result["seed"]) == ("fp32", "bf16", 0)
    assert finetune("afqmc", model=first).result["model"] == first.path.name


@pytest.mark.parametrize("name", ["a,b", "null", "${oc.env:HOME}", "it's (1)\\", "结果=1"])
def test_text_stays_text(finetune, name):
    assert finetune("tnews", output_dir=name, train__epochs=0).path.parent == Path(name)


def test_mistakes_are_user_errors(finetune):
    for arguments, message in [
        ({"lr": 1}, "Did you mean train.lr"),
        ({"model": {"dropout": 2}}, "model.dropout=2.0 is out of range"),
        ({"seed": [1, 2]}, "takes one value"),
        ({"model": "bert_base"}, "Did you mean bert-base"),
    ]:
        with pytest.raises(clue_ft.UserError, match=message):
            finetune("tnews", **arguments)


def test_a_callers_own_hydra_survives(finetune):
    with initialize(config_path=None, version_base="1.3"):
        assert finetune("tnews", head="classification").score is not None
        assert compose(overrides=["+own=1"]) == {"own": 1}


def test_a_stop_is_saved_and_raised_as_pythons_own(finetune, monkeypatch):
    terminate_at(monkeypatch, 2)
    with pytest.raises(SystemExit):
        finetune("tnews")
    assert list(Path().glob("outputs/*/checkpoints/step*"))


def test_predict_takes_pairs_records_frames_and_files(finetune, data_dir):
    file = data_dir / "ocnli_public/test.json"
    run, records = clue_ft.load(finetune("ocnli", train__epochs=8, train__lr=1e-2)), json_lines(file)
    expected = [row["label"] for row in json_lines(run.path / "ocnli_50k_predict.json")]
    assert len(set(expected)) > 1
    frame = pd.DataFrame(records).assign(seen=pd.Timestamp(0))
    for inputs in (
        file,
        records,
        frame,
        frame[["sentence1", "sentence2"]].values,
        ((r["sentence1"], r["sentence2"]) for r in records),
    ):
        assert run.predict(inputs) == expected
    assert run.predict([]) == []
    assert run.predict([("我", "他"), ("我", None)]) == run.predict([("我", "他"), ("我", "")])
    for inputs, message in [
        (["我"], "line 1: ocnli takes a pair of texts"),
        ([("我", b"bytes")], "a bytes is neither"),
        (str(file), "could be a file or a text"),
    ]:
        with pytest.raises(clue_ft.UserError, match=message):
            run.predict(inputs)


def test_predict_for_texts_spans_and_options(finetune, data_dir):
    titles = finetune("tnews")
    assert titles.predict("我在这里" * 99) == titles.predict(["我在这里" * 99])
    articles = json.loads((data_dir / "cmrc2018_public/test.json").read_text(encoding="utf-8"))["data"]
    asked = [{"question": p["qas"][0]["question"], "context": p["context"]} for a in articles for p in a["paragraphs"]]
    spans = finetune("cmrc")
    expected = json.loads((spans.path / "cmrc2018_predict.json").read_text(encoding="utf-8"))
    assert spans.predict(asked) == list(expected.values())
    question = {"passage": "时要就出", "question": "这个", "options": ["会可", "也你", "书学习"]}
    assert finetune("c3", train__epochs=12).predict(question) == [2]


def test_runs_and_dev_as_frames_and_a_zip(finetune):
    made = [finetune("wsc", seed=seed) for seed in (1, 2)]
    frame = clue_ft.runs()
    assert frame[["seed", "score", "train.lr"]].values.tolist() == [[n + 1, made[n].score, 3e-3] for n in range(2)]
    dev = clue_ft.load(frame.path[0]).dev()
    assert 100 * (dev.gold == dev.predicted).mean() == 100 * dev.mark.mean() == pytest.approx(made[0].score)
    assert dev.confidence.between(0.5, 1).all()
    with pytest.raises(clue_ft.UserError, match="Add unofficial=True"):
        clue_ft.submit()
    assert list(members(clue_ft.submit(*made, select="ensemble", unofficial=True))) == ["cluewsc11_predict.json"]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_predict_works_where_gradients_are_off(finetune, mode):
    run = finetune("tnews")
    with mode():
        found = clue_ft.load(run).predict(["我"])
    assert found == run.predict(["我"])


def test_a_loaded_run_outlives_its_folder(finetune):
    run = finetune("tnews")
    before = run.predict(["我"])
    shutil.rmtree(RunFolder(run.path).model)
    assert run.predict(["我"]) == before


def test_reading_runs_imports_no_torch():
    program = f"import sys, clue_ft; print(len(clue_ft.runs({str(RELEASED / 'finished')!r})), 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["4", "False"]
