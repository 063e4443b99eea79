"""What the jobs of one command share, how often a run saves, and several jobs on one GPU."""

import os
import signal
import threading
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
import safetensors.torch

from clue_ft.backbones.transformer import Transformer
from clue_ft.data import splits
from clue_ft.launch.gpus import Pool, claim
from clue_ft.launch.job import Job
from clue_ft.pipeline.configure import configure
from clue_ft.pipeline.execution import Execution
from clue_ft.results.folder import find_runs
from clue_ft.results.status import saved_step
from clue_ft.sweeps import sharing
from clue_ft.sweeps.survey import Survey
from clue_ft.training.trainer import Trainer
from clue_ft.utils.errors import UserError
from tests.helpers import logged, weights
from tests.pipeline.test_joint import reviews
from tests.training.test_recovery import on_call, only_run, outcome


def count_calls(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **keys: calls.append(args) or real(*args, **keys))
    return calls


def test_further_jobs_repeat_no_reading_and_no_proof_and_give_a_lone_commands_bits(cli, train, tiny, monkeypatch):
    words = ["task=ocnli,cmrc", "train.epochs=2"]
    readings = count_calls(monkeypatch, splits, "read_split")
    proofs = count_calls(monkeypatch, Transformer, "_compare_paths")
    assert cli(*tiny, *words, "seed=9", "output_dir=once").status == 0
    once = len(readings), len(proofs)
    assert cli(*tiny, *words, "seed=1,2,3").status == 0
    assert (len(readings), len(proofs)) == (2 * once[0], 2 * once[1])
    for run in find_runs([Path("outputs")]):
        alone = train(run.result()["task"], words[1], f"seed={run.result()['seed']}", "output_dir=alone")
        assert (outcome(run), run.result()["data"]) == (outcome(alone), alone.result()["data"])


def test_a_file_that_is_edited_between_two_jobs_is_read_again(cli, tiny, monkeypatch):
    file = reviews()
    before = file.stat()

    def edit():
        reviews(seed=1)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert file.stat().st_size == before.st_size

    on_call(monkeypatch, Trainer, "fit", 1, edit)
    assert cli("task=custom", f"data.train_file={file}", *tiny, "seed=1,2").status == 0
    assert len({run.result()["data"]["train"]["fingerprint"] for run in find_runs([Path("outputs")])}) == 2


def test_a_short_run_writes_its_weights_once(train, monkeypatch):
    written = count_calls(monkeypatch, safetensors.torch, "save_file")
    train("tnews")
    assert not [file for _, file, *_ in written if "checkpoints" in str(file)]


@pytest.mark.parametrize("epochs", [1, 4])
@pytest.mark.parametrize("ending", [lambda: signal.raise_signal(signal.SIGTERM), lambda: 1 / 0])
def test_a_stop_or_a_failure_after_the_last_update_loses_no_training(cli, train, tiny, monkeypatch, epochs, ending):
    unbroken = train("ocnli", f"train.epochs={epochs}", "output_dir=unbroken")
    with monkeypatch.context() as patch, suppress(ZeroDivisionError):
        on_call(patch, Execution, "_test_scores", 1, ending)
        assert cli("task=ocnli", *tiny, f"train.epochs={epochs}").status
    assert saved_step(only_run()) == 3 * epochs
    assert outcome(train("ocnli", f"train.epochs={epochs}")) == outcome(unbroken)


def test_checkpoints_go_by_the_clock_unless_a_number_of_updates_is_given(train, monkeypatch):
    now, saved = [0.0], []
    update, save = Trainer.update, Trainer._save
    monkeypatch.setattr("clue_ft.training.trainer.time", type("Clock", (), {"perf_counter": lambda: now[0]}))
    monkeypatch.setattr(Trainer, "update", lambda self: now.append(now.pop() + 50) or update(self))
    monkeypatch.setattr(Trainer, "_save", lambda self: saved.append(self.progress.step) or save(self))
    by_time = train("ocnli", "train.epochs=4")
    assert saved == [4, 8]
    saved.clear()
    assert weights(train("ocnli", "train.epochs=4", "train.save_every=5", "output_dir=counted")) == weights(by_time)
    assert saved == [5, 10, 12]


def workers():
    return {child.pid for child in psutil.Process().children() if "clue_ft.launch.worker" in child.cmdline()}


def test_a_worker_serves_the_next_job_too_and_its_death_costs_one_job(train, tiny):
    def job(*words):
        return Job(configure("task=ocnli", *tiny, *words), isolated=True).run()

    job("seed=1")
    (first,) = workers()
    assert outcome(job("seed=2")) == outcome(train("ocnli", "seed=2", "output_dir=here"))
    assert workers() == {first}
    threading.Timer(1, os.kill, (first, signal.SIGKILL)).start()
    with pytest.raises(UserError, match="killed by SIGKILL"):
        job("train.epochs=9999")
    assert job("seed=3", "optimizer._target_=torch.optim.SGD").finished
    assert not workers()  # a plug-in may have left anything behind in it


def test_jobs_are_spread_over_the_gpus_and_one_can_ask_for_a_whole_gpu():
    pool, got = Pool(["a", "b"], jobs_per_gpu=2), []

    def wants_a_whole_one():
        with claim(pool._replace(whole=True), 1) as gpus:
            got.extend(gpus)

    with claim(pool, 2) as both, ExitStack() as later:
        assert both == ["a", "b"]
        assert Counter(later.enter_context(claim(pool, 1))[0] for _ in range(2)) == {"a": 1, "b": 1}
        (waiting := threading.Thread(target=wants_a_whole_one)).start()
        later.close()
        waiting.join(0.5)
        assert not got
    waiting.join()
    assert len(got) == 1


def test_a_job_that_runs_out_of_memory_on_a_shared_gpu_is_run_again_with_the_same_result(cards, module, tiny):
    module(
        "crowd",
        """
        import torch, clue_ft
        from clue_ft.utils.environment import shares_gpu

        class Crowd(clue_ft.Method):
            def compute_loss(self, inner, batch, state):
                if shares_gpu() and state.step == 2:
                    open("ran-out", "a").write("once ")
                    raise torch.OutOfMemoryError("CUDA out of memory")
                return inner(batch)
        """,
    )

    def job(jobs_per_gpu):
        words = ["task=ocnli", *tiny, "methods.crowd._target_=crowd.Crowd", "train.save_every=1"]
        return Job(configure(*words, f"output_dir=by{jobs_per_gpu}"), gpu_pool=Pool(["GPU-aaa"], jobs_per_gpu)).run()

    shared = job(2)
    assert Path("ran-out").read_text() == "once "
    assert logged(shared, "loss") == logged(job(1), "loss")


def test_auto_fits_as_many_jobs_as_the_memory_holds(cards, tiny, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    drafts = Survey().drafts(configure("task=ocnli", *tiny))
    for gibibytes, jobs in {1: 1, 4: 3, 80: 8}.items():
        monkeypatch.setattr(sharing, "smallest_memory", lambda size=gibibytes: size * 2**30)
        assert sharing.gpu_pool("auto", lambda: drafts) == Pool(("GPU-aaa", "GPU-ccc"), jobs)


@pytest.mark.parametrize("value", ["0", "1.5", "many", "true"])
def test_a_bad_number_of_jobs_is_refused(refusal, tiny, value):
    assert "sweep.jobs_per_gpu" in refusal("task=ocnli", *tiny, "seed=1,2", f"sweep.jobs_per_gpu={value}")
