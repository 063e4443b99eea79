"""A run keeps the precision that it trained in, unless the device lacks it."""

import pytest

from clue_ft.training import precision, trainer
from tests.helpers import run_of, weights
from tests.training.test_recovery import terminate_at


@pytest.fixture
def device_has(monkeypatch):
    def pretend(*names):
        for owner in (precision, trainer):
            monkeypatch.setattr(owner, "has_precision", lambda name: name in ("fp32", *names))

    return pretend


def test_emulated_bf16_is_warned_of_and_still_resumes_exactly(cli, train, tiny, monkeypatch, device_has):
    device_has()
    terminate_at(monkeypatch, 1)
    assert "Use train.precision=fp32" in cli("task=tnews", *tiny, "train.precision=bf16").err
    assert weights(train("tnews", "train.precision=bf16")) == weights(
        train("tnews", "train.precision=bf16", "output_dir=b")
    )


def test_without_its_precision_a_run_resumes_in_fp32_and_records_it(cli, tiny, monkeypatch, device_has):
    device_has("bf16")
    terminate_at(monkeypatch, 2)
    log = cli("task=tnews", *tiny, "train.precision=bf16").err
    assert "Using the CPU in bf16" in log
    assert "emulates" not in log
    device_has()
    resumed = cli("task=tnews", *tiny, "train.precision=bf16")
    assert "Going on in fp32" in resumed.err
    assert run_of(resumed).result()["precision"] == "fp32"
    assert "trained in bf16 until update 2" in resumed.out


def test_auto_keeps_its_first_choice_for_resuming_and_predicting(cli, train, tiny, monkeypatch, device_has):
    device_has("bf16")
    with monkeypatch.context() as patch:
        patch.setattr(precision, "resolve_precision", lambda asked: "bf16")
        terminate_at(patch, 1)
        cli("task=tnews", *tiny)
    run = train("tnews")
    assert run.result()["precision"] == "bf16"
    stored = run.scores_file("tnews11").read_bytes()
    assert "fp32" not in cli("predict", run.path).err
    assert run.scores_file("tnews11").read_bytes() == stored
    device_has()
    assert "Going on in fp32" in cli("predict", run.path).err
    assert run.scores_file("tnews11").read_bytes() != stored
