"""Jobs under submitit, with its own signal handlers and stand-ins for Slurm's programs."""

import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from submitit.core.job_environment import JobEnvironment

from clue_ft.launch.job import Job
from clue_ft.pipeline.configure import configure
from clue_ft.results.status import saved_step
from clue_ft.training.trainer import Trainer
from tests.corpus import write
from tests.helpers import finish, logged, wait_for, weights
from tests.sweeps.test_sweep import workers
from tests.training.test_recovery import on_call, only_run

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Slurm's signals")


@pytest.fixture
def requeued(monkeypatch):
    """Makes this process one of submitit's jobs. Lists the update that was saved at each requeue."""
    saved = []
    job = SimpleNamespace(
        global_rank=0, _usr_sig=lambda: signal.SIGUSR2, _requeue=lambda _: saved.append(saved_step(only_run()))
    )
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGCONT, signal.SIGUSR2)}
    monkeypatch.setenv("SUBMITIT_FOLDER", "logs")
    JobEnvironment._handle_signals(job, None, SimpleNamespace(function=None, _timeout_min=600, _timeout_countdown=3))
    yield saved
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("sent", ["SIGUSR2", "SIGTERM SIGUSR2", "SIGUSR2 SIGTERM"])
def test_a_job_saves_and_only_then_is_queued_again(requeued, tiny, monkeypatch, sent):
    on_call(monkeypatch, Trainer, "update", 2, lambda: [signal.raise_signal(signal.Signals[n]) for n in sent.split()])
    with pytest.raises(SystemExit):
        Job(configure("task=tnews", *tiny)).run()
    assert requeued == [2]


def test_sigterm_alone_costs_a_job_nothing(requeued, tiny, train, monkeypatch):
    on_call(monkeypatch, Trainer, "update", 2, lambda: signal.raise_signal(signal.SIGTERM))
    run = Job(configure("task=tnews", *tiny)).run()
    assert not requeued
    assert weights(run) == weights(train("tnews", "output_dir=undisturbed"))


@pytest.mark.parametrize(
    ("sbatch", "message"),
    [
        (
            "echo 'sbatch: error: QOSMaxJobs' >&2; echo 'sbatch: error: Invalid partition' >&2; exit 1",
            "Invalid partition",
        ),
        (None, "srun"),
    ],
)
def test_a_refused_submission_is_no_lost_job(refusal, tiny, monkeypatch, sbatch, message):
    for name in ("sbatch", "srun") if sbatch else ():
        write(Path("bin", name), f"#!/bin/sh\n{sbatch}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    said = refusal("task=tnews", *tiny, "hydra/launcher=submitit_slurm")
    assert "submitit_slurm could not queue the jobs" in said
    assert message in said
    assert "still be running" not in said


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, getattr(signal, "SIGUSR2", None)])
def test_a_real_job_survives_a_signal_to_all_its_processes(start, tiny, number):
    """As Slurm sends it."""
    words = ["task=tnews", *tiny, "train.max_steps=400", "train.eval_every=400", "hydra/launcher=submitit_local"]
    process = start("clue_ft", *words)
    wait_for(lambda: any(file.stat().st_size for file in Path().glob("outputs/*/metrics.jsonl")))
    (worker,) = workers(process)
    for member in (worker.parent(), worker):
        member.send_signal(number)
    finish(process)
    assert any("Resuming after update" in file.read_text("utf-8") for file in Path("outputs/.sweep").rglob("*.err"))
    assert len(logged(only_run(), "loss")) == 400
