import itertools
import json

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from clue_ft.answers.tags import viterbi
from clue_ft.data.examples import Mention, TaggedExample, TextExample
from clue_ft.heads.tagging import TaggingHead
from tests.corpus import lines, write
from tests.helpers import answer_type, assemble, json_lines, measure, members


@pytest.fixture(scope="module", params=["bert", "xlm-r", "xlnet", "modernbert", "gpt2"])
def backbone(request, tiny, checkpoint):
    return assemble("task=cluener", *tiny, f"model.path={checkpoint(request.param)}")[0].head.backbone


PIECES = st.tuples(st.text("我们iPhone2008😀한\u200b […", min_size=1, max_size=9), st.sampled_from([None, "甲", "乙"]))


@given(st.lists(PIECES, max_size=12), st.integers(8, 40))
def test_gold_tags_come_back_as_the_gold_mentions(backbone, pieces, max_length):
    text, mentions = "", []
    for piece, label in pieces:
        if label and piece.strip():
            start = len(text) + len(piece) - len(piece.lstrip())
            mentions.append(Mention(start, start + len(piece.strip()), label, piece.strip()))
        text += piece
    head, examples = (
        TaggingHead().attach(backbone, max_length, ["甲", "乙"]),
        [TaggedExample(0, text, tuple(mentions))] * 2,
    )
    windows = head.encode(examples)
    assert max(window.tokens for window in windows) <= max_length
    outputs = [10.0 * (window.target[:, None] == np.arange(5)) for window in windows]
    assert answer_type("mentions").decode(head.scores(examples, windows, outputs)) == [tuple(mentions)] * 2


def test_the_path_is_the_best_of_the_valid_ones():
    def is_valid(path):
        return all(tag % 2 or not tag or before in (tag - 1, tag) for before, tag in itertools.pairwise((0, *path)))

    for seed in range(20):
        logs = np.random.RandomState(seed).randn(4, 5)
        paths = filter(is_valid, itertools.product(range(5), repeat=4))
        assert tuple(viterbi(logs)) == max(paths, key=lambda path: logs[range(4), path].sum())


def test_a_segmentation_loses_no_character_and_spans_no_space(train, cli, tmp_path):
    run = train("cws", "train.epochs=0", "data.max_length=8")
    text = "我们 学习 2008 的车站 a b c d 新款iPhone"
    row = json.loads(cli("predict", run.path, "--input", write(tmp_path / "a.txt", text)).out)
    words = sorted((start, word) for word, places in row["label"]["word"].items() for start, _ in places)
    assert "".join(word for _, word in words) == text.replace(" ", "")
    assert run.result()["baselines"]["dictionary"] == 100
    assert 50 < run.result()["baselines"]["jieba"] < 100
    assert "jieba baseline" in cli("report", run.path, "--board", "glue-zh").out


def test_plain_transformers_give_the_same_logits(train):
    run = train("pos")
    scores = np.load(run.scores_file("dev"))
    characters = list(map(chr, scores["characters"][: scores["lengths"][0]]))
    inputs = transformers.AutoTokenizer.from_pretrained(run.model)(
        characters, is_split_into_words=True, return_tensors="pt"
    )
    with torch.no_grad():
        logits = transformers.AutoModelForTokenClassification.from_pretrained(run.model)(**inputs).logits[0, 1:-1]
    assert scores["logits"][: len(characters), 1:] == pytest.approx(logits[:, 1:].numpy(), abs=1e-4)


def test_cluener_s_metric_compares_strings_by_type_and_micro_f1_places(cli, tmp_path):
    gold = {"text": "北京到北京看书", "label": {"address": {"北京": [[0, 1], [3, 4]]}, "book": {"书": [[6, 6]]}}}
    given = {"id": 0, "label": {"address": {"北京": [[0, 1]]}, "book": {"看书": [[5, 6]]}}}
    files = write(tmp_path / "p.json", lines([given])), "--gold", write(tmp_path / "g.json", lines([gold]))
    assert json.loads(cli("score", "cluener", *files).out) == {
        "f1": 40,
        "precision": 50,
        "recall": 33.333,
        "macro_f1": 50,
    }


def test_correlations_equal_scipys_also_in_a_resample():
    gold, answers = [0.0, 1, 1, 3, 5], [0.2, 0.1, 2.0, 2.5, 9.0]
    examples = [TextExample(row, "", label=float(label)) for row, label in enumerate(gold)]
    expected = {"pearson": stats.pearsonr(answers, gold)[0], "spearman": stats.spearmanr(answers, gold)[0]}
    assert measure("number", answers, examples) == pytest.approx(
        {name: 100 * value for name, value in expected.items()}
    )
    assert measure("number", [1.0] * 5, examples) == {"pearson": 0, "spearman": 0}
    again = stats.spearmanr([0.2, 0.2, 0.1, 9], [0, 0, 1, 5])[0]
    assert answer_type("number").metric("spearman").weighted(answers, examples)(
        np.array([2, 1, 0, 0, 1])
    ) == pytest.approx(100 * again)


@pytest.mark.parametrize(("task", "board"), [("cluener", "cluener"), ("stsb", "glue-zh")])
def test_ensembles_and_pages(train, cli, checkpoint, tmp_path, task, board):
    runs = [train(task, "train.epochs=3", f"model.path={checkpoint(family)}") for family in ("bert", "xlm-r")]
    finished = cli("submit", "outputs", "--board", board, "--select", "ensemble", "--unofficial")
    assert finished.status == 0, finished.err
    rows = [json.loads(line) for line in members()[f"{task}_predict.json"].splitlines()]
    assert len(rows) == 7
    if task == "stsb":
        each = [[row["label"] for row in json_lines(run.path / "stsb_predict.json")] for run in runs]
        assert [row["label"] for row in rows] == pytest.approx(np.mean(each, axis=0))
    assert cli("report", "outputs", "--output", "page.html").status == 0
    assert f"is {abs(runs[0].result()['score'] - runs[1].result()['score']):+.2f}" in (
        tmp_path / "page.html"
    ).read_text("utf-8")
