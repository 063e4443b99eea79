import torch
from torch import nn

import clue_ft


def poly_loss(logits, targets, epsilon=1.0):
    losses = nn.functional.cross_entropy(logits, targets, reduction="none")
    return losses + epsilon * (1 - (-losses).exp())


class MeanPooling(nn.Module):
    def __init__(self, hidden_size, num_labels):
        super().__init__()
        self.linear = nn.Linear(hidden_size, num_labels)

    def forward(self, hidden, mask):
        return self.linear(hidden.sum(1) / mask.sum(1, keepdim=True))


class Biased(clue_ft.ClassificationHead):
    def build(self, backbone):
        model = super().build(backbone)
        model.shift = nn.Parameter(torch.zeros(len(self.labels)))
        return model

    def logits(self, model, batch):
        return super().logits(model, batch) + model.shift


class Growing(clue_ft.Method):
    def setup(self, state):
        self.factor = 1.0

    def compute_loss(self, inner, batch, state):
        loss, logits = inner(batch)
        return self.factor * loss, logits

    def after_step(self, state):
        self.factor *= 1.5

    def state_dict(self):
        return {"factor": self.factor}

    def load_state_dict(self, saved):
        self.factor = saved["factor"]


def agreement(predictions, references):
    return sum(first == second for first, second in zip(predictions, references, strict=True))
