import shlex
import signal
from pathlib import Path

import optuna
import pytest
from hydra import compose
from omegaconf import OmegaConf
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

import clue_ft
from clue_ft.config.overrides import hydra_session, parse
from clue_ft.launch.gpus import Workers
from clue_ft.launch.processes import supervise
from clue_ft.pipeline.configure import configure
from clue_ft.results.folder import find_runs
from clue_ft.sweeps.search.space import build_space
from clue_ft.utils.errors import Pruned
from tests.helpers import TASKS, finish, wait_for
from tests.training.test_recovery import only_run, terminate_at

RATES = "train.lr=tag(log,interval(1e-4,1e-2))"


def trials(url="sqlite:///outputs/tune.db"):
    (name,) = optuna.get_all_study_names(url)
    return optuna.load_study(study_name=name, storage=url).trials


def test_the_command_line_pins_replaces_and_adds_dimensions():
    configured = {"train": {"lr": "interval(1e-5, 1e-4)", "warmup": "interval(0, 1)", "batch_size": [8, 16]}}
    configured["data.train_file"] = ["训练.json", "b.json"]
    words = ["train.warmup=0.1", "train.lr=tag(log,interval(1,2))", "train.epochs=range(2,7,2)", "model=rbt3,ernie"]
    assert build_space(configured, parse([*words, "+tune.space.data.max_length=interval(8,64)"])) == {
        "data.max_length": IntDistribution(8, 64),
        "data.train_file": CategoricalDistribution(["'训练.json'", "'b.json'"]),
        "model": CategoricalDistribution(["rbt3", "ernie"]),
        "train.batch_size": CategoricalDistribution(["8", "16"]),
        "train.epochs": IntDistribution(2, 6, step=2),
        "train.lr": FloatDistribution(1, 2, log=True),
    }


@pytest.mark.parametrize("task", [task for task in TASKS if "/" not in task] + ["fewclue/tnews", "fewclue/csl"])
def test_a_tasks_space_holds_its_recipe(task):
    with hydra_session():
        composed = compose("config", [f"task={task}"])
        space, recipe = build_space(OmegaConf.to_container(composed.tune.space), []), composed.train
    assert space["train.lr"].low <= recipe.lr <= space["train.lr"].high
    assert str(recipe.batch_size) in space["train.batch_size"].choices


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("seed=1,2", "cannot search over seed"),
        ("train.rl=interval(0,1)", "Did you mean train.lr?"),
        ("train.warmup=interval(0,2)", "train.warmup=2.0 is out of range"),
        ("train.lr=tag(log,interval(0,1))", "Cannot search train.lr"),
        ("train.warmup=0", "nothing to search"),
        ("data.limit_dev=0", "cannot be 0"),
        ("tune.trials=0", "out of range"),
        ("tune.storage=nosuch://me:secret@localhost/db", "Cannot open the database of tune.storage"),
        ("train.precision=fp16", "3 trials in a row failed"),
    ],
)
def test_mistakes(refusal, tiny, setting, message):
    said = refusal("tune", "task=tnews", *tiny, setting)
    assert message in said
    assert "secret" not in said


def test_a_search_prunes_and_prints_a_command_that_names_its_best_run(cli, tiny):
    words = ["tune", "task=ocnli", *tiny, "train.epochs=12", "train.lr=tag(log,interval(1e-3,2e-2))"]
    out = cli(*words, "tune.trials=7", "sweep.keep_weights=1", "output_dir=调参 100%?").out
    finished = find_runs([Path("调参 100%?")])
    pruned = set(Path("调参 100%?").glob("ocnli-*")) - {run.path for run in finished}
    assert 0 < len(pruned) == out.count("pruned after") == 7 - len(finished)
    assert not [part for path in pruned for part in path.glob("[!.]*") if part.is_dir()]
    assert sum(run.model.is_dir() for run in finished) == 1
    assert Path("调参 100%?/tune.db").is_file()
    program, *command = shlex.split(out.splitlines()[-1])
    again = cli(*command)
    assert program == "clue-ft"
    assert "finished already" in again.err
    assert Path(again.out.rpartition("folder")[2].strip(), "model").is_dir()
    assert f"accuracy {max(run.result()['score'] for run in finished):.2f}" in again.out


def test_a_stopped_trial_goes_on_from_its_checkpoint(cli, tiny, monkeypatch):
    words = ["tune", "task=tnews", *tiny, RATES]
    with monkeypatch.context() as patch:
        terminate_at(patch, 5)
        assert cli(*words, "tune.trials=2").status == 143
    assert "Resuming after update 2" in cli(*words, "tune.trials=2").err
    first, stopped, resumed = trials()
    assert first.params != stopped.params == resumed.params
    assert "Trial" not in cli(*words, "tune.trials=2").err
    assert cli(*words, "tune.trials=3").err.count("Trial") == 1
    assert len(list(Path("outputs").glob("tnews-*"))) == 3


def test_other_data_is_another_study_and_a_named_one_stays_the_same(cli, refusal, tiny):
    words = ["tune", "task=tnews", *tiny, "tune.trials=1", "tune.storage=sqlite:///shared.db"]
    for limit in (5, 6):
        assert "Trial 0" in cli(*words, f"data.limit_dev={limit}").err
    assert cli(*words, "tune.name=mine").status == 0
    for change in (RATES, "task=wsc", "data.limit_train=5"):
        assert "Set another tune.name" in refusal(*words, "tune.name=mine", change)
    assert not any("shared.db" in run.config_file.read_text(encoding="utf-8") for run in find_runs([Path()]))


def test_a_study_whose_trials_no_longer_lead_to_their_runs_is_begun_again(cli, refusal, tiny):
    """A first stage is no part of a study's name."""
    words = ["tune", "task=tnews", *tiny, "train.max_steps=1", RATES, "tune.trials=1"]
    staged = ["train.transfer=wsc", "per_task.wsc.train.max_steps=1"]
    assert ["Trial 0" in cli(*words, *more).err for more in ([], staged, [], staged)] == [True, True, False, False]
    assert cli(*words, "tune.name=mine").status == 0
    assert "Set another tune.name" in refusal(*words, "tune.name=mine", *staged)


def test_the_advised_seeds_give_a_score_without_the_one_tuned_on(cli, tiny):
    out = cli("tune", "task=tnews", *tiny, "train.max_steps=1", RATES, "seed=2", "tune.trials=2").out
    assert "Add seed=1,3,4 to its command" in out
    assert "(1, best of 2)" in (table := cli("report", "outputs").out)
    assert "used to choose, and need fresh seeds: tnews" in table
    assert "without seed 2, which tune chose on" in cli(*shlex.split(out.splitlines()[-1])[1:], "seed=1,2,3").out
    fresh = [run.result()["score"] for run in find_runs([Path("outputs")]) if run.result()["seed"] != 2]
    table = clue_ft.report()
    assert (table.tnews[0], table.tnews_seeds[0]) == (pytest.approx(sum(fresh) / 2), 2)
    assert "The seed that tune chose on is left out of the mean: tnews seed 2." in table.attrs["notes"]


@pytest.mark.slow
def test_a_live_workers_trial_is_left_alone_and_a_killed_ones_is_taken_over(start, cli, tiny):
    words = ["tune", "task=tnews", *tiny, RATES, "train.max_steps=60", "train.save_every=5", "train.eval_every=1000"]
    other = start("clue_ft", *words, "tune.trials=2")
    wait_for(lambda: list(Path().glob("outputs/*/checkpoints/step*")))
    other.send_signal(signal.SIGSTOP)
    assert cli(*words, "tune.trials=2").status == 0
    assert [trial.state for trial in trials()] == [TrialState.RUNNING, TrialState.COMPLETE]
    other.kill()
    finish(other, -signal.SIGKILL)
    assert "Resuming after update" in cli(*words, "tune.trials=2").err
    assert trials()[2].params == trials()[0].params
    assert len(find_runs([Path("outputs")])) == 2


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_trial_in_other_processes_is_pruned_too(tiny, processes):
    asked = []
    with pytest.raises(Pruned):
        config = configure("task=tnews", *tiny, "train.epochs=4")
        supervise(config, Workers(processes), lambda fraction, score: asked.append(fraction) or len(asked) == 2)
    assert asked == [0.25, 0.5]
    assert not only_run().checkpoints.exists()
