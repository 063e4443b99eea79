"""A user's module, with components that lean on every promise: own weights, buffers, state and random numbers."""

import random
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

import clue_ft


def cross_entropy(logits, targets, reduction="none"):
    return nn.functional.cross_entropy(logits, targets, reduction=reduction)


def squared_error(logits, targets):
    return (logits[:, 0] - targets) ** 2


class Tempered(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, logits, targets):
        return cross_entropy(logits * self.scale, targets)


def agreement(predictions, references, scale=1):
    return scale * np.mean([predicted == gold for predicted, gold in zip(predictions, references, strict=True)])


def halving(step, total_steps):
    return 0.5**step


class Mean(nn.Module):
    def __init__(self, hidden_size, num_labels, normed=False):
        super().__init__()
        self.norm = nn.BatchNorm1d(hidden_size) if normed else nn.Identity()
        self.out, self.unused = nn.Linear(hidden_size, num_labels), nn.Linear(2, 2)

    def forward(self, hidden, mask):
        return self.out(self.norm(hidden.sum(1) / mask.sum(1, keepdim=True)))


class EachToken(nn.Linear):
    def forward(self, hidden, mask):
        return super().forward(hidden.tanh())


class LayerMix(clue_ft.ClassificationHead):
    """Reads every layer, and keeps the encoder inside a module of its own."""

    def build(self, backbone):
        encoder = backbone.load()
        width = backbone.config.hidden_size * (backbone.config.num_hidden_layers + 1)
        return nn.ModuleDict({"encoder": encoder, "out": nn.Linear(width, len(self.labels))})

    def logits(self, model, batch):
        layers = model.encoder(**batch["inputs"], output_hidden_states=True).hidden_states
        return model.out(torch.cat([layer[:, 0] for layer in layers], dim=1)).float()


class FromScratch(clue_ft.Head):
    def build(self, backbone):
        return nn.ModuleDict(
            {"encoder": backbone.load(), "out": nn.Linear(backbone.config.hidden_size, len(self.labels))}
        )

    def encode(self, examples):
        template, ids = self.tokenizer.single, self.tokenizer.lookup(example.text for example in examples)
        return [
            clue_ft.Feature([template.fill(ids[e.text][: self.max_length - template.size])], self._index(e.label))
            for e in examples
        ]

    def _index(self, label):
        return 0 if label is None else self.labels.index(label)

    def logits(self, model, batch):
        return model.out(model.encoder(**batch["inputs"]).last_hidden_state[:, 1]).float()

    def scores(self, examples, features, outputs):
        return clue_ft.Scores(np.array([str(e.id) for e in examples]), np.stack(outputs), np.array(self.labels))


class Doubling(clue_ft.Method):
    def transform(self, examples, random):
        return examples + [example for example in examples if random.rand() < 0.5]


class Unfreezing(clue_ft.Method):
    def setup(self, state):
        state.backbone.model.get_input_embeddings().requires_grad_(False)

    def after_step(self, state):
        if state.step == 2:
            state.model.requires_grad_(True)


class Restless(clue_ft.Method):
    """Draws from all three global generators, and lowers the rate after each evaluation."""

    def __init__(self):
        self.total, self.seen = torch.zeros(2, dtype=torch.bfloat16), {"dev": []}

    def after_backward(self, state):
        self.total += random.random() + np.random.rand() + torch.rand(())
        state.log("total", self.total[0])

    def after_evaluation(self, state):
        self.seen["dev"].append(next(iter(state.metrics.values())))
        state.log("seen", len(self.seen["dev"]))
        for group in state.optimizer.param_groups:
            group["lr"] /= 2

    def state_dict(self):
        return {"total": self.total, "seen": self.seen}

    def load_state_dict(self, state_dict):
        self.total, self.seen = state_dict["total"], state_dict["seen"]


class Witness(clue_ft.Method):
    """Logs each hook when it is first called."""

    def setup(self, state):
        self.state, self.called = state, set()
        self._saw("setup")

    def _saw(self, hook, result=None):
        if hook not in self.called:
            self.called.add(hook)
            self.state.log("hook", [hook, self.state.step, self.state.optimizer is not None])
        return result

    def param_groups(self, groups, state):
        return self._saw("param_groups", groups)

    def transform(self, examples, random):
        return self._saw("transform", examples)

    def extend_batch(self, batch, features):
        return self._saw("extend_batch", batch)

    def compute_loss(self, inner, batch, state):
        return self._saw("compute_loss", inner(batch))

    def backward(self, inner, batch, weight, sync, state):
        return self._saw("backward", inner(batch, weight, sync))

    def after_backward(self, state):
        self._saw("after_backward")

    def after_step(self, state):
        self._saw("after_step")

    @contextmanager
    def evaluating(self, state):
        yield self._saw("evaluating")

    def after_evaluation(self, state):
        self._saw("after_evaluation")

    def finish(self, state):
        self._saw("finish")
