"""Opening a run imports nothing that it names, unless the user says so."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import clue_ft
from tests.corpus import write
from tests.helpers import members

MINE = """
import pathlib, torch, clue_ft
pathlib.Path("imported").touch()

class First(torch.nn.Linear):
    def forward(self, hidden, mask): return super().forward(hidden[:, 0])

class Quiet(clue_ft.Method):
    def after_step(self, state): pass

def one(predictions, references): return 1.0
"""
NOT_THE_MODEL = [
    "loss._target_=torch.nn.CrossEntropyLoss",
    "methods.quiet._target_=mine.Quiet",
    "metrics.one._target_=mine.one",
    "task.metric=one",
]


@pytest.fixture
def strangers(train, module):
    """Trains, and then forgets that the code was ever imported."""
    module("mine", MINE)

    def call(*words):
        run = train("wsc", *words)
        del sys.modules["mine"]
        Path("imported").unlink()
        return run

    return call


def test_reports_and_zips_need_no_code(cli, strangers):
    run, _ = (strangers("head.module._target_=mine.First", *NOT_THE_MODEL, f"seed={seed}") for seed in (1, 2))
    other = strangers("head.module._target_=mine.First", *NOT_THE_MODEL, "train.lr=1e-3")
    for words in (
        ["report", "outputs", "--output=page.html"],
        ["report", "outputs", "--compare", run.path, other.path],
        ["submit", "outputs", "--select=ensemble", "--unofficial"],
        ["score", "wsc", run.path / "dev_predictions.json"],
    ):
        finished = cli(*words)
        assert finished.status == 0, finished.err
    assert list(members()) == ["cluewsc11_predict.json"]
    assert (clue_ft.load(run.path).score, len(clue_ft.load(run.path).dev()), len(clue_ft.runs())) == (1, 11, 3)
    assert not Path("imported").exists()


def test_a_head_is_imported_only_with_the_switch(cli, refusal, tiny, strangers):
    run = strangers("head.module._target_=mine.First")
    assert "needs its own code: mine.First. If you trust it, add --trust-code" in refusal("predict", run.path)
    assert "add model.trust_remote_code=true" in refusal("task=wsc", *tiny, f"train.teacher={run.path}")
    with pytest.raises(clue_ft.UserError, match="add trust_code=True"):
        clue_ft.load(run.path).predict([])
    assert cli("task=tnews", *tiny, f"model.path={run.path}").status == 0  # it takes the encoder alone
    assert not Path("imported").exists()
    assert cli("predict", run.path, "--trust-code").status == 0
    assert cli("task=wsc", *tiny, f"train.teacher={run.path}", "model.trust_remote_code=true").status == 0


def test_predicting_needs_no_loss_metric_or_method(cli, strangers):
    assert cli("predict", strangers(*NOT_THE_MODEL).path).status == 0
    assert not Path("imported").exists()


def test_a_head_that_has_changed_is_noticed(cli, refusal, strangers, module):
    run = strangers("head.module._target_=mine.First")
    module("mine", MINE.replace("[:, 0]", "[:, 0, :]"))
    assert cli("predict", run.path, "--trust-code").status == 0
    module("mine", MINE.replace("[:, 0]", "[:, 1]"))
    assert "no longer gives the answers that were scored" in refusal("predict", run.path, "--trust-code")
    (run.model / "head.safetensors").unlink()
    assert "head.safetensors is missing" in refusal("predict", run.path, "--trust-code")


NEGATING = """
from transformers import BertForSequenceClassification

class M(BertForSequenceClassification):
    def forward(self, **inputs):
        output = super().forward(**inputs)
        output.logits = -output.logits
        return output
"""


def test_a_checkpoints_own_code_predicts_as_it_trained(train, refusal, tiny, checkpoint, data_dir):
    folder = Path(shutil.copytree(checkpoint("bert"), "remote"))
    write(folder / "m.py", NEGATING)
    config = json.loads((folder / "config.json").read_bytes())
    write(folder / "config.json", json.dumps(config | {"auto_map": {"AutoModelForSequenceClassification": "m.M"}}))
    assert "model.trust_remote_code=true" in refusal("task=afqmc", *tiny, "model.path=remote")
    stock = train("afqmc", "model.path=remote", "model.as_is=true")
    run = train("afqmc", "model.path=remote", "model.trust_remote_code=true")
    assert run.path != stock.path
    assert "add --trust-code" in refusal("predict", run.path)
    assert "add model.trust_remote_code=true" in refusal("task=afqmc", *tiny, f"model.path={run.path}")
    for each, trusted in (run, True), (stock, False):
        opened = clue_ft.load(each.path, trust_code=trusted)
        assert opened.predict(data_dir / "afqmc_public/dev.json") == list(opened.dev().predicted)
