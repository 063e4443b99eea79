"""Between mentions and a BIO tag for each character. Tag 0 is O, and label n has B at 2n + 1 and I at 2n + 2."""

from collections.abc import Sequence

import numpy as np

from clue_ft.data.examples import Mention, Mentions


def tag_names(labels: Sequence[str]) -> list[str]:
    return ["O", *(f"{role}-{label}" for label in labels for role in "BI")]


def to_tags(text: str, mentions: Mentions, labels: Sequence[str]) -> tuple[np.ndarray, int]:
    """Also returns how many mentions were left out, since they lie on a longer one."""
    tags = np.zeros(len(text), dtype=int)
    left_out = 0
    for mention in sorted(mentions, key=lambda mention: mention.start - mention.end):
        start = mention.end - len(mention.text.lstrip())  # a model is not shown spaces, so B must not fall on one
        if tags[start : mention.end].any():
            left_out += 1
        else:
            tags[start : mention.end] = 2 * labels.index(mention.label) + 2
            tags[start : min(start + 1, mention.end)] -= 1
    return tags, left_out


def viterbi(log_probabilities: np.ndarray) -> np.ndarray:
    """[characters, tags] -> the likeliest tags in which each I follows a B or an I of its own label (Viterbi)."""
    length, count = log_probabilities.shape
    inside = np.arange(2, count, 2)  # the I tags
    sources = np.zeros((length, count), dtype=int)  # for each character and tag, the best tag before it
    totals = np.where(np.arange(count) == 0, 0, -np.inf)  # as if an O came first
    for source, logs in zip(sources, log_probabilities, strict=True):
        source[:] = totals.argmax()
        source[inside] = np.where(totals[inside - 1] >= totals[inside], inside - 1, inside)
        totals = totals[source] + logs
    path = np.zeros(length, dtype=int)
    tag = totals.argmax()
    for index in reversed(range(length)):
        path[index] = tag
        tag = sources[index, tag]
    return path


def to_mentions(text: str, indices: np.ndarray, path: np.ndarray, names: Sequence[str]) -> Mentions:
    """`path` has a tag for each of the characters at `indices`."""
    found: list[tuple[int, int, str]] = []
    for index, tag in zip(indices.tolist(), path.tolist(), strict=True):
        if tag:
            start = index if tag % 2 else found.pop()[0]  # an I extends the mention before it
            found.append((start, index + 1, names[tag][2:]))
    return tuple(Mention(start, end, label, text[start:end]) for start, end, label in found)


def tagged_indices(text: str) -> np.ndarray:
    """Spaces have no tag. One lies in a mention if the characters on both its sides do."""
    return np.flatnonzero([not character.isspace() for character in text])
