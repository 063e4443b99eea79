"""Each file of examples/, by the command in its docstring, and against what its idea is meant to compute."""

import ast
import itertools
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score

import clue_ft
from clue_ft.answers.tags import tag_names, viterbi
from examples.crf import CRF
from examples.lion import Lion
from examples.word_dropout import WordDropout
from tests.helpers import ROOT, logged, members, run_of

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))


def command_of(file):
    return shlex.split(ast.get_docstring(ast.parse(file.read_text(encoding="utf-8"))).partition("clue-ft ")[2])


# The reader needs files of its own, and tests/data/test_reader_plugin.py runs its command.
@pytest.mark.parametrize("file", [file for file in EXAMPLES if file.stem != "brat"], ids=lambda file: file.stem)
def test_its_command_gives_a_run_of_its_own(file, cli, train, tiny):
    task, *settings = command_of(file)
    plain, own = train(task.removeprefix("task=")), run_of(cli(task, *tiny, *settings))
    assert own.path != plain.path
    assert own.result()["unpadded"]
    only_watches = file.stem in ("balanced_accuracy", "gradient_norm")
    assert (logged(own, "loss") == logged(plain, "loss")) == only_watches


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.stem)
def test_it_is_short_and_imports_public_names_only(file):
    text = file.read_text(encoding="utf-8")
    _, *statements = ast.parse(text).body
    for node in statements:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("clue_ft"):
            assert node.module == "clue_ft"
            assert {alias.name for alias in node.names} <= set(clue_ft.__all__)
    idea = [node for node in statements if not isinstance(node, ast.Import | ast.ImportFrom)]
    assert (
        file.stem in ("cosent", "crf", "global_pointer")
        or sum(node.end_lineno - node.lineno + 1 for node in idea) <= 20
    )


def test_focal_loss_with_gamma_zero_is_the_default_loss(train):
    focal = train("tnews", "loss._target_=examples.focal_loss.focal_loss", "loss.gamma=0")
    assert logged(focal, "loss") == pytest.approx(logged(train("tnews"), "loss"), abs=1e-6)


def test_balanced_accuracy_is_scikit_learns(train):
    run = clue_ft.load(train("tnews", *command_of(ROOT / "examples/balanced_accuracy.py")[1:], "train.epochs=4").path)
    dev = run.dev()
    assert run.score == pytest.approx(100 * balanced_accuracy_score(dev.gold, dev.predicted))


def test_lion_steps_by_the_sign():
    weight = torch.nn.Parameter(torch.ones(2))
    optimizer = Lion([weight], lr=0.1)
    for gradient in ([100.0, -1.0], [-1.0, 1.0]):  # momentum outweighs the second gradient in the first weight only
        weight.grad = torch.tensor(gradient)
        optimizer.step()
    assert weight.tolist() == pytest.approx([0.8, 1.0])


def test_word_dropout_drops_whole_words():
    examples = WordDropout(0.5).transform([clue_ft.TextExample(0, "我们学习")] * 30, np.random.RandomState(0))
    assert {example.text for example in examples} == {"我们学习", "我们", "学习"}


@torch.no_grad()
@pytest.mark.parametrize("seed", range(5))
def test_the_crf_agrees_with_trying_every_path(seed):
    torch.manual_seed(seed)
    crf, emissions = CRF(tag_names(["a", "b"]), gain=2), torch.randn(4, 5)
    emissions[0, 2::2] = -50  # a text does not start inside a mention
    crf.weight.normal_()
    paths = torch.tensor(list(itertools.product(range(5), repeat=4)))
    scores = emissions[range(4), paths].sum(1) + crf.transitions()[paths[:, :-1], paths[:, 1:]].sum(1)
    best = scores.argmax()
    torch.testing.assert_close(crf.negative_log_likelihood(emissions, paths[best]), -scores.log_softmax(0)[best])
    assert viterbi(crf.max_marginals(emissions).log_softmax(1).numpy()).tolist() == paths[best].tolist()


def test_the_crf_learns_and_is_saved_whole(cli, train):
    run = train("cluener", "head._target_=examples.crf.CRFHead", "head.gain=5", "train.epochs=12", "train.lr=1e-2")
    assert run.result()["dev"]["f1"] > 80
    stored = run.path / "cluener_predict.json"
    before, scores = stored.read_bytes(), np.load(run.path / "scores/cluener.npz")["logits"]
    assert cli("predict", run.path, "--trust-code").status == 0
    assert np.load(run.path / "scores/cluener.npz")["logits"] == pytest.approx(scores, abs=1e-4)
    assert cli("submit", "outputs", "--board=cluener", "--unofficial").status == 0
    assert members(Path("submit.zip")) == {stored.name: before}
