import json
from pathlib import Path

import numpy as np
import pytest

import clue_ft
from clue_ft.answers.scores import Scores
from clue_ft.answers.submission import format_answers
from clue_ft.results.cross_validation import merge_folds
from clue_ft.results.dev import dev_answers, dev_examples
from clue_ft.results.finished import read_runs
from clue_ft.utils.files import remove
from tests.corpus import lines, write
from tests.helpers import members


@pytest.mark.parametrize(
    ("task", "metric"),
    [
        ("tnews", "macro_f1"),
        ("stsb", "pearson"),
        ("cmrc", "f1"),
        ("c3", "accuracy"),
        ("chid", "accuracy"),
        ("cluener", "f1"),
    ],
)
def test_every_fold_runs_and_the_score_is_that_of_all_their_answers(cli, tiny, task, metric):
    finished = cli(f"task={task}", *tiny, "data.folds=2", f"task.metric={metric}")
    folds = read_runs([Path("outputs")])
    (whole,) = merge_folds(folds)
    examples = [example for fold in whole.parts for example in dev_examples(fold)]
    answers = [answer for fold in whole.parts for answer in dev_answers(fold)]
    assert len(examples) == folds[0].size("train") + folds[0].size("dev")
    assert dev_answers(whole) == answers
    assert whole.score == pytest.approx(whole.stored_metric[1](answers, examples))
    assert f"{whole.score:.2f}, out of fold on 2 folds" in finished.out
    assert clue_ft.report(output="page.html")[task][0] == whole.score


def test_folds_are_packed_as_an_ensemble_and_tested_against_a_baseline(cli, tiny):
    assert cli("task=tnews", *tiny, "data.folds=2", "seed=1,2", "variant=a,b").status == 0
    frame = clue_ft.report(baseline="a")
    assert (frame.tnews_seeds.tolist(), frame.tnews_p.notna().tolist()) == ([2, 2], [False, True])
    for select, count in {"best": 2, "ensemble": 4}.items():
        assert "an ensemble of 2 folds" in cli("submit", "outputs", "--unofficial", "--select", select).out
        (entry,) = json.loads(Path("submit.manifest.json").read_text(encoding="utf-8"))["files"].values()
        assert [run["weight"] for run in entry["runs"]] == [1 / count] * count
    runs = read_runs(Path(run["folder"]) for run in entry["runs"])
    name, task = "tnews11_predict.json", runs[0].folder.config().task
    parts = [Scores.load(run.folder.test_scores_file(name), run.size("test")) for run in runs]
    mean = np.mean([np.exp(part.log_softmax()) for part in parts], axis=0)
    expected = format_answers(task, list(map(int, parts[0].ids)), parts[0].candidates[mean.argmax(1)].tolist())
    assert members()[name].decode() == expected
    remove(runs[0].folder.path)
    assert "only 1 of 2 folds" in cli("report", "outputs").out


def test_kept_weights_are_those_of_a_whole_cross_validation(cli, tiny):
    assert cli("task=tnews", *tiny, "data.folds=3", "train.lr=1e-9,1e-2", "sweep.keep_weights=1").status == 0
    best = max(merge_folds(read_runs([Path("outputs")])), key=lambda run: run.score)
    assert set(Path("outputs").glob("*/model")) == {fold.folder.model for fold in best.parts}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("data.fold=1", "needs data.folds"),
        ("data.folds=3 data.fold=3", "one of 0 to 2"),
        ("data.folds=3 data.fold=0 data.train_on_dev=true", "cannot go with data.train_on_dev"),
        ("data.folds=99 data.fold=0", "too few distinct examples"),
        ("data.train_on_dev=true train.patience=2", "Keep one"),
        ("data.train_file=[a.json,a.json]", "each once"),
        ("data.train_file=[]", "one or more files"),
    ],
)
def test_settings_that_cannot_work_are_refused(refusal, tiny, words, message):
    assert message in refusal("task=tnews", *tiny, *words.split())


def test_several_files_are_the_set_that_one_file_of_them_all_would_be(train, finetune, refusal, tiny):
    rows = [{"text": f"我{row}", "label": "ab"[row // 8]} for row in range(16)]
    write(Path("all.json"), lines(rows))
    write(Path("好 评.json"), lines(rows[:8]))
    write(Path("差评.csv"), "sentence,label\n" + "".join(f"{row['text']},b\n" for row in rows[8:]))
    several = train("custom", "data.train_file=[好 评.json,差评.csv]")
    assert finetune("custom", data__train_file=[Path("好 评.json"), "差评.csv"]).path.resolve() == several.path
    one = train("custom", "data.train_file=all.json")
    assert (one.result()["score"], one.log()) == (several.result()["score"], several.log())
    write(Path("[x].json"), lines(row | {"sentence2": "他"} for row in [{"sentence1": "我", "label": "a"}]))
    assert "differ in their pair column" in refusal("task=custom", *tiny, "data.train_file=['all.json','[x].json']")
