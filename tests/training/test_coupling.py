"""One run name gives one loss, however memory and processes would cut the batch."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import clue_ft
from clue_ft.heads.base import Head
from clue_ft.results.folder import RunFolder
from tests.helpers import logged, weights

HERE = __name__
WHOLE = "each batch goes through whole"


class Term(clue_ft.Method):
    """Adds a term of the logits [B, C] and the targets [B]."""

    def __init__(self, kind):
        self.kind = kind

    def compute_loss(self, inner, batch, state):
        loss, logits = inner(batch)
        return loss + TERMS[self.kind](logits, batch["targets"], state), logits


def contrast(logits, targets, state):
    alike = (targets[:, None] == targets) & ~torch.eye(len(targets), dtype=torch.bool)
    return 0.05 * torch.cdist(logits, logits).square()[alike].sum()


COUPLED = {
    "contrast": contrast,
    "mean": lambda logits, targets, state: logits.square().mean(),
    "variance": lambda logits, targets, state: (logits - logits.mean(0)).square().sum(),
    "late": lambda logits, targets, state: (state.step > 1) * logits.sum(0).square().sum(),
    "mixup": lambda logits, targets, state: (logits * logits[torch.randperm(len(logits))]).sum(),
    "hardest": lambda logits, targets, state: F.cross_entropy(logits, targets, reduction="none").max(),
}
SEPARABLE = {
    "entropy": lambda logits, targets, state: torch.distributions.Categorical(logits=logits).entropy().sum(),
    "noise": lambda logits, targets, state: (logits + torch.randn_like(logits)).square().sum(),
    "weights": lambda logits, targets, state: len(targets) * state.model.classifier.weight.square().sum(),
}
TERMS = COUPLED | SEPARABLE


class Normed(nn.Module):
    def __init__(self, hidden_size, num_labels):
        super().__init__()
        self.layers = nn.Sequential(nn.BatchNorm1d(hidden_size), nn.Dropout(0.1), nn.Linear(hidden_size, num_labels))

    def forward(self, hidden, mask):
        return self.layers(hidden[:, 0])


def ranking(logits, targets):
    gaps = logits[:, 0, None] - logits[:, 0]
    return torch.cat([gaps[targets[:, None] < targets], gaps.new_zeros(1)]).logsumexp(0)


class Counting(clue_ft.Method):
    def setup(self, state):
        self.calls, self.seen = 0, []

    def compute_loss(self, inner, batch, state):
        self.calls += 1
        self.seen.append(len(batch["targets"]))
        state.log("calls", [self.calls, list(self.seen)])
        return inner(batch)


def term(kind):
    return [f"methods.a._target_={HERE}.Term", f"methods.a.kind={kind}"]


@pytest.mark.parametrize(
    "words",
    [
        *(["task=ocnli", *term(kind)] for kind in COUPLED),
        ["task=ocnli", f"head.module._target_={HERE}.Normed"],
        ["task=stsb", f"loss._target_={HERE}.ranking"],
    ],
    ids=[*COUPLED, "batch norm", "ranking"],
)
def test_a_loss_that_couples_examples_gets_the_whole_batch(train, words):
    task = words[0].removeprefix("task=")
    cut, uncut = (train(task, *words[1:], f"train.max_tokens={n}", f"output_dir=o{n}") for n in (50, 5000))
    assert cut.path.name == uncut.path.name
    assert weights(cut) == weights(uncut)


@pytest.mark.parametrize("words", [*(["task=ocnli", *term(kind)] for kind in SEPARABLE), ["task=cmrc"], ["task=c3"]])
def test_any_other_loss_still_accumulates(cli, tiny, words):
    finished = cli(*words, *tiny, "loss._target_=torch.nn.CrossEntropyLoss", "train.fgm=1", "train.rdrop=1")
    assert finished.status == 0
    assert WHOLE not in finished.err


def test_trying_a_method_leaves_no_trace(train):
    run = train("ocnli", f"methods.a._target_={HERE}.Counting")
    assert logged(run, "calls") == [[1, [8]], [2, [8, 8]], [3, [8, 8, 6]]]


def test_micro_batches_of_a_set_size_are_another_run(train):
    method = f"methods.a._target_={HERE}.Counting"
    run = train("ocnli", method, "train.micro_batch_size=5", "train.max_tokens=30")
    assert logged(run, "calls")[-1] == [6, [5, 3, 5, 3, 5, 1]]
    assert run.path != train("ocnli", method).path


def test_a_whole_batch_that_does_not_fit_is_refused(refusal, tiny, monkeypatch):
    logits = Head.logits

    def fail_when_large(head, model, batch):
        if model.training and len(batch["targets"]) > 12:
            raise torch.OutOfMemoryError
        return logits(head, model, batch)

    monkeypatch.setattr(Head, "logits", fail_when_large)
    assert "train.micro_batch_size" in refusal("task=ocnli", *tiny, *term("variance"), "train.batch_size=16")


def test_two_processes_give_one_process_s_loss(train, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(clue_ft.__path__[0] + "/.."))
    one, two = (train("ocnli", *term("variance"), f"train.processes={n}", f"output_dir=o{n}") for n in (1, 2))
    assert logged(two, "loss") == pytest.approx(logged(one, "loss"), rel=1e-5)


@pytest.mark.parametrize("has_state_dict", [False, True])
def test_the_trial_leaves_no_trace_in_a_methods_state(finetune, has_state_dict):
    class Tally(clue_ft.Method):
        def setup(self, state):
            self.tensor = torch.zeros(())
            self.deep = {"arrays": [np.zeros(1)], "holder": SimpleNamespace(rows=[]), "buffered": nn.Module()}
            self.deep["buffered"].register_buffer("count", torch.zeros(()))
            self.draws = np.random.default_rng(0)

        def compute_loss(self, inner, batch, state):
            size = len(batch["targets"])
            self.tensor += size
            self.deep["arrays"][0] += size
            self.deep["holder"].rows += [0] * size
            self.deep["buffered"].count += size
            self.draw = self.draws.random()
            return inner(batch)

        def after_step(self, state):
            deep = self.deep
            counts = [self.tensor, deep["arrays"][0][0], len(deep["holder"].rows), deep["buffered"].count]
            state.log("seen", [*map(int, counts), self.draw, len(state.examples)])

    class Saved(Tally):
        def state_dict(self):
            return {"tensor": self.tensor}

        def load_state_dict(self, saved):
            self.tensor = saved["tensor"]

    run = finetune("tnews", methods={"tally": Saved if has_state_dict else Tally}, train__max_steps=1)
    expected = [8, 8, 8, 8, np.random.default_rng(0).random(), run.result["data"]["train"]["examples"]]
    assert logged(RunFolder(run.path), "seen") == [expected]


def test_nor_in_the_variables_of_a_loss(train, module):
    loss = "def loss(x, y):\n    global CALLS\n    CALLS += 1\n    SIZES.append(len(y))\n    return x.sum(1)"
    module("counted", f"CALLS = 0\nSIZES = []\n{loss}")
    train("tnews", "loss._target_=counted.loss", "train.max_steps=2")
    assert (sys.modules["counted"].CALLS, sys.modules["counted"].SIZES) == (2, [8, 8])
