"""FSDP2 over CPU processes, against one process. A launcher runs several jobs, so that processes start once."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from clue_ft.results.folder import RunFolder
from tests.corpus import write
from tests.helpers import finish, logged, prediction_files

# 7 examples an update, and a small budget: the shares are unequal, and so are the numbers of micro-batches.
RECIPE = ["model.dropout=0", "train.batch_size=7", "train.max_steps=4", "train.max_tokens=90", "train.eval_every=2"]
JOBS = """
import json, sys
from clue_ft.cli import main

for words in json.loads(sys.argv[1]):
    assert main(words) == 0
"""
WATCH = """
import os, signal
import clue_ft

class Watch(clue_ft.Method):
    shardable = True

    def after_step(self, state):
        tensors = [*state.model.parameters(), *(own["exp_avg"] for own in state.optimizer.state.values())]
        held = sum(getattr(tensor, "_local_tensor", tensor).numel() for tensor in tensors)
        state.log("held", held / sum(tensor.numel() for tensor in tensors))
        if os.environ.get("DIE_AT") == str(state.step):
            os.kill(os.getpid(), signal.SIGKILL)
"""


def assert_alike(sharded, single):
    np.testing.assert_allclose(logged(sharded, "loss"), logged(single, "loss"), atol=1e-5)
    assert prediction_files(sharded) == prediction_files(single)
    ours, theirs = (safetensors.torch.load_file(run.model / "model.safetensors") for run in (sharded, single))
    torch.testing.assert_close(ours, theirs, atol=2e-2, rtol=0)  # Adam magnifies the rounding of a gradient near 0


def test_two_processes_give_one_processs_results(train, tiny, checkpoint, start, module):
    module("watch", WATCH)
    jobs = [
        ("tnews", f"model.path={checkpoint('qwen2')}", "head=likelihood", "head.shots=1", "train.lora=2"),
        ("cmrc", f"model.path={checkpoint('llama')}", "head=generate", "head.max_new_tokens=5"),
        ("c3", f"model.path={checkpoint('gpt2')}", "train.fgm=0.1", "train.layer_decay=0.5"),
        ("cluener", "train.freeze=1", "train.activation_checkpointing=true"),
        ("ocnli", f"model.path={checkpoint('qwen3')}", "methods.watch._target_=watch.Watch"),
    ]
    commands = [
        [f"task={task}", *tiny, *RECIPE, *more, "train.shard=true", "output_dir=sharded"] for task, *more in jobs
    ]
    finish(
        start(
            "torch.distributed.run",
            "--standalone",
            "--nproc-per-node=2",
            write(Path("jobs.py"), JOBS),
            json.dumps(commands),
        )
    )
    for task, *more in jobs:
        single = train(task, *RECIPE, *more)
        assert_alike(sharded := RunFolder(Path("sharded", single.path.name)), single)
    assert logged(sharded, "held") == pytest.approx([1 / 2] * 4, abs=0.05)


def test_a_method_that_may_need_whole_weights_is_refused_by_name(refusal, tiny, module):
    module("watch", WATCH.replace("shardable = True", ""))
    message = refusal("task=ocnli", *tiny, "train.shard=true", "methods.watch._target_=watch.Watch")
    assert "methods.watch cannot work with train.shard" in message


@pytest.mark.slow
def test_a_killed_run_resumes_with_another_number_of_processes(cli, train, tiny, checkpoint, module, monkeypatch):
    module("watch", WATCH)
    words = [*RECIPE, f"model.path={checkpoint('qwen3')}", "methods.watch._target_=watch.Watch", "train.save_every=2"]
    single, sharded = train("ocnli", *words, "output_dir=single"), [*words, "train.shard=true"]
    monkeypatch.setenv("DIE_AT", "3")
    assert "SIGKILL" in cli("task=ocnli", *tiny, *sharded, "train.processes=2").err
    monkeypatch.delenv("DIE_AT")
    resumed = train("ocnli", *sharded, "train.processes=3", "if_stale=keep")
    assert_alike(resumed, single)
    assert logged(resumed, "held") == pytest.approx([1 / 2, 1 / 2, 1 / 3, 1 / 3], abs=0.05)
