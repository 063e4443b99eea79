"""A bi-encoder with a ranking loss over the batch: CoSENT (Su, 2022), for text similarity with a BERT-like encoder.

clue-ft task=stsb head._target_=examples.cosent.CoSENT task.metric=spearman
"""

import torch.nn.functional as F
from torch import Tensor, nn

from clue_ft import Backbone, Feature, RegressionHead, TextExample


class CoSENT(RegressionHead, couples_examples=True):
    def __init__(self, temperature: float = 0.05) -> None:
        self.temperature = temperature

    def build(self, backbone: Backbone) -> nn.Module:
        return backbone.load()  # the bare encoder: the cosine needs no new layer

    def encode(self, examples: list[TextExample]) -> list[Feature]:  # type: ignore[override]
        """A feature has two rows, since each text of a pair is encoded alone."""
        template = self.tokenizer.single
        room = self.max_length - template.size
        features = []
        for example in examples:
            rows = [template.fill(ids[:room]) for ids in self.tokenizer.ids(example.texts)]
            features.append(Feature(rows, target=float(example.gold or 0)))
        return features

    def logits(self, model: nn.Module, batch: dict) -> Tensor:
        vectors = model(**batch["inputs"]).last_hidden_state[:, 0].float()  # [2 * pairs, H], at [CLS]
        return F.cosine_similarity(vectors[0::2], vectors[1::2])[:, None]

    def loss(self, logits: Tensor, batch: dict) -> Tensor:
        """Penalize each pair whose cosine is above that of a more similar pair."""
        cosines = logits[:, 0] / self.temperature
        targets = batch["targets"]
        is_less_similar = targets[:, None] < targets[None]  # [pairs, pairs]
        excesses = (cosines[:, None] - cosines[None])[is_less_similar]
        return F.pad(excesses, (1, 0)).logsumexp(0) * len(targets)  # the trainer divides by the batch's size
