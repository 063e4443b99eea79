"""A whole head: a linear-chain conditional random field (CRF) for sequence tagging.

clue-ft task=cluener head._target_=examples.crf.CRFHead
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from clue_ft import Backbone, TaggingHead

FORBIDDEN = -1e4


class CRF(nn.Module):
    """Its methods take the emissions of one sequence, [characters, tags]."""

    def __init__(self, tags: list[str], gain: float) -> None:
        super().__init__()
        self.weight, self.gain = nn.Parameter(torch.zeros(len(tags), len(tags))), gain
        # I-X may only follow B-X or I-X. A window may start with any tag, since it may start inside a mention.
        allowed = [[not second.startswith("I-") or first[2:] == second[2:] for second in tags] for first in tags]
        self.allowed: Tensor
        self.register_buffer("allowed", torch.tensor(allowed), persistent=False)

    def transitions(self) -> Tensor:
        """[from, to]"""
        return (self.gain * self.weight).masked_fill(~self.allowed, FORBIDDEN)

    def negative_log_likelihood(self, emissions: Tensor, tags: Tensor) -> Tensor:
        transitions = self.transitions()
        gold = emissions.gather(1, tags[:, None]).sum() + transitions[tags[:-1], tags[1:]].sum()
        return prefix_scores(emissions, transitions, torch.logsumexp)[-1].logsumexp(0) - gold

    def max_marginals(self, emissions: Tensor) -> Tensor:
        """The score of the best path through each tag. Each row's highest is the tag of the Viterbi path."""
        forward = prefix_scores(emissions, self.transitions(), torch.amax)
        backward = prefix_scores(emissions.flip(0), self.transitions().T, torch.amax).flip(0)
        return forward + backward - emissions


def prefix_scores(emissions: Tensor, transitions: Tensor, reduce: Callable[[Tensor, int], Tensor]) -> Tensor:
    """The forward algorithm: for each character and tag, the paths that end there, summed or maximized."""
    rows = [emissions[0]]
    for emission in emissions[1:]:
        rows.append(reduce(rows[-1][:, None] + transitions, 0) + emission)
    return torch.stack(rows)


class CRFHead(TaggingHead):
    def __init__(self, gain: float = 100.0) -> None:
        self.gain = gain  # under Adam, the transitions learn this many times faster than the encoder

    def build(self, backbone: Backbone) -> nn.Module:
        model = super().build(backbone)
        model.crf = self.crf = CRF(self.output_names, self.gain)
        return model

    def loss(self, logits: Tensor, batch: dict) -> Tensor:
        """For each character, as the built-in loss is, and summed over the windows."""
        total = logits[batch["token_mask"]].sum() * 0  # stays in the graph even if the texts are empty
        for emissions, targets in zip(logits, batch["targets"], strict=True):
            if (tagged := targets >= 0).any():
                total = total + self.crf.negative_log_likelihood(emissions[tagged], targets[tagged]) / tagged.sum()
        return total

    def predict(self, model: nn.Module, batch: dict) -> list[np.ndarray]:
        """Scores and not tags, so that the run can join an ensemble."""
        logits = self.logits(model, batch).clone()
        for emissions, targets in zip(logits, batch["targets"], strict=True):
            if (tagged := targets >= 0).any():
                emissions[tagged] = self.crf.max_marginals(emissions[tagged])
        return list(logits.cpu().numpy())
