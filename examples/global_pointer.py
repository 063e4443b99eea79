"""Nested entities: GlobalPointer (Su, 2021), which scores every span for every label.

clue-ft task=cluener head._target_=examples.global_pointer.GlobalPointer
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clue_ft import Backbone, Scores, TaggingHead

LOWEST_LOGIT = -8.0  # a less likely span is not worth storing


def rotate(vectors: Tensor) -> Tensor:
    """Rotary positions for [..., L, size]. The product of two rotated vectors depends on their distance alone."""
    length, size = vectors.shape[-2:]
    frequencies = 10000 ** -(torch.arange(0, size, 2, device=vectors.device) / size)
    angles = torch.arange(length, device=vectors.device)[:, None] * frequencies  # [L, size / 2]
    x, y = vectors.chunk(2, dim=-1)
    return torch.cat([x * angles.cos() - y * angles.sin(), x * angles.sin() + y * angles.cos()], dim=-1)


def log_one_plus_sum_exp(logits: Tensor) -> Tensor:
    return F.pad(logits, (0, 1)).logsumexp(dim=-1)


class GlobalPointer(TaggingHead, class_targets=False):
    def __init__(self, size: int = 64) -> None:
        self.size = size  # of a query or a key; an even number

    def build(self, backbone: Backbone) -> nn.Module:
        encoder = backbone.load()
        pointer = nn.Linear(backbone.config.hidden_size, 2 * len(self.labels) * self.size)
        return nn.ModuleDict({"encoder": encoder, "pointer": pointer})

    def collate(self, features: Sequence) -> dict:
        """Add `gold`, which is true at [window, label, first, last] for each mention."""
        batch = super().collate(features)
        windows, length = batch["token_mask"].shape
        gold = torch.zeros(windows, len(self.labels), length, length, dtype=torch.bool)
        for row, window in enumerate(features):
            padding = int(batch["token_mask"][row].int().argmax())  # on the left, which XLNet has
            for label, first, last in window.spans:
                gold[row, label, padding + first, padding + last] = True
        return batch | {"gold": gold}

    def logits(self, model: nn.ModuleDict, batch: dict) -> Tensor:
        """[windows, labels, first, last], with -inf for what is not a span of characters."""
        hidden = model["encoder"](**batch["inputs"])[0]
        vectors = model["pointer"](hidden).float().unflatten(-1, (2, len(self.labels), self.size))
        queries, keys = rotate(vectors.permute(2, 0, 3, 1, 4))  # each [windows, labels, L, size]
        logits = (queries @ keys.mT).float() / self.size**0.5
        is_character = batch["targets"] >= 0  # and not padding, [CLS] or [SEP]
        is_span = (is_character[:, :, None] & is_character[:, None, :]).triu()
        return logits.masked_fill(~is_span[:, None], -torch.inf)

    def loss(self, logits: Tensor, batch: dict) -> Tensor:
        """The multi-label softmax loss, which ranks mentions above 0 and other spans below. Summed over the windows."""
        logits = logits.flatten(2)
        gold = batch["gold"].flatten(2)
        missed = log_one_plus_sum_exp((-logits).masked_fill(~gold, -torch.inf))
        spurious = log_one_plus_sum_exp(logits.masked_fill(gold, -torch.inf))
        return (missed + spurious).mean(dim=1).sum()

    def predict(self, model: nn.ModuleDict, batch: dict) -> list[np.ndarray]:
        """For each window, rows of (label, first, last, logit)."""
        outputs = []
        for logits, is_token in zip(self.logits(model, batch), batch["token_mask"], strict=True):
            logits = logits[:, is_token][:, :, is_token]
            # An untrained model takes half of all spans for mentions, so keep at most two for each token.
            best, indices = logits.flatten().topk(min(2 * logits.shape[-1], logits.numel()))
            best = best.masked_fill(best < LOWEST_LOGIT, -torch.inf)
            outputs.append(torch.stack([*torch.unravel_index(indices, logits.shape), best], dim=1).cpu().numpy())
        return outputs

    def scores(self, examples: Sequence, features: Sequence, outputs: Sequence[np.ndarray]) -> Scores:
        return self.span_scores(examples, features, outputs)
