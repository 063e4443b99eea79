"""Choosing and checking GPUs, against stand-ins for NVML and for CUDA."""

from types import SimpleNamespace

import pytest
import torch

from clue_ft.launch import gpus
from clue_ft.training import devices, distributed
from clue_ft.utils.errors import UserError


def test_a_gpu_that_torch_cannot_use_stops_the_run_unless_the_cpu_is_asked_for(
    refusal, train, tiny, cards, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)  # as with an old driver
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert "needs a driver for CUDA 13.0" in refusal("task=tnews", *tiny)
    monkeypatch.setattr(torch.version, "cuda", None)
    assert "built without CUDA" in refusal("task=tnews", *tiny)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert train("tnews").result()["processes"] == 1


def test_a_gpu_without_kernels_is_named_before_training(monkeypatch):
    def ones(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch, "ones", ones)
    with pytest.raises(UserError, match=r"cannot run on this GPU .CUDA error: no kernel image"):
        devices.check_device(torch.device("cuda"))


@pytest.mark.parametrize(
    ("processes", "slurm", "expected"),
    [
        (None, False, (1, ["GPU-aaa"])),
        (2, False, (2, ["GPU-aaa", "GPU-ccc"])),
        (3, False, (3, ["GPU-aaa", "GPU-ccc", "GPU-bbb"])),
        (None, True, (3, ())),
    ],
)
def test_a_run_takes_one_free_gpu_unless_it_asks_for_more(cards, monkeypatch, processes, slurm, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setenv("SLURM_JOB_ID", "7") if slurm else monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    with gpus.allocate(processes) as workers:
        assert workers == gpus.Workers(*expected)


def test_ddp_gets_the_cards_real_index_and_never_a_lone_process(monkeypatch):
    own, model = distributed.Distributed("fp32"), torch.nn.Linear(1, 1)
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(distributed, "DistributedDataParallel", lambda _, cards, **__: cards)
    assert own.prepare_model(model, use_ddp=True) is model
    own.world_size, own.device = 4, torch.device("cuda:0")
    assert own.prepare_model(model, use_ddp=True) == [0]


def test_on_a_gpu_cudnn_attention_is_off_and_gloo_stands_in_for_nccl(monkeypatch):
    backends = []
    for name, value in {"is_available": lambda: True, "device_count": lambda: 1, "set_device": int}.items():
        monkeypatch.setattr(torch.cuda, name, value)
    for name, value in {"WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch, "set_float32_matmul_precision", str)
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: False)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda backend, **_: backends.append(backend))
    monkeypatch.setattr(torch.distributed, "new_group", lambda backend: None)
    monkeypatch.setattr(
        distributed, "Accelerator", lambda **_: SimpleNamespace(device=0, process_index=1, num_processes=2)
    )
    torch.backends.cuda.enable_cudnn_sdp(True)
    distributed.Distributed("fp32")
    assert (backends, torch.backends.cuda.cudnn_sdp_enabled()) == (["gloo"], False)
