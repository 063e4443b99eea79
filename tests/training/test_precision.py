"""A run keeps the precision that it trained in, unless the device lacks it."""

import pytest
import torch

from clue_ft.training import distributed, precision, trainer
from clue_ft.training.distributed import Distributed
from clue_ft.utils.errors import UserError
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


def test_auto_is_bf16_where_the_device_has_it_and_predicts_so(cli, train, device_has):
    device_has("bf16")
    run = train("tnews")
    assert run.result()["precision"] == "bf16"
    stored = run.scores_file("tnews11").read_bytes()
    assert "fp32" not in cli("predict", run.path).err
    assert run.scores_file("tnews11").read_bytes() == stored
    device_has()
    assert "Going on in fp32" in cli("predict", run.path).err
    assert run.scores_file("tnews11").read_bytes() != stored


def test_auto_keeps_its_first_choice_on_a_better_device(cli, train, tiny, monkeypatch, device_has):
    device_has()
    terminate_at(monkeypatch, 1)
    assert "Using the CPU in fp32" in cli("task=tnews", *tiny).err
    device_has("bf16")
    assert train("tnews").result()["precision"] == "fp32"


@pytest.mark.parametrize(
    ("capability", "onednn", "instructions", "expected"),
    [
        ("AVX2", False, False, "fp32"),
        ("AVX512", True, False, "fp32"),  # emulated
        ("AVX512", True, True, "bf16"),
        ("AVX512", False, True, "fp32"),  # hidden from oneDNN
        ("SVE256", True, False, "bf16"),
    ],
)
def test_auto_never_emulates_bf16(monkeypatch, capability, onednn, instructions, expected):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: onednn)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: instructions)
    assert precision.resolve_precision("auto") == expected


def test_apples_gpu_is_used_only_on_request(monkeypatch):
    def asked_of_accelerate():
        Distributed("auto")
        return asked.pop()

    asked, real = [], distributed.Accelerator
    monkeypatch.setattr(distributed, "Accelerator", lambda **options: asked.append(options) or real(cpu=True))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert asked_of_accelerate()["cpu"]
    monkeypatch.setenv("CLUE_FT_MPS", "1")
    assert asked_of_accelerate() == {"cpu": False, "mixed_precision": "no"}
    with pytest.raises(UserError, match="not supported on Apple's GPU"):
        Distributed("bf16")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(UserError, match="torch finds none"):
        Distributed("auto")
