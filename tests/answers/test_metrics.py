import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from clue_ft.answers.scores import Scores
from clue_ft.data.examples import SpanExample, TextExample
from tests.corpus import NLI, dumps, lines, write
from tests.helpers import answer_type, logged, measure


@pytest.mark.parametrize(
    ("prediction", "golds", "em", "f1"),
    [
        ("《三国》", ["三国"], 100, 100),
        ("NBA", ["乙", "nba"], 100, 100),
        ("甲乙丙丁", ["甲乙丁丙"], 0, 50),  # the longest run, not a bag
        ("a-b型", ["ab"], 0, 200 / 3),
        ("三国…", ["三国"], 0, 80),
        ("。", ["，"], 100, 0),
        ("4.9", ["4.9"], 100, 100),
    ],
)
def test_span_metrics(prediction, golds, em, f1):
    found = measure("text", [prediction], [SpanExample("q", "", "", tuple(golds))])
    assert found == pytest.approx({"em": em, "f1": f1})


def test_cmrc_score_equals_clues(cli, shared):
    finished = cli("score", "cmrc", shared / "cases/cmrc_dev_near_misses.json", "--data-dir", shared / "data")
    assert json.loads(finished.out) == {"em": 33.861, "f1": 82.866}


def decode(logits, groups):
    logits = np.array(logits)
    return answer_type("blank").decode(
        Scores(np.arange(len(logits)), logits, np.arange(logits.shape[1]), groups and np.array(groups))
    )


def test_blanks_of_a_group_are_assigned_optimally():
    logits = np.log([[0.6, 0.4], [0.7, 0.3], [0.9, 0.1]])
    assert decode(logits, None) == [0, 0, 0]
    assert decode(logits, [0, 1, 0]) == [1, 0, 0]
    assert decode([[10, 9], [8, 0]], [0, 0]) == [1, 0]  # greedy would take the 10


def test_more_blanks_than_candidates():
    assert decode([[5, 0, -np.inf], [0, 5, -np.inf], [1, 2, -np.inf]], [0, 0, 0]) == [0, 1, 1]


@pytest.mark.parametrize("with_unlabelled_row", [True, False])
def test_score_leaves_out_rows_without_agreement(cli, tmp_path, with_unlabelled_row):
    labels = [NLI[0], "-", NLI[1], NLI[0], NLI[0]]
    gold = write(tmp_path / "gold.json", lines({"sentence1": "甲", "sentence2": "乙", "label": x} for x in labels))
    rows = [{"id": row, "label": NLI[0]} for row in range(5) if with_unlabelled_row or row != 1]
    assert json.loads(cli("score", "cmnli", write(tmp_path / "p.json", lines(rows)), "--gold", gold).out) == {
        "accuracy": 75
    }


def test_score_counts_missing_keys_as_wrong(cli, tmp_path, data_dir):
    finished = cli("score", "cmrc", write(tmp_path / "p.json", dumps({"dev_3": "书学习"})), "--data-dir", data_dir)
    assert json.loads(finished.out)["em"] == 9.091
    assert "10 of 11 questions have no prediction" in finished.err


def test_score_refuses_what_would_give_a_false_figure(refusal, tmp_path, data_dir):
    def score(task, content, *more):
        return refusal("score", task, write(tmp_path / "p.json", content), "--data-dir", data_dir, *more)

    assert "has 3 rows" in score("afqmc", lines([{"label": "0"}] * 3))
    assert "class index" in score("tnews", lines([{"label": "5"}] * 11))
    assert "another split" in score("cmrc", dumps({"test_0": "甲"}))
    assert "placeholder" in score("cmrc", dumps({"test_0": "甲"}), "--gold", data_dir / "cmrc2018_public/test.json")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("macro_f1", partial(metrics.f1_score, average="macro")),
        ("weighted_f1", partial(metrics.f1_score, average="weighted")),
        ("mcc", metrics.matthews_corrcoef),
    ],
)
def test_confusion_metrics_are_scikit_learns(name, reference):
    metric, random = answer_type("label").metric(name), np.random.RandomState(0)
    for size in (1, 2, 3, 5, 8, 40):  # the small ones lack classes, or predict one
        golds, answers = random.choice(list("abcd"), (2, size)).tolist()
        examples, counts = (
            [TextExample(0, "", label=gold) for gold in golds],
            random.multinomial(size, [1 / size] * size),
        )
        assert metric(answers, examples) == pytest.approx(100 * reference(golds, answers))
        drawn = reference(np.repeat(golds, counts), np.repeat(answers, counts))
        assert metric.weighted(answers, examples)(counts) == pytest.approx(100 * drawn)


def test_a_chosen_metric_selects_the_checkpoint(train):
    run = train("ocnli", "task.metric=mcc", "train.epochs=6", "train.lr=1e-2")
    assert run.result()["score"] == max(dev["mcc"] for dev in logged(run, "dev")) > 0


HITS = """
import datasets
import evaluate

class Hits(evaluate.Metric):
    def _info(self):
        features = datasets.Features({name: datasets.Value("int32") for name in ("predictions", "references")})
        return evaluate.MetricInfo("", "", features)

    def _compute(self, predictions, references):
        return {"hits": sum(p == r for p, r in zip(predictions, references))}
"""


def test_a_metric_of_evaluate(train, refusal, tiny):
    write(Path("hits/hits.py"), HITS)
    dev = train("ocnli", "task.metric=hits", "train.epochs=4").result()["dev"]
    assert 0 < dev["hits"] == round(11 * dev["accuracy"] / 100)
    write(Path("misses/misses.py"), HITS.replace("==", "!="))
    assert "is better when lower" in refusal("task=ocnli", *tiny, "task.metric=misses")
