import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import clue_ft
from clue_ft.config.overrides import as_overrides
from clue_ft.results.folder import find_runs
from clue_ft.results.status import status_of
from clue_ft.sweeps.plan import plan
from clue_ft.training.trainer import Trainer
from tests.corpus import write
from tests.training.test_recovery import RECIPE, stop_at


@pytest.mark.parametrize(
    "command",
    [
        "task=tnews,c3 seed=1,2 train.lr=1e-3,1",
        "task=cmrc data.folds=2 train.epochs=0,1.5",
        "task=afqmc,csl train.lr=1e-3,2e-3 per_task.csl.train.lr=5e-3",
        "task=tnews seed=1,2 train.max_steps=${seed}",
        "task=tnews +sweep.grid.tnews.train.batch_size=[4,100] variant=甲,1",
    ],
)
def test_the_plan_has_the_runs_that_the_command_then_makes(cli, tiny, command, monkeypatch):
    words = [*tiny, *command.split()]
    jobs = plan(as_overrides(words))
    assert {job.state for job in jobs} == {"new"}
    assert not Path("outputs").exists()
    fit, tokens = Trainer.fit, {}
    monkeypatch.setattr(Trainer, "fit", lambda self: tokens.setdefault(self.folder.path, fit(self)))
    assert cli(*words).status == 0
    assert sorted(job.folder.path for job in jobs) == [run.path for run in find_runs([Path("outputs")])]
    for job in jobs:
        assert job.cost.tokens == pytest.approx(tokens[job.folder.path].tokens, rel=0.1)
        assert job.cost.disk == pytest.approx((job.folder.model / "model.safetensors").stat().st_size, rel=0.1)
    assert f"{len(jobs)} jobs: {len(jobs)} finished." in cli("plan", *words).out


def test_each_shape_is_timed_once_and_nothing_when_all_is_finished(cli, tiny, checkpoint, monkeypatch):
    shutil.copytree(checkpoint("bert"), "later")
    update, timed = Trainer.update, set()
    monkeypatch.setattr(Trainer, "update", lambda self: timed.add(self) or update(self))
    words = ["task=tnews", *tiny, "train.batch_size=8,16"]
    files = set(Path().rglob("*"))
    jobs = plan(
        [*words, "seed=1,2", "train.lr=1e-3,1e-4", "train.epochs=1,2", f"model.path={checkpoint('bert')},later"]
    )
    assert (len(jobs), sorted(trainer.settings.batch_size for trainer in timed)) == (32, [8, 16])
    assert set(Path().rglob("*")) == files
    assert cli(*words).status == 0
    monkeypatch.setattr("clue_ft.sweeps.plan.measure", None)
    assert "2 jobs: 2 finished." in cli("plan", *words).out


def test_the_time_left_follows_the_timed_updates_and_the_saved_state(cli, tiny, monkeypatch):
    """On a clock that only updates move, by a millisecond for each token."""
    stop_at(cli, tiny, monkeypatch, 7)
    update, clock = Trainer.update, SimpleNamespace(now=0)

    def timed_update(self):
        before = self.progress.tokens
        outcome = update(self)
        clock.now += (self.progress.tokens - before) / 1000
        return outcome

    monkeypatch.setattr(Trainer, "update", timed_update)
    monkeypatch.setattr("clue_ft.sweeps.cost.time", SimpleNamespace(perf_counter=lambda: clock.now))
    stopped, new = plan(["task=ocnli", *tiny, *RECIPE, "seed=42,1"])
    assert new.seconds_left == pytest.approx(new.cost.tokens / 1000)
    assert stopped.seconds_left == pytest.approx(new.seconds_left * (1 - 7 / status_of(stopped.folder).total))


class LongestFive(clue_ft.Method):
    evaluations = 0

    def after_evaluation(self, state):
        self.evaluations += 1

    def sample(self, examples, epoch, random):
        assert self.evaluations == epoch  # as a method that follows the dev score relies on
        return sorted(range(len(examples)), key=lambda index: -sum(map(len, examples[index].texts)))[:5]


@pytest.mark.parametrize("task", ["tnews", "cmrc"])
def test_tokens_are_those_of_a_methods_sample(train, tiny, monkeypatch, task):
    words = [f"methods.few._target_={__name__}.LongestFive", "train.epochs=3"]
    (job,) = plan(as_overrides([f"task={task}", *tiny, *words]))
    fit, trained = Trainer.fit, []
    monkeypatch.setattr(Trainer, "fit", lambda self: trained.append(fit(self)) or trained[0])
    train(task, *words)
    assert job.cost.tokens == trained[0].tokens


def test_students_pretraining_and_sharded_jobs_are_planned(cli, train, tiny, pretrained):
    teacher = train("tnews")
    assert "1 job: 1 new.\nTo do" in cli("plan", "task=tnews", *tiny, f"train.teacher={teacher.path}").out
    assert (
        "1 new, 1 waiting.\nTo do" in cli("plan", "task=tnews", *tiny, f"model.path={pretrained}", "train.tapt=1").out
    )
    assert "have no estimate" in cli("plan", "task=afqmc", *tiny, "train.shard=true", "train.processes=2").out


def test_a_first_stage_is_listed_once_and_the_rest_wait_for_it(cli, tiny):
    words = ["task=afqmc", *tiny, "train.transfer=wsc", "per_task.wsc.train.max_steps=1"]
    out = cli("plan", *words, "seed=1,2").out
    assert "3 jobs: 1 new, 2 waiting." in out
    assert re.search(r"To do: [\d,]+ tokens to train on, .* MB of weights", out)
    assert cli(*words, "seed=1").status == 0
    assert "3 jobs: 2 finished, 1 new." in cli("plan", *words, "seed=1,2").out


def test_a_final_fits_twin_is_a_job_too(train, tiny):
    twin = train("tnews", "seed=1")
    words = ["task=tnews", *tiny, "data.train_on_dev=true", "seed=1,2"]
    jobs = plan(words)
    assert [job.state for job in jobs] == ["finished", "new", "new", "new"]
    assert (jobs[0].name, jobs[0].folder.path.name) == ("task=tnews seed=1 with dev held out", twin.path.name)
    assert len(plan([*words, "train.stop_at=1"])) == 2


def test_a_job_that_would_fail_is_named_beside_the_others(cli, refusal, tiny):
    finished = cli("plan", "task=tnews", *tiny, "train.warmup=0.1,7")
    assert (finished.status, "2 jobs: 1 new, 1 invalid." in finished.out) == (1, True)
    assert "train.warmup=7.0 is out of range" in finished.err
    assert "Did you mean train.lr" in refusal("plan", "task=tnews", "train.learning_rate=1")
    assert "train.lr" in refusal("plan", "task=tnews", *tiny, "train.lr=1e-3,fast")


def test_a_first_stage_keeps_its_weights_or_is_trained_again(cli, tiny, train):
    recipe = [*tiny, "train.transfer=wsc", "data.max_length=128"]
    recipe += [f"per_task.wsc.train.{key}" for key in ("epochs=1", "batch_size=8", "lr=3e-3", "log_every=1")]
    finished = cli("task=wsc,afqmc", *recipe, "seed=1,42", "sweep.keep_weights=0")
    assert (finished.status, "again" in finished.err) == (0, False)
    assert [model.parent.name[:15] for model in Path("outputs").glob("*/model")] == ["wsc-bert-seed42"]
    assert cli("task=wsc", *recipe, "train.transfer=null", "sweep.keep_weights=0", "-m").status == 0
    assert len(list(Path("outputs").glob("*/model"))) == 1

    train("wsc", *recipe, "output_dir=cleaned")
    assert cli("clean", "cleaned", "--yes").status == 0
    finished = cli("task=afqmc", *recipe, "output_dir=cleaned")
    assert (finished.status, "again, since its weights were removed" in finished.err) == (0, True)


def test_a_sweep_says_when_it_cannot_write(refusal, tiny):
    write(Path("taken"), "")
    assert refusal("task=tnews", *tiny, "seed=1,2", "output_dir=taken/runs").startswith("Cannot write")
    Path("outputs/.sweep/multirun.yaml").mkdir(parents=True)
    assert refusal("task=tnews", *tiny, "seed=1,2").startswith("Cannot write")


def test_a_decoders_tokens_include_its_demonstrations_and_its_size_is_counted(train, tiny, checkpoint, monkeypatch):
    words = [f"model.path={checkpoint('qwen2')}", "head=likelihood"]
    bare, shown = plan(["task=tnews", *tiny, *words, "++head.shots=0,2"])
    assert (bare.name, shown.name) == ("task=tnews head.shots=0", "task=tnews head.shots=2")
    fit, trained = Trainer.fit, []
    monkeypatch.setattr(Trainer, "fit", lambda self: trained.append(fit(self)) or trained[0])
    run = train("tnews", *words, "head.shots=2")
    assert shown.cost.tokens > 2 * bare.cost.tokens
    assert shown.cost.tokens == pytest.approx(trained[0].tokens, rel=0.1)
    assert shown.cost.disk == pytest.approx((run.model / "model.safetensors").stat().st_size, rel=0.1)
