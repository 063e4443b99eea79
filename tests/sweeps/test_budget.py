"""`tune` with a budget, or over several tasks. Most tests put a clock that counts runs in place of the wall's."""

import json
import math
import random
import re
import shlex
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clue_ft.answers.scores import Scores
from clue_ft.data.reserve import divide_dev
from clue_ft.data.splits import load_split
from clue_ft.pipeline.configure import configure
from clue_ft.pipeline.inputs import load_inputs
from clue_ft.results.folder import RunFolder, find_runs
from clue_ft.results.status import read_statuses
from clue_ft.sweeps import plan
from clue_ft.sweeps.cost import Measurement
from clue_ft.sweeps.search import judge, ledger
from clue_ft.sweeps.search.costs import cut_to_fit, duration
from clue_ft.sweeps.search.request import Request, parse_duration
from clue_ft.sweeps.search.space import build_space
from clue_ft.sweeps.search.task import TaskSearch
from clue_ft.training.trainer import Trainer
from tests.corpus import write
from tests.helpers import logged, members, weights
from tests.pipeline.test_joint import reviews
from tests.training.test_recovery import on_call, terminate_at

ZIP = ["submit.board=clue1.1", "submit.unofficial=true"]


@pytest.fixture
def clock(monkeypatch):
    """An update takes 10 seconds, and nothing else takes any."""
    now, update = SimpleNamespace(seconds=0), Trainer.update

    def timed(self):
        now.seconds += 10
        return update(self)

    def measure(config, inputs):
        updates = -(-len(inputs.splits["train"].examples) // config.train.batch_size)
        return Measurement(0, 0, 0, updates_per_epoch=updates, tokens_per_update=1, seconds_per_token=10)

    wall = SimpleNamespace(monotonic=lambda: now.seconds, time=lambda: now.seconds)
    for module in ("sweeps.search.ledger", "sweeps.search.search", "sweeps.search.rounds", "sweeps.tune", "cli.tune"):
        monkeypatch.setattr(f"clue_ft.{module}.time", wall)
    monkeypatch.setattr("clue_ft.utils.environment.time", wall)
    monkeypatch.setattr(Trainer, "update", timed)
    monkeypatch.setattr(plan, "measure", measure)
    monkeypatch.setattr(TaskSearch, "seconds_to_repeat", lambda self, run: 10 * run.result.steps)
    return now


def record():
    return json.loads(Path("outputs/tune.json").read_text(encoding="utf-8"))


def attempts():
    (file,) = Path("outputs/.tune").glob("search-*.json")
    return json.loads(file.read_text(encoding="utf-8"))["attempts"]


def test_a_search_spends_its_budget_and_ends_in_a_checked_zip_of_the_runs_it_names(cli, tiny, clock):
    words = ["tune", "task=tnews,cmrc", *tiny, *ZIP, "tune.ideas.drcd=null"]
    finished = cli(*words, "tune.budget=10m")
    assert finished.status == 0, finished.err
    assert 540 <= clock.seconds <= 660
    assert "tnews is now led by one run of the default recipe." in finished.err
    assert [attempt["move"] for attempt in attempts()[:2]] == [ledger.DEFAULT] * 2
    assert cli("check", "outputs/submit.zip", "--board", "clue1.1").out.count("_predict.json") >= 2
    manifest = json.loads(Path("outputs/submit.manifest.json").read_text(encoding="utf-8"))
    packed = {entry["task"]: {run["folder"] for run in entry["runs"]} for entry in manifest["files"].values()}
    assert packed == {task: set(own["runs"]) for task, own in record().items()}
    assert record()["tnews"]["default"] == RunFolder(Path(record()["tnews"]["default_run"])).result()["score"]

    before, spent, zipped = attempts(), clock.seconds, members("outputs/submit.zip")
    for command in (command for own in record().values() for command in own["commands"]):
        assert command in finished.out
        assert "finished already" in cli(*shlex.split(command)[1:]).err
    assert cli(*words, "tune.budget=10m").status == 0
    assert (attempts(), clock.seconds, members("outputs/submit.zip")) == (before, spent, zipped)

    assert cli(*words, "tune.budget=0.25h").status == 0
    assert attempts()[: len(before)] == before
    assert 810 <= clock.seconds <= 990


def test_a_default_is_cut_to_fit_and_a_larger_budget_trains_it_whole(cli, tiny, clock):
    words = ["tune", "task=ocnli", *tiny, "train.epochs=10"]
    finished = cli(*words, "tune.budget=3m")
    assert "cut to fit the budget" in finished.err
    assert f"cut to {record()['ocnli']['cut']} updates" in finished.out
    assert 150 <= clock.seconds <= 180
    assert cli(*words, "tune.budget=10m").status == 0
    assert record()["ocnli"]["cut"] is None
    assert {RunFolder(Path(run)).result()["steps"] for run in record()["ocnli"]["runs"]} == {30}


def test_a_budget_too_small_is_refused_with_one_that_does(cli, refusal, tiny, clock):
    words = ["tune", "task=ocnli,tnews", *tiny, "train.epochs=10"]
    least = re.search(r"machine is (tune.budget=\w+)\.", refusal(*words, "tune.budget=1m"))[1]
    assert not list(Path().glob("outputs/*-seed*"))
    assert cli(*words, least).status == 0
    assert clock.seconds <= parse_duration(least.partition("=")[2])


def test_a_stopped_search_has_a_zip_and_goes_on_within_the_same_budget(cli, tiny, clock, monkeypatch):
    words = ["tune", "task=ocnli", *tiny, *ZIP, "tune.budget=200s", "tune.ideas.cmnli=null"]
    with monkeypatch.context() as patch:
        terminate_at(patch, 5)
        assert cli(*words).status
    assert list(members("outputs/submit.zip")) == ["ocnli_50k_predict.json"]
    assert "Resuming after update 2" in cli(*words).err
    assert 170 <= clock.seconds <= 220


def test_a_run_that_takes_longer_than_expected_stops_at_the_deadline_and_resumes_later(cli, tiny, clock, monkeypatch):
    def stall():
        clock.seconds += 1000

    words = ["tune", "task=ocnli", *tiny, "tune.ideas.cmnli=null"]
    on_call(monkeypatch, Trainer, "update", 4, stall)
    assert cli(*words, "tune.budget=200s").status == 0
    assert clock.seconds == 1040
    assert len(record()["ocnli"]["runs"]) == 1
    assert [s.cause for s in read_statuses([Path("outputs")]) if s.state == "stopped"] == ["at the end of tune.budget"]
    assert "Resuming after update 1" in cli(*words, "tune.budget=1070s").err


def test_a_better_encoder_wins_and_own_data_gets_a_run_to_export(cli, tiny, clock, train):
    own = [f"data.train_file={reviews()}", f"data.dev_file={reviews('dev.csv', 120, seed=1)}"]
    learnt = train("custom", *own, "train.epochs=20", "train.lr=1e-2", "output_dir=elsewhere")
    models = f"{tiny[1]},{learnt.model}"
    finished = cli("tune", "task=custom", *own, tiny[0], *tiny[2:], "train.lr=1e-7", models, "tune.budget=200s")
    assert "beats the default" in finished.out, finished.err
    result = record()["custom"]
    assert (result["held_out"], result["is_default"]) == (100, False)
    assert result["default"] < 70 < result["best_run_held_out"]
    assert cli("export", result["best_run"], "--output", "exported").status == 0
    assert all((Path(run) / "tuned.json").is_file() for run in result["runs"])


def test_the_reserve_has_no_part_in_any_choice(cli, tiny, clock):
    """With every reserved label changed, the search makes the same runs and the same choice."""
    draw = random.Random(0)
    rows = [line.split(",")[0] for line in reviews("dev.csv", 60, seed=1).read_text(encoding="utf-8").split()[1:]]
    labels = [draw.choice("好坏") for _ in rows]

    def searched(folder, labels):
        write(
            Path("dev.csv"),
            "text,label\n" + "".join(f"{text},{label}\n" for text, label in zip(rows, labels, strict=True)),
        )
        words = ["task=custom", f"data.train_file={reviews()}", "data.dev_file=dev.csv", *tiny, "train.epochs=2"]
        assert cli("tune", *words, f"output_dir={folder}", "tune.budget=12m").status == 0
        result = json.loads(Path(folder, "tune.json").read_text(encoding="utf-8"))["custom"]
        curves = sorted((run.result()["seed"], str(logged(run, "dev"))) for run in find_runs([Path(folder)]))
        return result["held_out"], curves, [weights(RunFolder(Path(run))) for run in result["runs"]]

    choosing, reserved = [row for row in range(60) if row % 3], list(range(0, 60, 3))
    with pytest.MonkeyPatch.context() as patch:  # the real division is stratified, and so would move with the labels
        for module in ("pipeline.tasks", "sweeps.search.judge"):
            patch.setattr(f"clue_ft.{module}.divide_dev", lambda *_: (choosing, reserved))
        first = searched("first", labels)
        second = searched(
            "second", [{"好": "坏", "坏": "好"}[x] if row in reserved else x for row, x in enumerate(labels)]
        )
    assert first[1:] == second[1:]
    assert first[0] == pytest.approx(100 - second[0])


@pytest.mark.parametrize(("unseen", "seen", "choose"), [(60, 20, 40), (18, 60, 72), (0, 60, 60)])
def test_dev_examples_that_are_in_train_never_score_and_choose_only_if_they_are_most(tiny, unseen, seen, choose):
    train, fresh = (reviews(name, 60, seed).read_text(encoding="utf-8") for name, seed in (("train.csv", 0), ("b", 1)))
    rows = fresh.splitlines(keepends=True)[: 1 + unseen] + train.splitlines(keepends=True)[1 : 1 + seen]
    write(Path("dev.csv"), "".join(rows))
    config = configure("task=custom", *tiny, "data.train_file=train.csv", "data.dev_file=dev.csv", "data.reserve=0.33")
    choosing, reserved = divide_dev(config, *(load_split(config.task, config.data, name) for name in ("dev", "train")))
    assert (len(choosing), len(reserved)) == (choose, unseen // 3)
    assert set(reserved) <= set(range(unseen)) - set(choosing)


@pytest.mark.parametrize(("edge", "least", "most"), [(0, 0, 0.15), (0.5, 0.9, 1)])
def test_the_default_stays_among_equals_and_gives_way_to_a_real_gain(tiny, monkeypatch, edge, least, most):
    own = [f"data.train_file={reviews()}", f"data.dev_file={reviews('dev.csv', 900, seed=1)}", "data.reserve=0.33"]
    config = configure("task=custom", *tiny, *own)
    inputs = load_inputs(config)
    examples, labels = inputs.splits["dev"].examples, np.array(config.task.labels)
    right = labels == np.array([[example.gold] for example in examples])
    draw, scores = np.random.RandomState(0), {}
    monkeypatch.setattr(judge, "dev_scores", scores.__getitem__)
    deciding, changes = judge.Judge(config, inputs), []
    for search_number in range(40):
        hard = draw.randn(*right.shape)  # the errors that all runs share
        runs = [(search_number, run) for run in range(10)]
        for run in runs:
            logits = right * (1 + edge * (run[1] >= 7)) + hard + 0.4 * draw.randn(*right.shape)
            scores[run] = Scores(np.arange(len(right)).astype(str), logits, labels)
        changes.append(deciding.choose(runs[:3], runs[3:]) != runs[:3])
    assert least <= np.mean(changes) <= most


def test_several_tasks_without_a_budget_get_their_trials_each(cli, tiny):
    assert cli("tune", "task=wsc,afqmc", *tiny, *ZIP, "tune.trials=2").status == 0
    assert [own["tried"] for own in record().values()] == [3, 3]
    assert len(members("outputs/submit.zip")) == 2


def test_an_idea_that_cannot_work_or_that_the_user_has_settled_is_left_out(cli, tiny, clock):
    ideas = [
        "tune.ideas.odd.set=head=span",
        "tune.ideas.odd.gain=9",
        "tune.ideas.mine.set=train.freeze=1",
        "tune.ideas.mine.gain=8",
    ]
    finished = cli("tune", "task=afqmc", *tiny, "train.fgm=0", *ideas, "tune.budget=6m")
    assert "leaving out odd" in finished.err
    moves = [attempt["move"] for attempt in attempts()]
    assert moves[1:3] == ["odd", "mine"]
    assert not {"fgm", "layer_decay"} & set(moves)  # `tiny` pins the rate


@pytest.mark.parametrize(("factor", "rates"), [(2, [0.00012, 0.00024, 0.00048]), (0.5, [7.5e-6, 3.75e-6, 1.88e-6])])
def test_a_search_follows_a_rate_while_it_wins_and_leaves_a_stuck_task(cli, tiny, clock, monkeypatch, factor, rates):
    def merit(_, runs):
        return 69 if runs[0].task == "afqmc" else 60 - 3 * abs(math.log2(runs[0].config["train.lr"] / rates[1]))

    monkeypatch.setattr(judge.Judge, "merit", merit)
    free = [word for word in tiny if not word.startswith("train.lr")]
    idea = [f"tune.ideas.layer_decay.lr_factor={factor}", "tune.ideas.layer_decay.gain=2", "tune.ideas.fgm=null"]
    words = ["task=tnews,afqmc", *free, *idea, "train.batch_size=64", "data.limit_test=0"]
    assert cli("tune", *words, "tune.budget=80s").status == 0
    stuck, moving = ([each["move"] for each in attempts() if each["task"] == task] for task in ("afqmc", "tnews"))
    assert moving[1:3] == ["layer_decay", f"train.lr={rates[0]}"]
    assert [move for move in moving if "=" in move] == [f"train.lr={rate}" for rate in rates]
    assert stuck == [ledger.DEFAULT, "layer_decay"]


@pytest.mark.parametrize(("won", "next_move"), [(3, "ema"), (-30, ledger.SEED)])
def test_what_an_idea_wins_on_one_task_moves_it_up_or_down_for_the_next(cli, tiny, clock, monkeypatch, won, next_move):
    monkeypatch.setattr(judge.Judge, "merit", lambda _, runs: 60 + won * bool(runs[0].config["train.ema"]))
    # Alone, AFQMC would try the idea after another seed if it wins on TNEWS, and before one if it loses.
    gains = ["per_task.tnews.tune.ideas.ema.gain=9", f"per_task.afqmc.tune.ideas.ema.gain={0.3 if won > 0 else 1}"]
    words = ["task=tnews,afqmc", *tiny, *gains, "tune.ideas.fgm=null", "train.batch_size=64", "data.limit_test=0"]
    assert cli("tune", *words, "tune.budget=55s").status == 0
    first, second = ([each["move"] for each in attempts() if each["task"] == task] for task in ("tnews", "afqmc"))
    assert (first[1], second[1]) == ("ema", next_move)
    assert "tune." not in " ".join(record()["afqmc"]["commands"])


@pytest.mark.parametrize("typed", ["interval(0,0.1)", "'interval(0,0.1)'", "0,0.1", "[0,0.1]"])
def test_a_range_for_one_task_joins_the_space_of_that_task_alone(typed):
    request = Request(["task=tnews,afqmc", f"per_task.tnews.tune.space.train.weight_decay={typed}"], None)
    own, other = (build_space(request.settings_for([task]).space, []) for task in request.tasks)
    assert own.keys() - other.keys() == {"train.weight_decay"}
    assert not request.ranges


def test_edited_data_begin_a_new_search(cli, tiny, clock):
    words = ["tune", "task=custom", f"data.train_file={reviews()}", *tiny, "tune.budget=2m"]
    cli(*words)
    first = record()["custom"]["runs"]
    reviews(seed=1)
    cli(*words)
    assert not set(first) & set(record()["custom"]["runs"])


def test_data_edited_during_a_search_stop_it(refusal, tiny, clock, monkeypatch):
    on_call(monkeypatch, Trainer, "update", 2, lambda: reviews(seed=1))
    words = ["tune", "task=custom", f"data.train_file={reviews()}", *tiny, "tune.budget=9m"]
    assert "has changed during the search" in refusal(*words)


def test_only_a_searchs_own_record_is_replaced(cli, refusal, tiny, clock):
    words = ["tune", "task=afqmc", *tiny, "tune.budget=2m", "sweep.keep_weights=1"]
    assert cli(*words).status == 0
    assert len(list(Path().glob("outputs/*/model"))) == 1 < record()["afqmc"]["tried"]
    assert "This is a new search" in cli(*words, "seed=1").err
    write(Path("outputs/tune.json"), json.dumps(record() | {"notes": "mine"}))
    assert "would overwrite" in refusal(*words)
    assert record()["notes"] == "mine"


def test_plan_shows_the_first_round_and_writes_nothing(cli, tiny, clock):
    words = ["experiment=clue11", "task=ocnli,wsc", *tiny, *ZIP, "train.epochs=10", "tune.budget=5m"]
    shown = cli("plan", "tune", *words).out
    assert shown.count("the default recipe train.max_steps=") == 2
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tune.budget=90", "as in 90m"),
        ("tune.budget=-1h", "as in 90m"),
        ("tune.budget=1h tune.trials=3", "Keep one"),
        ("tune.budget=1h per_task.wsc.tune.trials=3", "Keep one"),
        ("tune.budget=1h data.limit_dev=0", "dev score"),
        ("tune.budget=1h data.folds=3 data.fold=0", "data.folds"),
        ("tune.budget=1h tune.ideas.ema.gain=-1", "tune.ideas.ema.gain"),
        ("tune.budget=30s,60s", "give it one value"),
        ("per_task.wsc.tune.budget=1h", "share one budget"),
        ("+per_task={wsc:{tune:{budget:1h}}}", "share one budget"),
        ("tune.budget=1h +per_task={wsc:{tune:{trials:3}}}", "replaces per_task.wsc.tune.trials"),
        ("tune.budget=1h per_task.wsc.tune.prune=true,false", "give it one value"),
        ("tune.budget=1h tune.ideas.ema.set=data.limit_dev=3", "share their data"),
        ("tune.budget=1h submit.board=clue1.1", "submit.unofficial=true"),
        ("tune.budget=1h submit.board=clue1.1 data.limit_test=0", "no test set"),
        ("tune.budget=1h model=rbt3,rtb3", "rtb3"),
    ],
)
def test_a_bad_request_is_refused_before_any_run(refusal, tiny, words, message):
    assert message in refusal("tune", "task=wsc", *tiny, *words.split())
    assert not list(Path().glob("outputs/*-seed*"))


class Linear:
    def __init__(self, updates, pace):
        self.updates, self.fewest, self._pace = updates, min(updates, 10), pace

    def seconds(self, updates=None):
        return 1 + self._pace * (updates or self.updates)

    def most_updates(self, seconds):
        return max(self.fewest, min(self.updates, int((seconds - 1) / self._pace)))


@given(st.lists(st.builds(Linear, st.integers(1, 999), st.floats(0.01, 9)), min_size=1, max_size=6), st.integers(1, 3))
def test_cuts_fit_the_time_and_spare_the_cheap_tasks(quotes, jobs):
    seconds = duration([quote.seconds(quote.fewest) for quote in quotes], jobs) + 300
    updates = cut_to_fit(quotes, seconds, jobs)
    taken = [quote.seconds(count) for quote, count in zip(quotes, updates, strict=True)]
    assert duration(taken, jobs) <= seconds
    cut = [quote.seconds() for quote, count in zip(quotes, updates, strict=True) if count < quote.updates]
    whole = [quote.seconds() for quote, count in zip(quotes, updates, strict=True) if count == quote.updates > 10]
    assert max(whole, default=0) <= min(cut, default=np.inf)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_a_real_clock_and_a_launcher(cli, tiny, launcher):
    started = time.monotonic()
    finished = cli("tune", "task=ocnli,c3", *tiny, *ZIP, f"hydra/launcher={launcher}", "tune.budget=90s")
    assert finished.status == 0, finished.err
    assert time.monotonic() - started < 99
    assert sum(own["tried"] for own in record().values()) > 3
