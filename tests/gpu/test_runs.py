"""Whole commands on a GPU, and runs that move between it and a CPU."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import clue_ft
from tests.corpus import HANZI, write
from tests.helpers import finish, logged, run_of
from tests.training.test_distributed import free_port
from tests.training.test_recovery import only_run, terminate_at

LEARN = ["train.epochs=20", "train.lr=1e-2", "train.eval_every=20"]
# NCCL refuses two processes on one GPU. Gloo takes them, as it must on Windows.
OVER_GLOO = """
import json, sys
import torch.distributed
from clue_ft.cli import main

torch.distributed.is_nccl_available = lambda: False
for words in json.loads(sys.argv[1]):
    assert main(words) == 0
"""


def torchrun(count):
    return (
        "torch.distributed.run",
        f"--nproc-per-node={count}",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    )


def dev_logits(run):
    return np.load(run.scores_file("dev"))["logits"]


def test_a_run_takes_the_gpu_in_bf16_unasked(cli, tiny):
    assert f"Using {torch.cuda.get_device_name()} in bf16" in cli("task=tnews", *tiny).err


@pytest.mark.parametrize("graphs", ["train.cuda_graphs=false", "train.cuda_graphs=true"])
def test_a_run_learns_and_resumes_as_if_unbroken(cli, train, tiny, monkeypatch, precision, graphs):
    unbroken = train("tnews", *LEARN, precision, graphs, "output_dir=unbroken")
    assert unbroken.result()["score"] > 80
    terminate_at(monkeypatch, 25)
    assert "Stopped" in cli("task=tnews", *tiny, *LEARN, precision, graphs).err
    resumed = cli("task=tnews", *tiny, *LEARN, precision, graphs)
    assert "Resuming after update 25" in resumed.err
    assert logged(run_of(resumed), "loss") == pytest.approx(logged(unbroken, "loss"), abs=0.02)


def test_a_run_resumes_on_a_cpu_and_predicts_on_the_gpu_again(cli, tiny, start, monkeypatch, precision):
    terminate_at(monkeypatch, 25)
    cli("task=tnews", *tiny, *LEARN, precision)
    log = finish(start("clue_ft", "task=tnews", *tiny, *LEARN, precision, CUDA_VISIBLE_DEVICES=""))
    assert all(part in log for part in ("Using the CPU in fp32", "Resuming after update 25"))
    run = only_run()
    assert run.result()["score"] > 80
    on_cpu = (run.path / "tnews11_predict.json").read_bytes()
    assert cli("predict", run.path).status == 0
    assert (run.path / "tnews11_predict.json").read_bytes() == on_cpu


@pytest.mark.parametrize("options", [[], ["--format", "onnx"]])
def test_an_export_gives_the_answers_of_the_gpu(cli, train, start, precision, options):
    run, texts = train("tnews", *LEARN, precision), [HANZI[label] * 2 + HANZI[20:26] for label in range(3)]
    exported = cli("export", run.path, "--output", "model", *options)
    assert exported.status == 0, exported.err
    script = (
        "import runpy, sys; s = runpy.run_path('model/predict.py'); print(s['predict'](s['Model'](), sys.argv[1:]))"
    )
    write(Path("ask.py"), script)
    output = finish(start("ask", *texts, CUDA_VISIBLE_DEVICES=""))
    expected = clue_ft.load(run.path).predict(texts)
    assert len(set(expected)) == 3
    assert sorted(expected, key=lambda label: output.index(f"'label': {label!r}")) == expected


def test_distillation_and_pretraining_run_in_one_command(train, pretrained, precision):
    teacher = train("tnews", *LEARN, precision, "output_dir=teacher")
    stages = [f"model.path={pretrained}", "train.tapt=4", f"train.teacher={teacher.path}"]
    student = train("tnews", *LEARN, precision, *stages)
    assert student.result()["score"] > 80


def test_two_processes_give_one_processs_losses(train, tiny, start, precision):
    recipe = ["model.dropout=0", "train.max_steps=9", "train.batch_size=7", "train.lr=1e-3", precision]
    jobs = {"ddp": [], "graphs": ["train.cuda_graphs=true"], "fgm": ["train.fgm=0.1"]}
    commands = [["task=ocnli", *tiny, *recipe, *more, f"output_dir={name}"] for name, more in jobs.items()]
    script = write(Path("jobs.py"), OVER_GLOO)
    finish(start(*torchrun(2), script, json.dumps(commands)))
    for name, more in jobs.items():
        alone = train("ocnli", *recipe, *more)
        assert logged(only_run(name), "loss") == pytest.approx(logged(alone, "loss"), abs=0.05)


def test_a_launchers_single_process_trains_over_nccl(train, tiny, start):
    words = ["task=ocnli", *tiny, "output_dir=launched"]
    finish(start(*torchrun(1), "-m", "clue_ft", *words))
    np.testing.assert_allclose(dev_logits(only_run("launched")), dev_logits(train("ocnli")), atol=0.05)


@pytest.mark.parametrize("graphs", ["train.cuda_graphs=false", "train.cuda_graphs=true"])
def test_joint_training_gives_the_losses_of_the_stock_model(train, precision, graphs):
    recipe = ["model.dropout=0", "train.lr=1e-4", "train.auxiliary=[cmrc,c3,cluener]"]
    stock = train("ocnli", *recipe, "train.precision=fp32", "train.unpad=false")
    assert logged(train("ocnli", *recipe, precision, graphs), "loss") == pytest.approx(logged(stock, "loss"), abs=0.05)
