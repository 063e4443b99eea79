"""Overlapping entities from a user's file to every output, through examples/global_pointer.py."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import clue_ft
from clue_ft import Mention, TaggedExample
from clue_ft.answers.registry import answer_type_of
from clue_ft.config.catalog import load_task
from examples.crf import CRFHead
from examples.global_pointer import GlobalPointer, rotate
from tests.corpus import HANZI, lines, write
from tests.helpers import assemble, json_lines, logged, members

POINTER = ["head._target_=examples.global_pointer.GlobalPointer", "head.size=8"]
CLUENER = load_task("cluener")


@pytest.fixture(scope="module", params=["bert", "xlm-r", "xlnet"])
def backbone(request, tiny, checkpoint):
    return assemble("task=cluener", *tiny, f"model.path={checkpoint(request.param)}")[0].head.backbone


@given(
    st.text("我们a2 \n", max_size=60), st.lists(st.tuples(st.integers(0, 59), st.integers(1, 4))), st.integers(18, 40)
)
def test_gold_spans_come_back_and_stumps_at_a_windows_edge_do_not(backbone, text, spans, max_length):
    pieces = {(start, text[start : start + length].rstrip()) for start, length in spans}
    gold = sorted(Mention(at, at + len(piece), "book", piece) for at, piece in pieces if piece[:1].strip())
    head = GlobalPointer().attach(backbone, max_length, CLUENER.labels)
    examples = [TaggedExample(0, text, tuple(gold)), TaggedExample(1, "", ())]
    windows = head.encode(examples)
    outputs = []
    for window in windows:
        rows = [(*span, 5) for span in window.spans]
        if window is not windows[0] and len(window.positions):  # a false entity on the cut edge
            rows.append((0, window.positions[0], window.positions[0], 5))
        outputs.append(np.array([*rows, (0, 0, 0, -np.inf)]))
    assert answer_type_of(CLUENER).decode(head.scores(examples, windows, outputs)) == [tuple(gold), ()]
    assert not head.counts


def test_only_what_a_head_cannot_learn_is_counted(backbone):
    text = HANZI[:30]
    example = TaggedExample(0, text, (Mention(0, 2, "a", text[:2]), Mention(0, 30, "a", text)))
    heads = [clue_ft.TaggingHead(), CRFHead(), GlobalPointer()]
    for head in heads:
        head.attach(backbone, 16, ["a"]).encode([example])
    overlap = {"mentions that overlap a longer one": 1}
    assert [head.counts for head in heads] == [overlap, overlap, {"mentions that fit no window": 1}]


def test_the_loss_is_the_papers_and_a_sum_whatever_the_padding(backbone):
    head = GlobalPointer(8).attach(backbone, 40, ["a", "b"])
    model = head.build(backbone).eval()
    gold = (Mention(0, 2, "a", HANZI[:2]), Mention(0, 4, "b", HANZI[:4]))
    windows = head.encode([TaggedExample(0, HANZI[:4], gold), TaggedExample(1, HANZI[:20], gold), TaggedExample(2, "")])

    def loss(features):
        batch = head.collate(features)
        return head.loss(head.logits(model, batch), batch)

    whole = loss(windows)
    torch.testing.assert_close(whole, sum(loss([window]) for window in windows))
    whole.backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)

    logits, at = head.logits(model, head.collate(windows[:1]))[0].detach(), windows[0].positions
    expected = 0
    for label, right in enumerate([(0, 1), (0, 3)]):
        score = {(first, last): logits[label, at[first], at[last]] for last in range(4) for first in range(last + 1)}
        expected += (-score.pop(right)).exp().log1p() + sum(map(torch.exp, score.values())).log1p()
    torch.testing.assert_close(loss(windows[:1]), expected / 2)


@pytest.mark.slow
def test_it_keeps_the_librarys_promises():
    clue_ft.check_head(GlobalPointer)


def test_rotated_products_depend_on_the_distance_alone():
    query, key = torch.randn(2, 1, 8, generator=torch.Generator().manual_seed(0)).expand(2, 6, 8)
    products = rotate(query) @ rotate(key).T
    torch.testing.assert_close(products[1:, 1:], products[:-1, :-1])
    assert len(set(products[0].tolist())) == 6


def nested(before, after=""):
    """An inner entity, and the outer one that begins with it."""
    start = len(before)
    mentions = (Mention(start, start + 2, "who", "我们"), Mention(start, start + 4, "act", "我们学习"))
    return f"{before}我们学习{after}", mentions


def test_it_learns_nested_entities_and_every_output_has_both(train, cli):
    filler = [character for character in HANZI if character not in "我们学习"]
    random = np.random.RandomState(0)
    rows = [nested(*("".join(random.choice(filler, random.randint(8))) for _ in range(2))) for _ in range(120)]
    file = write(Path("nested.json"), lines({"text": text, "label": [m[:3] for m in gold]} for text, gold in rows))
    settings = ["train.epochs=12", "train.lr=1e-2", "train.eval_every=1000", "data.max_length=22"]
    folder = train("custom", f"data.train_file={file}", *POINTER, *settings)
    assert folder.result()["dev"]["f1"] == 100
    assert not any("mentions" in what for what in folder.result()["data"]["train"]["repairs"])

    run = clue_ft.load(folder.path, trust_code=True)
    text, gold = nested(f"{filler[0]} {filler[1]}", filler[2])
    long, far = nested("".join(filler[:6]) * 3, "".join(filler[:9]))  # the first window cuts its entities
    assert run.predict([text, "", " ", long]) == [gold, (), (), far]
    assert set(run.dev().predicted) == {"我们/who 我们学习/act"}

    inputs = write(Path("new.txt"), text)
    for output in ("out.json", "out.csv", "out.xlsx"):
        assert cli("predict", run.path, "--trust-code", "--input", inputs, "--output", output).status == 0
    (row,) = json_lines(Path("out.json"))
    assert row["label"] == {"who": {"我们": [[3, 4]]}, "act": {"我们学习": [[3, 6]]}}
    assert 0.5 < row["probability"] <= 1
    (cells,) = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert cells["prediction"] == "我们/who 我们学习/act"
    assert cli("report", "outputs", "--output", "page.html").status == 0


def test_span_runs_are_packed_ensembled_and_scored_with_bio_runs(train, cli, data_dir):
    runs = [train("cluener", *POINTER, "train.epochs=6", "train.lr=1e-2", "train.eval_every=1000")]
    submit = ["submit", "outputs", "--board=cluener", "--unofficial"]
    assert cli(*submit).status == 0
    assert members() == {"cluener_predict.json": (runs[0].path / "cluener_predict.json").read_bytes()}
    scored = cli("score", "cluener", runs[0].predictions_file("dev"), "--gold", data_dir / "cluener_public/dev.json")
    assert json.loads(scored.out) == pytest.approx(runs[0].result()["dev"], abs=1e-3)

    runs.append(train("cluener", "train.epochs=3"))
    for select in ("ensemble", "weighted"):
        finished = cli(*submit, "--select", select, "--output", f"{select}.zip")
        assert finished.status == 0, finished.err
        assert len(members(f"{select}.zip")["cluener_predict.json"].splitlines()) == 7
    assert cli("report", "outputs", "--output", "page.html").status == 0


def test_folds_are_joined(cli, tiny):
    finished = cli("task=cluener", *tiny, *POINTER, "data.folds=2")
    assert finished.status == 0, finished.err
    assert cli("submit", "outputs", "--board=cluener", "--unofficial").status == 0
    assert cli("report", "outputs", "--output", "page.html").status == 0


UNDECLARED = """
from examples.global_pointer import GlobalPointer

class Plain(GlobalPointer, class_targets=True): ...

class WithRDrop(Plain):
    def kl_divergence(self, first, second, batch):
        return (first.sigmoid() - second.sigmoid()).square().sum()
"""


def test_it_teaches_a_bio_head_and_refuses_what_needs_bio_logits(train, refusal, tiny, module):
    teacher = train("cluener", *POINTER)
    taught = [f"train.teacher={teacher.path}", "model.trust_remote_code=true"]
    losses = logged(train("cluener", *taught), "loss")
    assert np.isfinite(losses).all()
    assert losses != logged(train("cluener"), "loss")
    assert "train.teacher cannot apply" in refusal("task=cluener", *tiny, *POINTER, *taught)
    module("undeclared", UNDECLARED)
    for name in ("Plain", "WithRDrop"):
        assert "are not BIO tags" in refusal("task=cluener", *tiny, f"head._target_=undeclared.{name}", *taught)
    for key in ("train.rdrop=1", "train.label_smoothing=0.1"):
        assert "are not BIO tags" in refusal("task=cluener", *tiny, *POINTER, key)
    message = refusal("export", teacher.path, "--output=model", "--trust-code")
    assert "overrides `collate`, `predict`, `scores`" in message
