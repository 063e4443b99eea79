"""What a run does when a private part of a library is gone, and what it leaves of the libraries' state."""

import psutil
import pytest
import torch
import transformers
from accelerate.state import AcceleratorState

from clue_ft.training import optimizer
from clue_ft.training.checkpoints import Checkpoint, Checkpoints, TrainerProgress
from clue_ft.training.distributed import Distributed
from clue_ft.training.precision import resolve_precision
from clue_ft.utils.errors import UserError
from tests.training.test_optimizer import stepped


@pytest.mark.parametrize("ignored", ["grad_scale", "found_inf"])
def test_clipping_and_skipping_outlast_a_torch_that_ignores_their_attributes(monkeypatch, ignored):
    gradients = [[0.1, 0.2], [torch.nan, 1], [30.0, 40.0]]
    expected = stepped(None, gradients)[0]
    assert optimizer._fused_step_clips(torch.device("cpu"))
    monkeypatch.setattr(optimizer, "_fused_step_clips", optimizer._fused_step_clips.__wrapped__)
    monkeypatch.setattr(torch.optim.AdamW, ignored, property(lambda _: None, lambda *_: None), raising=False)
    torch.testing.assert_close(stepped(None, gradients)[0], expected)


def test_without_torchs_probe_the_precision_is_fp32(monkeypatch):
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    assert resolve_precision("auto") == "fp32"


def test_without_accelerates_reset_only_a_change_of_precision_stops(monkeypatch):
    Distributed("fp32")
    monkeypatch.delattr(AcceleratorState, "_reset_state")
    assert Distributed("fp32").accelerator.mixed_precision == "no"
    with pytest.raises(UserError, match="cannot run in bf16"):
        Distributed("bf16")


@pytest.mark.skipif(not hasattr(psutil.Process, "memory_maps"), reason="macOS does not list mapped files")
def test_a_resumed_state_holds_no_file_open(tmp_path):
    Checkpoints(tmp_path).save(Checkpoint(TrainerProgress(step=1), {"w": torch.ones(4096)}, {}))
    resumed = Checkpoints(tmp_path).newest()
    assert [mapped.path for mapped in psutil.Process().memory_maps() if str(tmp_path) in mapped.path] == []
    assert resumed.weights["w"].sum() == 4096


def test_a_run_is_quiet_and_leaves_the_callers_messages_on(cli, tiny, checkpoint, caplog, capsys, monkeypatch):
    monkeypatch.setattr(transformers.logging.get_logger("transformers"), "propagate", True)
    finished = cli("task=tnews", *tiny)
    assert (finished.status, "Loading weights" in finished.err, "classifier" in caplog.text) == (0, False, False)
    transformers.AutoModelForSequenceClassification.from_pretrained(checkpoint("bert"))
    assert ("Loading weights" in capsys.readouterr().err, "classifier" in caplog.text) == (True, True)
