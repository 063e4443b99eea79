"""Averaging several runs' scores for the same examples. Each run has one vote, spread as its probabilities."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clue_ft.scoring.scores import NumberScores, Scores


def average(members: Sequence[Scores]) -> Scores:
    """The logits of the result are the logarithms of the mean probabilities. Blanks are still decoded jointly."""
    first = members[0]
    if first.offsets is not None:
        return _average_spans(members)
    if isinstance(first, NumberScores):
        return replace(first, logits=np.mean([member.logits for member in members], axis=0))
    logits = np.logaddexp.reduce([member.log_probabilities() for member in members]) - np.log(len(members))
    groups = next((member.groups for member in members if member.groups is not None), None)
    return replace(first, logits=logits, groups=groups)


def _average_spans(members: Sequence[Scores]) -> Scores:
    """Runs propose different spans, which are matched by their characters' offsets, so tokenizers may differ."""
    ids = members[0].ids
    votes: list[dict[tuple[int, int, str], float]] = [defaultdict(float) for _ in ids]
    for member in members:
        assert member.offsets is not None
        shares = np.exp(member.log_probabilities()) / len(members)
        for own, *columns in zip(
            votes, member.offsets.tolist(), member.candidates.tolist(), shares.tolist(), strict=True
        ):
            for (start, end), text, share in zip(*columns, strict=True):
                if share:
                    own[start, end, text] += share
    width = max(1, *map(len, votes))
    logits, offsets = np.full((len(ids), width), -np.inf), np.zeros((len(ids), width, 2), dtype=np.int32)
    texts = [[""] * width for _ in ids]
    for row, own in enumerate(votes):
        for rank, span in enumerate(sorted(own, key=own.__getitem__, reverse=True)):
            logits[row, rank], offsets[row, rank], texts[row][rank] = np.log(own[span]), span[:2], span[2]
    return Scores(ids, logits, np.array(texts), offsets=offsets)
