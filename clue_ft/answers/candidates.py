"""Tagging scores as candidate mentions with a probability each, which is the form that lets mentions overlap."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from clue_ft.answers.scores import Candidates
from clue_ft.data.examples import Mention

_CERTAIN = 1e-12  # a probability stays this far from 0 and 1, so that its logit is finite


def sigmoid(logits: Iterable[float]) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.fromiter(logits, np.float64)))


def to_logit(probabilities: Iterable[float]) -> list[float]:
    shares = np.fromiter(probabilities, np.float64).clip(_CERTAIN, 1 - _CERTAIN)
    return np.log(shares / (1 - shares)).tolist()


def average(members: Sequence[Candidates], shares: Sequence[float]) -> Candidates:
    """Average one text's probabilities. A member that does not list a mention gives it 0."""
    totals: dict[Mention, float] = defaultdict(float)
    for member, share in zip(members, shares, strict=True):
        for mention, probability in zip(member, sigmoid(member.values()).tolist(), strict=True):
            totals[mention] += share * probability
    return dict(zip(totals, to_logit(totals.values()), strict=True))


def tag_probabilities(text: str, candidates: Candidates, labels: Sequence[str]) -> np.ndarray:
    """[characters, BIO tags]. Where candidates compete for a character, the longer goes first, as in `to_tags`."""
    shares = np.zeros((len(text), 2 * len(labels) + 1))
    shares[:, 0] = 1
    probabilities = dict(zip(candidates, sigmoid(candidates.values()).tolist(), strict=True))
    for mention in sorted(probabilities, key=lambda mention: mention.start - mention.end):
        own = shares[mention.end - len(mention.text.lstrip()) : mention.end]  # B must not fall on a space
        share = own[:, 0].min(initial=probabilities[mention])
        begin = 2 * labels.index(mention.label) + 1
        own[:, 0] -= share
        own[:1, begin] += share
        own[1:, begin + 1] += share
    return shares
