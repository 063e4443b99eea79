"""Attention pooling: a learnt weight for each token, in place of [CLS].

clue-ft task=tnews head.module._target_=examples.attention_pooling.AttentionPooling head.module.dropout=0.2
"""

import torch
from torch import Tensor, nn


class AttentionPooling(nn.Module):
    def __init__(self, hidden_size: int, num_labels: int, dropout: float = 0.1) -> None:
        super().__init__()
        self.attention = nn.Linear(hidden_size, 1)
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(hidden_size, num_labels))

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """`hidden` is [B, L, H], and `mask` is [B, L], true for real tokens."""
        weights = self.attention(hidden).masked_fill(~mask[..., None], -torch.inf).softmax(dim=1)  # [B, L, 1]
        return self.classifier((weights * hidden).sum(dim=1))  # [B, num_labels]
