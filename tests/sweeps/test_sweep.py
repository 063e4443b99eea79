import threading
from collections import Counter
from pathlib import Path

import psutil
import pytest
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper

from clue_ft.config.overrides import hydra_session
from clue_ft.launch.gpus import Pool, claim, free_gpus
from clue_ft.results.folder import find_runs
from clue_ft.sweeps.sweep import sweep
from clue_ft.training.trainer import Trainer
from clue_ft.utils.errors import UserError
from tests.corpus import write
from tests.helpers import finish, wait_for, weights
from tests.training.test_recovery import on_call, terminate_at


def runs():
    return find_runs([Path("outputs")])


def planned(monkeypatch, *words):
    """The jobs of a sweep, as Hydra hands them to its launcher."""
    jobs = []

    def note(_launcher, batch, initial_job_idx):
        jobs.extend(dict(word.split("=", 1) for word in job) for job in batch)
        return []

    for kind, method, stand_in in ((Launcher, "launch", note), (Sweeper, "validate_batch_is_legal", lambda *_: None)):
        for plugin in Plugins.instance().discover(kind):
            monkeypatch.setattr(plugin, method, stand_in)
    monkeypatch.setattr("clue_ft.sweeps.sweep.check_jobs", lambda _: None)  # which would fetch the real data
    with hydra_session():
        sweep(list(words))
    return jobs


def test_an_unforeseen_error_leaves_the_other_jobs_to_run(cli, tiny, monkeypatch):
    on_call(monkeypatch, Trainer, "fit", 1, lambda: 1 / 0)
    finished = cli("task=tnews", *tiny, "seed=1,2")
    assert finished.status == 1
    assert "Traceback" in finished.err
    assert "seed=1: ZeroDivisionError" in finished.err.partition("1 of 2 jobs failed")[2]
    assert [run.result()["seed"] for run in runs()] == [2]


def test_an_interrupted_sweep_skips_and_resumes(cli, tiny, monkeypatch):
    words = ["task=tnews", *tiny, "seed=1,2,3"]
    with monkeypatch.context() as patch:
        terminate_at(patch, 5)
        assert cli(*words).status == 143
    finished = cli(*words)
    assert (finished.err.count("finished already"), finished.err.count("Resuming after update 2")) == (1, 1)
    assert len(runs()) == 3


def test_only_the_best_weights_are_kept_and_the_rest_can_still_be_packed(train, cli, refusal, tiny, monkeypatch):
    stranger, held = train("ocnli", "seed=9", "train.lr=0"), []
    fit = Trainer.fit
    monkeypatch.setattr(
        Trainer, "fit", lambda self: held.append(len(list(Path().glob("outputs/*/model")))) or fit(self)
    )
    words = ["task=ocnli", *tiny, "train.epochs=8", "train.lr=1e-9,1e-2,2e-9", "sweep.keep_weights=1"]
    assert cli(*words).status == 0
    assert held == [1, 2, 2]
    best = max(runs(), key=lambda run: run.result()["score"])
    assert {run.path.name for run in runs() if run.model.is_dir()} == {best.path.name, stranger.path.name}
    assert cli(*words).err.count("finished already") == 3
    assert best.model.is_dir()
    bare = next(run for run in runs() if not run.model.is_dir())
    assert "sweep.keep_weights" in refusal("predict", bare.path)
    assert "sweep.keep_weights" in refusal("task=ocnli", *tiny, f"model.path={bare.path}")
    assert cli("submit", "outputs", "--select", "ensemble", "--every-config", "--unofficial").status == 0


def test_paddles_grid_has_its_134_runs(monkeypatch):
    jobs = planned(monkeypatch, "experiment=paddle-grid")
    expected = dict.fromkeys(["afqmc", "tnews", "cmnli", "ocnli", "csl"], 12) | dict.fromkeys(["cmrc", "chid", "c3"], 6)
    assert Counter(job["task"] for job in jobs) == expected | {"iflytek": 24, "wsc": 32}
    assert {job["model.dropout"] for job in jobs if job["task"] == "wsc"} == {"null", "0"}


def test_the_command_line_narrows_a_grid(cli, tiny):
    assert cli("experiment=paddle-grid", "task=wsc,c3", *tiny).status == 0  # `tiny` pins the rate and the batch
    found = [(run.result()["task"], run.config().model.dropout, run.config().train.eval_every) for run in runs()]
    assert sorted(found, key=str) == [("c3", None, None), ("wsc", 0, 100), ("wsc", None, 100)]


def test_the_five_seed_study(cli, tiny, monkeypatch):
    finished = cli("experiment=clue11-seeds", "task=wsc", *tiny, "submit.unofficial=true")
    assert "over 5 seeds" in finished.out
    assert "ensemble dev" in finished.out
    assert Path("outputs/submit.zip").is_file()
    assert len(planned(monkeypatch, "experiment=clue11-seeds")) == 45


@pytest.mark.parametrize(
    ("visible", "free"),
    [(None, ["GPU-aaa", "GPU-ccc"]), ("2,1", ["2"]), ("GPU-bb,GPU-aaa", ["GPU-aaa"]), ("", []), ("-1", [])],
)
def test_gpus_in_use_are_left_out(cards, monkeypatch, visible, free):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert free_gpus() == free


def test_no_free_gpu_is_an_error(cards, refusal, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert "in use" in refusal("task=wsc", "hydra/launcher=joblib")  # a launcher counts for one job too


def test_a_job_waits_for_its_gpus():
    got = []

    def wants_two():
        with claim(Pool(["a", "b", "c"]), 2) as gpus:
            got.extend(gpus)

    with claim(Pool(["a", "b", "c"]), 1) as first:
        with claim(Pool(["a", "b", "c"]), 1) as second:
            (waiting := threading.Thread(target=wants_two)).start()
            waiting.join(0.5)
            assert (first, second, got) == (["a"], ["b"], [])
        waiting.join()
    assert sorted(got) == ["b", "c"]
    with pytest.raises(UserError, match="only 1 GPUs"), claim(Pool(["a"]), 2):
        pass


def workers(process):
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        try:
            found += [child] * ("clue_ft.launch.worker" in child.cmdline())
        except psutil.Error:
            continue
    return found


@pytest.mark.slow
def test_joblib_gives_each_job_a_gpu_and_survives_a_crash(cards, start, train, tiny, monkeypatch):
    process = start("clue_ft", "task=tnews", *tiny, "seed=1,2", "hydra/launcher=joblib")
    wait_for(lambda: len(workers(process)) == 2)
    both = workers(process)
    assert {worker.environ()["CUDA_VISIBLE_DEVICES"] for worker in both} == {"GPU-aaa", "GPU-ccc"}
    both[0].kill()
    assert "killed by SIGKILL" in finish(process, status=1).partition("1 of 2 jobs failed")[2]
    (run,) = runs()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert weights(run) == weights(train("tnews", f"seed={run.result()['seed']}", "output_dir=alone"))


@pytest.mark.slow
def test_a_killed_joblib_sweep_leaves_no_job_behind(start, tiny):
    process = start("clue_ft", "task=tnews", *tiny, "seed=1,2", "train.epochs=1000", "hydra/launcher=joblib")
    wait_for(lambda: len(workers(process)) == 2)
    both = workers(process)
    process.kill()
    process.communicate(timeout=60)  # its output ends when all who share it are gone
    assert not any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in both)


@pytest.mark.slow
def test_submitit_runs_the_jobs_and_lists_the_failed(start, tiny):
    words = ["task=tnews", *tiny, "train.precision=fp32,fp16", "sweep.keep_weights=0", "hydra/launcher=submitit_local"]
    assert "train.precision=fp16" in finish(start("clue_ft", *words), 1).partition("1 of 2 jobs")[2]
    (run,) = runs()
    assert not run.model.exists()


def test_a_grid_of_ones_own_goes_on_after_a_lost_job(refusal, tiny, monkeypatch):
    grid = "sweep: {grid: {wsc: {variant: [训练, b]}, csl: {seed: [1, 2]}}}"
    write(Path("my/experiment/mine.yaml"), f"# @package _global_\n{grid}\n")

    def lose(_launcher, batch, initial_job_idx):
        raise RuntimeError(f"node failed under {len(batch)} jobs")

    for plugin in Plugins.instance().discover(Launcher):
        monkeypatch.setattr(plugin, "launch", lose)
    said = refusal("--config-dir", "my", "experiment=mine", *tiny, "hydra/launcher=submitit_slurm")
    assert said.count("lost a job: node failed under 2 jobs") == 2
