"""A run with a leaked or changed dev never wins, whichever command chooses."""

import json
import shutil
from pathlib import Path

import pytest

import clue_ft
from clue_ft.utils.files import write_json
from tests.corpus import lines, write
from tests.helpers import json_lines, run_of, variant


def scored(run, score):
    write_json(run.result_file, run.result() | {"score": score})
    return run


def packed(cli, *words):
    finished = cli("submit", "outputs", "--unofficial", *words)
    assert finished.status == 0, finished.err
    (entry,) = json.loads(Path("submit.manifest.json").read_text(encoding="utf-8"))["files"].values()
    return [Path(run["folder"]) for run in entry["runs"]], finished.out


@pytest.fixture
def files(tmp_path):
    """A training set and a dev set that share nothing."""
    for name, rows in {"train": range(24), "dev": range(24, 36), "other": range(36, 60)}.items():
        write(tmp_path / f"{name}.json", lines({"sentence": f"我{row}", "label": f"10{row % 2}"} for row in rows))
    return ["data.train_file=train.json", "data.dev_file=dev.json"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("data.train_file=[train.json,dev.json]", "100% of its dev was trained on"),
        ("data.limit_dev=6", "scored on another dev set"),
        ("task.metric=macro_f1", "scored by another metric"),
    ],
)
def test_report_submit_and_ensembles_pass_over_the_same_run_and_name_it(train, cli, files, change, reason):
    honest, other = scored(train("tnews", *files), 40), scored(train("tnews", *files, change), 99)
    phrase = f"{other.path.name} (99.00): {reason}"
    for select in ("best", "ensemble", "weighted"):
        runs, out = packed(cli, "--select", select)
        assert runs == [honest.path]
        assert f"passed over {phrase}" in out
    assert clue_ft.report().tnews[0] == 40
    assert phrase in cli("report", "outputs").out


def test_the_tasks_own_dev_comes_before_a_larger_one(train, cli, files):
    own = scored(train("tnews", files[0]), 40)
    scored(train("tnews", files[0], "data.dev_file=other.json"), 99)
    assert packed(cli)[0] == [own.path]
    assert clue_ft.report().tnews[0] == 40


def test_between_equal_dev_sets_the_score_does_not_decide(train, cli, files):
    write(Path("half.json"), lines(json_lines(Path("other.json"))[:12]))
    runs = [train("tnews", files[0], f"data.dev_file={name}.json") for name in ("dev", "half")]
    choices = []
    for scores in ((10, 90), (90, 10)):
        list(map(scored, runs, scores))
        choices.append(packed(cli)[0])
    assert choices[0] == choices[1]


def test_a_leak_is_recorded_through_stages_and_teachers(train, cli, tiny, files):
    assert train("tnews", *files).result()["dev_in_train"]["share"] == 0
    first = train("tnews", *files, "data.train_on_dev=true")
    between = train("afqmc", f"model.path={first.path}")
    for route in (f"model.path={between.model}", f"train.teacher={first.path}"):
        finished = cli("task=tnews", *tiny, *files, route)
        assert run_of(finished).result()["dev_in_train"]["leaked"]
        assert "warning: The run trains on 12 of its dev examples (100.0%)" in finished.err
    untrained = train("tnews", "data.train_file=dev.json", files[1], "train.epochs=0")
    assert untrained.result()["dev_in_train"]["examples"] == 0


def test_a_leaked_variant_gets_no_difference_and_no_bold(train, files):
    scored(train("tnews", *files, "variant=base"), 40)
    scored(train("tnews", files[1], "data.train_file=dev.json", "variant=cheat"), 99)
    assert clue_ft.report(baseline="base", output="table.tex").tnews_delta.isna().all()
    assert Path("table.tex").read_text(encoding="utf-8").count(r"\mathbf{40.00}") == 1


def test_a_leaked_run_does_not_take_an_honest_ones_weights(cli, tiny, files):
    sweep = ["task=tnews", *tiny, files[1], "data.train_file=dev.json,train.json", "sweep.keep_weights=1"]
    assert cli(*sweep).status == 0
    assert len(list(Path("outputs").glob("*/model"))) == 2


@pytest.mark.parametrize("searched", ["data.train_file=train.json,dev.json", "data.dir=a,b data.dev_file=null"])
def test_tune_refuses_trials_that_could_not_be_compared(refusal, tiny, files, searched):
    for name, dev in {"a": "dev.json", "b": "other.json"}.items():
        write(Path(name, "tnews/dev.json"), Path(dev).read_text(encoding="utf-8"))
    assert "trials must be comparable" in refusal("tune", "task=tnews", *tiny, *files, *searched.split())


def test_tune_passes_over_a_trial_that_starts_from_leaked_weights(train, cli, tiny, files, checkpoint):
    leaked = train("tnews", *files, "data.train_on_dev=true", "output_dir=first")
    words = [word for word in tiny if not word.startswith("model.path")]
    out = cli(
        "tune", "task=tnews", *words, *files, f"model.path={leaked.path},{checkpoint('bert')}", "tune.trials=4"
    ).out
    assert "100% of its dev was trained on" in out
    assert out.strip().splitlines()[-1].count(str(checkpoint("bert"))) == 1


def test_a_final_fit_is_packed_when_asked_for_and_judged_by_its_recipe(train, cli, refusal, files):
    final = [*files, "data.train_on_dev=true"]
    finals = [train("tnews", *final, *more) for more in ([], ["seed=1"], ["train.lr=1e-3"])]
    for run in finals:
        shutil.rmtree(run.path.with_name(run.result()["chosen_by"]))
    result = finals[0].result()
    assert (result["score"], result["data"]["train"]["examples"], "dev" in result["data"]) == (None, 36, False)
    assert "no dev score to choose by" in refusal("submit", "outputs", "--unofficial", "--select", "final")
    best = scored(train("tnews", *files), 70)
    variant(scored(train("tnews", *files, "train.lr=1e-3"), 60), "outputs/copy", seed=2)
    runs, out = packed(cli)
    assert runs == [best.path]
    assert "trained on dev too" in out
    scored(train("tnews", *files, "train.lr=1e-3", "data.dev_file=train.json"), 100)
    other = train("tnews", *final, "data.train_file=[train.json,other.json]")
    shutil.rmtree(other.path.with_name(other.result()["chosen_by"]))
    runs, out = packed(cli, "--select", "final")
    assert set(runs) == {finals[0].path, finals[1].path}
    assert "Its recipe scores 70.00" in out
