"""Multi-label classification and unanswerable questions, from training to reports."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import clue_ft
from clue_ft.answers.scores import Scores
from clue_ft.data.examples import TextExample
from tests.corpus import HANZI, write
from tests.helpers import answer_type, json_lines, measure

LEARN = {"train__epochs": 15, "train__lr": 1e-2, "train__eval_every": 1000}
CUES = {"我": [], "他": ["甲"], "你": ["乙", "甲"], "的": ["丙"]}
ROWS = [{"text": cue * 2 + tail, "labels": labels} for cue, labels in CUES.items() for tail in HANZI[12:22]]


def test_the_metrics_are_scikit_learns():
    predicted, gold = np.random.RandomState(0).rand(2, 50, 4) < 0.3
    answers, golds = ([tuple(map(str, np.flatnonzero(row))) for row in side] for side in (predicted, gold))
    found = measure("labels", answers, [TextExample(0, "", label=label) for label in golds])
    assert found == pytest.approx(
        {f"{how}_f1": 100 * f1_score(gold, predicted, average=how) for how in ("micro", "macro")}
    )


def test_the_threshold_is_the_best_on_dev_and_an_ensemble_averages_it():
    kind, shares = answer_type("labels"), np.array([[0.33, 0.1], [0.27, 0.4]])
    scores = Scores(np.arange(2), np.log(shares / (1 - shares)), np.array(["a", "b"]))
    examples = [TextExample(0, "", label=("a",)), TextExample(1, "", label=("b",))]
    assert kind.fit_decoding(scores, examples, kind.metrics["micro_f1"]) == {"threshold": 0.3}
    both = kind.ensemble([kind.with_decoding(scores, {"threshold": value}) for value in (0.2, 0.4)])
    assert kind.decode(both) == [("a",), ("b",)]
    np.testing.assert_allclose(both.logits, scores.logits)


def test_labels_are_learnt_predicted_scored_and_reported(finetune, cli):
    run = finetune("custom", train_data=ROWS, test_data=[cue * 2 + "生" for cue in CUES], **LEARN)
    assert run.result["dev"] == {"micro_f1": 100, "macro_f1": 100}
    assert [row["label"] for row in json_lines(run.path / "custom_predict.json")] == list(CUES.values())
    assert json.loads(cli("score", "custom", run.path / "dev_predictions.json").out)["micro_f1"] == 100
    assert cli("predict", run.path, "--input", write(Path("a.txt"), "你你生\n"), "--output", "a.csv").status == 0
    assert pd.read_csv("a.csv").prediction.tolist() == ["乙,甲"]
    assert cli("report", "outputs", "--output", "page.html").status == 0
    (run.path / "result.json").write_text(json.dumps(run.result | {"decoding": {"threshold": 1e-9}}))
    assert clue_ft.load(run.path).predict(["我我生"]) == [["丙", "乙", "甲"]]


def test_the_methods_apply_and_the_threshold_can_be_fixed(finetune):
    teacher = finetune("custom", train_data=ROWS)
    methods = {"train__rdrop": 1, "train__label_smoothing": 0.1, "train__teacher": teacher.path}
    assert finetune("custom", train_data=ROWS, head="multilabel", head__threshold=0.9, **methods).result[
        "decoding"
    ] == {"threshold": 0.9}
    with pytest.raises(clue_ft.UserError, match="cannot do tnews"):
        finetune("tnews", head="multilabel")


def test_unanswerable_questions_are_learnt_also_over_several_windows(finetune):
    def row(tail, cue, length=1):
        return {"question": "是", "context": "的一" * length + tail + cue, "answers": ["我们"] * (cue == "我们")}

    rows = [row(tail, cue, 1 + at % 4 * 8) for at, tail in enumerate(HANZI[14:34]) for cue in ("我们", "他有")]
    run = finetune("custom", train_data=rows, data__holdout=0.3, **LEARN)
    assert run.result["dev"] == {"em": 100, "f1": 100}
    assert run.predict([row("生", cue, 25) for cue in ("我们", "他有")]) == ["我们", ""]
    assert set(run.dev().gold) == {"我们", ""}
