"""`check_head` and `check_method` pass every built-in and example, and name each promise that a faulty one breaks."""

import random

import numpy as np
import pytest
import torch
from torch import nn

import clue_ft
from clue_ft.heads.registry import HEADS
from clue_ft.methods.distillation import Distillation
from clue_ft.methods.ema import EMA
from clue_ft.methods.fgm import FGM
from clue_ft.methods.freeze import Freeze
from clue_ft.methods.head_rate import HeadRate
from clue_ft.methods.label_smoothing import LabelSmoothing
from clue_ft.methods.layer_decay import LayerDecay
from clue_ft.methods.lora import LoRA
from clue_ft.methods.loss import Loss
from clue_ft.methods.rdrop import RDrop

ALL_KEPT = dict.fromkeys(("saving", "resuming", "padding", "micro-batches"), "kept")
METHODS = [
    Distillation(0.5, 2.0, list(np.random.RandomState(0).randn(12, 3))),
    EMA(0.9),
    FGM(0.1),
    Freeze(1),
    HeadRate(1e-2),
    LabelSmoothing(0.1),
    LayerDecay(0.8),
    LoRA(2),
    Loss(class_weights=[1.0, 2.0, 3.0]),
    RDrop(1.0),
]


def examples(*names):
    return [pytest.param(f"examples.{name}", marks=pytest.mark.slow) for name in names]


@pytest.mark.parametrize(
    "head", [*HEADS, "examples.cosent.CoSENT", *examples("crf.CRFHead", "global_pointer.GlobalPointer")]
)
def test_heads_keep_the_promises(head):
    assert clue_ft.check_head(head) == ALL_KEPT


@pytest.mark.parametrize(
    "method",
    [
        *METHODS,
        "examples.curriculum.ShortFirst",
        *examples("gradient_norm.GradientNorm", "word_dropout.WordDropout"),
    ],
    ids=lambda method: method if isinstance(method, str) else type(method).__name__,
)
def test_methods_keep_the_promises(method):
    assert clue_ft.check_method(method) == ALL_KEPT


class MeanLoss(clue_ft.ClassificationHead):
    def loss(self, logits, batch):
        return nn.functional.cross_entropy(logits, batch["targets"])


class FalseClaim(MeanLoss, couples_examples=False):
    pass


class PoolsPadding(clue_ft.ClassificationHead):
    def build(self, backbone):
        return nn.ModuleDict({"encoder": backbone.load(), "out": nn.Linear(backbone.config.hidden_size, 3)})

    def logits(self, model, batch):
        return model.out(model.encoder(**batch["inputs"]).last_hidden_state.mean(dim=1))


class Forgetful(clue_ft.ClassificationHead):
    shift = 0

    def loss(self, logits, batch):
        self.shift = torch.tensor([1.0, 0, 0])
        return super().loss(logits, batch)

    def predict(self, model, batch):
        return list((self.logits(model, batch) + self.shift).numpy())


class Penalty(clue_ft.Method):
    def __init__(self, term):
        self.term = term

    def compute_loss(self, inner, batch, state):
        loss, logits = inner(batch)
        return loss + self.term(logits, batch), logits


class Counting(clue_ft.Method):
    def __init__(self):
        self.updates = 0

    def after_step(self, state):
        self.updates += 1

    def compute_loss(self, inner, batch, state):
        loss, logits = inner(batch)
        return loss * (1 + self.updates), logits


class Unseeded(clue_ft.Method):
    def sample(self, examples, epoch, _):
        return random.SystemRandom().sample(range(len(examples)), len(examples))


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (MeanLoss, "micro-batches: the loss, or a term of it, is a mean"),
        (FalseClaim, "micro-batches: the result differs"),
        (PoolsPadding, "padding: an example's scores"),
        (Forgetful, "The saved model would not give"),
    ],
)
def test_a_faulty_head_is_told_what_it_breaks(head, message):
    with pytest.raises(clue_ft.UserError, match=message):
        clue_ft.check_head(head)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (Penalty(lambda logits, batch: logits.square().mean()), "is a mean"),
        (Penalty(lambda logits, batch: logits.square().sum() / batch["token_mask"].shape[1]), "longest sequence"),
        (Counting(), "resuming: a run that was killed"),
        (Unseeded, "two runs with one seed differ"),
    ],
)
def test_a_faulty_method_is_told_what_it_breaks(method, message):
    with pytest.raises(clue_ft.UserError, match=message):
        clue_ft.check_method(method)


def test_a_loss_that_compares_examples_need_not_say_so():
    assert clue_ft.check_method(Penalty(lambda logits, batch: torch.pdist(logits + 0).sum())) == ALL_KEPT


def test_what_random_draws_hide_is_not_called_kept():
    found = clue_ft.check_method("examples.consistency.Consistency")
    assert found["resuming"] == "kept"
    assert "not checked" in found["micro-batches"]


def test_a_head_is_checked_on_the_examples_that_it_needs():
    class Marked(clue_ft.ClassificationHead):
        def encode(self, examples):
            assert all("<e>" in example.text for example in examples)
            return super().encode(examples)

    rows = [{"text": f"我<e>{'们' * row}", "label": row % 2} for row in range(10)]
    assert clue_ft.check_head(Marked, task="custom", train_data=rows, model__add_tokens=["<e>"]) == ALL_KEPT
