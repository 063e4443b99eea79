"""Kills, signals, full disks, damage, lack of memory and divergence."""

import errno
import itertools
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import pytest
import safetensors.torch
import torch

from clue_ft.cli import main
from clue_ft.heads.base import Head
from clue_ft.results.folder import RunFolder
from clue_ft.training.predictor import Evaluator, Predictor
from clue_ft.training.trainer import Trainer
from tests.helpers import logged, prediction_files, weights

# Three updates an epoch, with dropout on, and with evaluations and saves out of step with both.
RECIPE = ["train.epochs=4", "train.eval_every=5", "train.save_every=2"]


def outcome(run):
    return weights(run), run.metrics_file.read_bytes(), prediction_files(run), run.result()["score"]


@pytest.fixture
def unbroken(train):
    return outcome(train("ocnli", *RECIPE, "output_dir=unbroken"))


def only_run(root="outputs"):
    (path,) = Path(root).glob("*-seed*")
    return RunFolder(path)


def on_call(monkeypatch, owner, name, number, action):
    """Do `action` just before the method's nth call."""
    original, calls = getattr(owner, name), itertools.count(1)

    def wrapper(*args, **kwargs):
        if next(calls) == number:
            action()
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, wrapper)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def doomed(words, writes, update, delay):
    """The command, killed in the middle of its nth write, or a moment after an update has begun."""
    patch = pytest.MonkeyPatch()
    if writes:
        on_call(patch, os, "fsync", writes, die)
    else:
        on_call(patch, Trainer, "update", update, threading.Timer(delay, die).start)
    status = main(words)
    time.sleep(delay + 1)
    sys.exit(status)


def kill(words, writes=0, update=0, delay=0.0):
    context = multiprocessing.get_context("forkserver")  # a real process, without the seconds of importing torch
    context.set_forkserver_preload([__name__, "clue_ft.pipeline.run", "transformers.models.bert.modeling_bert"])
    process = context.Process(target=doomed, args=(words, writes, update, delay))
    process.start()
    process.join(120)
    assert process.exitcode == -signal.SIGKILL


@pytest.mark.parametrize("writes", [1, 3, 5, 8, -7, -3, -1])
def test_sigkill_during_a_write(train, tiny, monkeypatch, writes):
    """A negative number counts from the end, since how often the best weights are saved depends on the scores."""
    synced = []
    monkeypatch.setattr(os, "fsync", synced.append)
    unbroken = outcome(train("ocnli", *RECIPE, "output_dir=unbroken"))
    kill(["task=ocnli", *tiny, *RECIPE], writes=writes % (len(synced) + 1))
    assert not only_run().finished
    assert list(only_run().path.rglob("*.partial"))
    run = train("ocnli", *RECIPE)
    assert outcome(run) == unbroken
    assert not list(run.path.rglob("*.partial"))


@pytest.mark.parametrize("points", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_sigkill_at_random_moments(train, tiny, points):
    recipe = [*RECIPE, "train.epochs=20"]
    expected = train("ocnli", *recipe, "output_dir=unbroken")
    draw, cut_short = random.Random(0), 0
    for point in range(points):
        own = [*recipe, f"output_dir=killed{point}"]
        kill(["task=ocnli", *tiny, *own], update=draw.randint(1, 60), delay=draw.uniform(0, 0.05))
        cut_short += not list(Path(f"killed{point}").rglob("result.json"))
        assert outcome(train("ocnli", *own)) == outcome(expected)
    assert cut_short >= points / 2


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize(("owner", "name", "call"), [(Trainer, "update", 5), (Predictor, "_start", 2)])
def test_a_signal_saves_first(cli, tiny, unbroken, monkeypatch, number, owner, name, call):
    """At update 2 of the second epoch, or in the evaluation after it."""
    on_call(monkeypatch, owner, name, call, lambda: os.kill(os.getpid(), number))
    assert cli("task=ocnli", *tiny, *RECIPE).status == 128 + number
    assert "Resuming after update 5 of 12" in cli("task=ocnli", *tiny, *RECIPE).err
    assert outcome(only_run()) == unbroken


def terminate_at(monkeypatch, update):
    on_call(monkeypatch, Trainer, "update", update, lambda: os.kill(os.getpid(), signal.SIGTERM))


def stop_at(cli, tiny, monkeypatch, update):
    terminate_at(monkeypatch, update)
    cli("task=ocnli", *tiny, *RECIPE)
    return only_run().checkpoints


def test_a_resumed_runs_time_counts_every_resume(cli, tiny, monkeypatch):
    clock, late = time.perf_counter, []
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + sum(late))
    on_call(monkeypatch, Trainer, "update", 2, lambda: late.append(1000))
    on_call(monkeypatch, Evaluator, "evaluate", 1, lambda: late.append(500))
    for update in (7, 2):
        stop_at(cli, tiny, monkeypatch, update)
    cli("task=ocnli", *tiny, *RECIPE)
    result = only_run().result()
    assert (result["train_seconds"], result["seconds"]) == pytest.approx((1000, 1500), abs=60)


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[-100] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "damage", "resumed"),
    [
        ("step-000000007", flip_a_bit, 6),
        ("step-000000007", lambda file: file.write_bytes(file.read_bytes()[:5000]), 6),
        ("best-000000005", flip_a_bit, None),
    ],
)
def test_a_damaged_checkpoint_is_passed_over(cli, tiny, unbroken, monkeypatch, name, damage, resumed):
    folder = stop_at(cli, tiny, monkeypatch, 7)
    assert sorted(file.stem for file in folder.iterdir()) == ["best-000000005", "step-000000006", "step-000000007"]
    damage(folder / f"{name}.safetensors")
    err = cli("task=ocnli", *tiny, *RECIPE).err
    assert f"{name}.safetensors is damaged" in err
    assert f"Resuming after update {resumed}" in err if resumed else "Resuming" not in err
    assert outcome(only_run()) == unbroken


def test_a_full_disk_leaves_the_last_checkpoint(cli, refusal, tiny, unbroken, monkeypatch):
    def fail():
        raise OSError(errno.ENOSPC, "No space left on device")

    on_call(monkeypatch, safetensors.torch, "save_file", 4, fail)
    assert "No space left on device" in refusal("task=ocnli", *tiny, *RECIPE)
    assert "Resuming after update 4" in cli("task=ocnli", *tiny, *RECIPE).err
    assert outcome(only_run()) == unbroken


def test_two_commands_cannot_write_one_folder(cli, refusal, tiny, monkeypatch):
    stop_at(cli, tiny, monkeypatch, 1)
    with only_run().locked():
        assert "Another command is writing" in refusal("task=ocnli", *tiny, *RECIPE)


def run_out_of_memory_above(monkeypatch, rows):
    logits = Head.logits

    def limited(self, model, batch):
        if len(batch["inputs"]["input_ids"]) > rows:
            raise torch.OutOfMemoryError
        return logits(self, model, batch)

    monkeypatch.setattr(Head, "logits", limited)


@pytest.mark.parametrize("epochs", [0, 1])
def test_out_of_memory_lowers_the_budget_and_keeps_the_recipe(train, cli, tiny, monkeypatch, epochs):
    settings = ["model.dropout=0", f"train.epochs={epochs}"]
    expected = train("c3", *settings, "output_dir=roomy")
    run_out_of_memory_above(monkeypatch, 16)
    assert "Going on with train.max_tokens=" in cli("task=c3", *tiny, *settings).err
    assert logged(only_run(), "loss") == pytest.approx(logged(expected, "loss"), abs=1e-5)
    assert prediction_files(only_run()) == prediction_files(expected)


def test_out_of_memory_on_one_example(refusal, tiny, monkeypatch):
    run_out_of_memory_above(monkeypatch, 1)
    assert "Lower data.max_length" in refusal("task=c3", *tiny)


def spoil_loss(monkeypatch, updates):
    loss, calls = Head.loss, itertools.count(1)
    monkeypatch.setattr(Head, "loss", lambda *args: loss(*args) * (torch.nan if next(calls) in updates else 1))


@pytest.mark.parametrize("log_every", [1, 100])
def test_a_lasting_nan_stops_the_run_with_its_best_weights(refusal, tiny, monkeypatch, log_every):
    spoil_loss(monkeypatch, range(3, 99))
    settings = ["train.epochs=4", "train.eval_every=2", f"train.log_every={log_every}", "submit.board=clue1.1"]
    assert "not been finite since update 3" in refusal("task=ocnli", *tiny, *settings)
    run = only_run()
    assert all(weight.isfinite().all() for weight in safetensors.torch.load(weights(run)).values())
    assert not (run.finished or prediction_files(run) or list(Path().rglob("*.zip")))


def test_one_bad_update_is_skipped_and_reported(train, monkeypatch):
    spoil_loss(monkeypatch, [2])
    run = train("ocnli")
    assert [loss is None for loss in logged(run, "loss")] == [False, True, False]
    assert "1 updates were skipped" in " ".join(run.result()["warnings"])


def test_weights_that_blow_up_give_no_predictions(refusal, tiny):
    assert "Lower train.lr" in refusal("task=ocnli", *tiny, "train.lr=1e30", "train.max_steps=1")
    assert not prediction_files(only_run())


@pytest.mark.parametrize(
    "words",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
        "CUDA error: out of memory",
        "MPS backend out of memory",
        "DefaultCPUAllocator: not enough memory",
    ],
)
def test_each_librarys_words_for_out_of_memory(cli, refusal, tiny, monkeypatch, words):
    def fail():
        raise RuntimeError(words)

    on_call(monkeypatch, Head, "loss", 1, fail)
    assert "Going on with train.max_tokens" in cli("task=tnews", *tiny).err
    on_call(monkeypatch, torch.optim.AdamW, "step", 1, fail)
    assert "Out of memory in the optimizer" in refusal("task=tnews", *tiny, "seed=1")
