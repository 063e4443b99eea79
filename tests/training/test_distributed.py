"""Several real processes, over gloo on loopback. Starting them takes seconds, so each launch runs a sweep."""

import os
import signal
import socket
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
import torch

import clue_ft
from clue_ft.backbones.tokenizer import TokenSequence
from clue_ft.heads.base import Feature
from clue_ft.results.folder import RunFolder, find_runs
from clue_ft.results.status import saved_step
from clue_ft.training.batching import TokenBudget
from clue_ft.utils.environment import adopt_launcher
from clue_ft.utils.errors import UserError
from tests.helpers import finish, logged, prediction_files, weights
from tests.methods.test_methods import TOGETHER
from tests.training.test_recovery import RECIPE, stop_at

EXACT = ["model.dropout=0", "train.epochs=2"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def assert_same_as_one_process(cli, words, runs):
    assert cli(*words, "output_dir=alone").status == 0
    together, alone = find_runs([Path("outputs")]), find_runs([Path("alone")])
    assert [path.name for path in sorted(Path("outputs").glob("[!.]*"))] == [run.path.name for run in alone]
    assert len(together) == runs
    for found, expected in zip(together, alone, strict=True):
        assert found.result()["processes"] == 2
        assert found.result()["precision"] == expected.result()["precision"]
        assert logged(found, "lr") == logged(expected, "lr")
        if found.result()["precision"] == "fp32":
            assert logged(found, "loss") == pytest.approx(logged(expected, "loss"), abs=1e-5)
            assert prediction_files(found) == prediction_files(expected)


def test_torchrun_equals_one_process_for_every_head(start, cli, tiny):
    # Batches of 7 leave one example for an epoch's last update, and limit_test=1 gives fewer rows than processes.
    words = ["-m", "task=tnews,cmrc,c3,chid,cluener", *tiny, *EXACT, "train.batch_size=7"]
    words += [f"+per_task.{task}.data.limit_test=1" for task in ("tnews", "cmrc")]
    words += [f"+per_task.c3.{setting}" for setting in TOGETHER]
    torchrun = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    finish(start(*torchrun, "-m", "clue_ft", *words, "train.max_tokens=60"))
    assert_same_as_one_process(cli, words, runs=5)


@pytest.mark.slow
def test_a_sampling_object_trains_in_two_processes_as_in_one_and_resumes_exactly(finetune, monkeypatch):
    class Drifting(clue_ft.Method):  # local, so that only cloudpickle can send it
        """Its order depends on its state, so a run that resumes within an epoch must have saved that order."""

        def __init__(self):
            self.updates = 0
            self.order = []

        def sample(self, examples, epoch, random):
            self.order = ((random.choice(len(examples), 20) + self.updates) % len(examples)).tolist()
            return self.order

        def after_step(self, state):
            self.updates += 1
            state.log("order", self.order)
            if (os.environ.get("DIE_AT"), os.environ.get("RANK")) == (str(state.step), "1"):
                os.kill(os.getpid(), signal.SIGKILL)

        def state_dict(self):
            return {"updates": self.updates, "order": self.order}

        def load_state_dict(self, saved):
            vars(self).update(saved)

    def train(processes, output_dir, **settings):
        settings |= {"model__dropout": 0, "train__epochs": 3, "train__save_every": 2, "train__processes": processes}
        return RunFolder(finetune("ocnli", methods={"drift": Drifting()}, output_dir=output_dir, **settings).path)

    one, two = train(1, "one"), train(2, "two")
    assert (two.path.name, two.result()["processes"]) == (one.path.name, 2)
    assert logged(two, "order") == logged(one, "order")
    assert logged(two, "loss") == pytest.approx(logged(one, "loss"), abs=1e-5)
    assert prediction_files(two) == prediction_files(one)

    monkeypatch.setenv("DIE_AT", "5")
    with pytest.raises(UserError, match="Process 1 was killed by SIGKILL"):
        train(2, "killed")
    assert saved_step(RunFolder(Path("killed", two.path.name))) == 4  # one update into the second epoch
    monkeypatch.setenv("DIE_AT", "1")  # which only a run that began again would reach
    resumed = train(2, "killed", if_stale="keep")
    assert logged(resumed, "loss") == logged(two, "loss")
    assert weights(resumed) == weights(two)


@pytest.mark.slow
def test_a_run_whose_method_differs_by_process_is_not_reused_for_another_number(finetune):
    class Own(clue_ft.Method):
        def after_step(self, state):
            pass

        def state_dict(self):
            return {"rank": int(os.environ["RANK"])}

        def load_state_dict(self, saved):
            pass

    finetune("ocnli", methods={"own": Own()}, train__processes=2)
    with pytest.raises(UserError, match=r"Set train\.processes=2 for that run"):
        finetune("ocnli", methods={"own": Own()})


def test_a_sample_that_differs_by_rank_is_refused(finetune):
    class ByRank(clue_ft.Method):
        def sample(self, examples, epoch, random):
            return [int(os.environ["RANK"])] * 8

    with pytest.raises(UserError, match=r"methods\.own\.sample gave each process another order for epoch 0"):
        finetune("ocnli", methods={"own": ByRank()}, train__processes=2)


def test_an_object_that_cannot_be_sent_is_named(finetune):
    class Locking(clue_ft.Method):
        def __init__(self):
            self.lock = threading.Lock()

        def after_step(self, state):
            pass

    with pytest.raises(UserError, match=r"methods\.own cannot be sent to the other processes"):
        finetune("ocnli", methods={"own": Locking()}, train__processes=2)


@pytest.mark.slow
def test_accelerate_launch_with_a_change_of_precision_and_an_early_stop(start, cli, tiny, checkpoint):
    models = f"model.path={checkpoint('bert')},{checkpoint('xlnet')}"  # XLNet has a weight that gets no gradient
    words = ["task=afqmc", *tiny, *EXACT, models, "train.precision=bf16,fp32", "train.lr=1e-9", "train.epochs=9"]
    words += ["train.eval_every=3", "train.patience=2"]
    launch = ["accelerate.commands.launch", "--multi_gpu", "--num_processes=2", "--main_process_ip=127.0.0.1"]
    finish(start(*launch, f"--main_process_port={free_port()}", "-m", "clue_ft", *words))
    assert_same_as_one_process(cli, words, runs=4)
    assert {run.result()["steps"] for run in find_runs([Path("outputs")])} == {9}


@pytest.mark.slow
def test_two_nodes_one_of_them_late(start, cli, tiny):
    words = ["task=tnews", "seed=1,2", *tiny, *EXACT]
    torchrun = ["torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    first = start(*torchrun, "--node-rank=0", "-m", "clue_ft", *words)
    time.sleep(2)
    second = start(*torchrun, "--node-rank=1", "-m", "clue_ft", *words)
    finish(first)
    finish(second)
    assert_same_as_one_process(cli, words, runs=2)


LONG = ["task=ocnli", "model.dropout=0", "train.max_steps=150", "train.lr=1e-4", "train.eval_every=1000"]


def wait_for_updates(process):
    deadline = time.monotonic() + 200
    while not any(file.read_text().count("\n") >= 3 for file in Path("outputs").glob("*/metrics.jsonl")):
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return psutil.Process(process.pid).children()


@pytest.mark.slow
def test_sigterm_saves_and_another_process_count_resumes(start, cli, train, tiny):
    process = start("clue_ft", *tiny, *LONG, "train.processes=2")
    wait_for_updates(process)
    process.terminate()
    assert "Traceback" not in finish(process, 128 + signal.SIGTERM)
    assert "Resuming after update" in cli(*tiny, *LONG).err
    expected = train("ocnli", *LONG, "output_dir=alone")
    assert logged(RunFolder.open(Path("outputs")), "loss") == pytest.approx(logged(expected, "loss"), abs=1e-5)


@pytest.mark.slow
def test_two_processes_resume_what_one_began(start, cli, train, tiny, monkeypatch):
    stop_at(cli, [*tiny, "model.dropout=0"], monkeypatch, 7)
    words = ["task=ocnli", *tiny, "model.dropout=0", *RECIPE]
    assert "Resuming after update 7" in finish(start("clue_ft", *words, "train.processes=2"))
    assert_same_as_one_process(cli, words, runs=1)


@pytest.mark.slow
def test_when_a_process_dies_the_others_exit(start, tiny):
    process = start("clue_ft", *tiny, *LONG, "train.max_steps=1000000", "train.processes=2")
    workers = wait_for_updates(process)
    next(worker for worker in workers if worker.environ().get("RANK") == "1").kill()
    output = finish(process, 1, timeout=30)
    assert "Process 1 was killed by SIGKILL" in output
    assert "Traceback" not in output


@pytest.mark.slow
def test_when_the_command_is_killed_its_processes_exit(start, tiny):
    process = start("clue_ft", *tiny, *LONG, "train.max_steps=1000000", "train.processes=2")
    assert len(wait_for_updates(process)) == 2
    process.kill()
    finish(process, -signal.SIGKILL, timeout=30)  # returns only when the workers have closed their output too


@pytest.mark.slow
def test_srun_copies_become_one_run_and_notice_a_death(start, tiny):
    step = {"SLURM_STEP_NUM_TASKS": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    words = ["clue_ft", *tiny, *LONG, "train.max_steps=1000000"]
    first, second = (start(*words, **step, SLURM_PROCID=rank, SLURM_LOCALID=rank) for rank in "01")
    wait_for_updates(first)
    second.kill()
    output = finish(first, 1, timeout=30)
    assert "another process of this run has died" in output
    assert "Traceback" not in output


@pytest.mark.parametrize(
    "environment",
    [{"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "1"}, {"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "1"}],
)
def test_copies_that_cannot_meet_are_refused(monkeypatch, environment):
    monkeypatch.setattr(os, "environ", dict(environment))
    with pytest.raises(UserError, match="Export MASTER_ADDR and MASTER_PORT"):
        adopt_launcher()


def test_a_process_count_that_contradicts_the_launcher_is_refused(refusal, tiny, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    assert "the launcher started 1" in refusal("task=tnews", *tiny, "train.processes=2")


def test_out_of_memory_with_several_processes_names_the_setting():
    features = [Feature([TokenSequence(torch.zeros(50), torch.zeros(50))], 0)] * 4
    with pytest.raises(UserError, match=r"train\.max_tokens=100: it resumes, and train\.batch_size"):
        TokenBudget(None, torch.device("cpu"), False).shrink(torch.OutOfMemoryError(), features, processes=2)


@pytest.mark.slow
def test_torchrun_with_one_process_and_a_weight_that_gets_no_gradient(start, tiny, checkpoint):
    torchrun = [
        "torch.distributed.run",
        "--nproc-per-node=1",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    finish(start(*torchrun, "-m", "clue_ft", "task=tnews", *tiny, f"model.path={checkpoint('xlnet')}"))
    assert RunFolder.open(Path("outputs")).result()["steps"] == 3


SHARING = """
import resource, torch
from clue_ft.training.distributed import Distributed

def peak_mib(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
def make(): return {"weights": [torch.full([2**23], float(n)) for n in range(8)], "step": torch.tensor(3).bfloat16()}

distributed, before = Distributed("fp32"), peak_mib()
state = distributed.on_main(make)
assert peak_mib() - before < 1.5 * 256, peak_mib() - before
assert [float(weight[-1]) for weight in state["weights"]] == list(range(8)) and state["step"] == 3
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads ru_maxrss in Linux's unit")
def test_sharing_a_checkpoint_takes_one_copy_of_it_in_each_process(start):
    Path("sharing.py").write_text(SHARING)
    torchrun = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    finish(start(*torchrun, f"--master-port={free_port()}", "sharing.py"))
