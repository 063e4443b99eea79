from typing import Any

import numpy as np

from .model import Model, log_softmax


def predict(model: Model, inputs: list[Any]) -> list[dict[str, Any]]:
    """Each input is a text. The answer lists [start, end, label, text] for each mention, with the end exclusive."""
    return [tag(model, text) for text in inputs]


def tag(model: Model, text: str) -> dict[str, Any]:
    places = [place for place, character in enumerate(text) if not character.isspace()]
    logits = character_logits(model, [text[place] for place in places])
    if not model.settings["head"]["outside"]:  # every character is in a word, and a space ends one
        logits[:, 0] = -np.inf
        logits[np.diff([-1, *places]) > 1, 2::2] = -np.inf
    logs = log_softmax(logits)
    path, mentions = viterbi(logs), list[list[Any]]()
    for place, index in zip(places, path, strict=True):
        if index:  # 0 is O, and each label has a B and then an I
            start = place if index % 2 else mentions.pop()[0]
            mentions.append([start, place + 1, model.settings["labels"][(index - 1) // 2], text[start : place + 1]])
    return {"label": mentions, "probability": np.exp(logs[range(len(path)), path].min(initial=0)).item()}


def character_logits(model: Model, characters: list[str]) -> np.ndarray:
    """Each character has tokens of its own, and takes its logits from the window in which it is most central."""
    entries = [model.tokenizer.token_to_id(model.prepared(character)) for character in characters]
    spelt = [
        [entry] if entry is not None else model.encode(character).ids or [model.settings["unknown"]]
        for character, entry in zip(characters, entries, strict=True)
    ]
    ids, lasts = [token for tokens in spelt for token in tokens], np.cumsum([*map(len, spelt)], dtype=int) - 1
    room = model.room(1)
    begins = range(0, max(len(ids) - room, 0) + room - room // 4, room - room // 4)
    rows = [model.row(ids[begin : begin + room]) for begin in begins]
    logits, margins = np.zeros((len(spelt), 2 * len(model.settings["labels"]) + 1)), np.full(len(spelt), -1)
    for begin, row, window in zip(begins, rows, model.logits(rows), strict=True):
        held = np.flatnonzero((begin <= lasts) & (lasts < begin + room))
        margin = np.minimum(np.arange(len(held)), np.arange(len(held))[::-1])
        better = held[margin > margins[held]]
        margins[held] = np.maximum(margin, margins[held])
        logits[better] = window[row.start + lasts[better] - begin]
    return logits


def viterbi(logs: np.ndarray) -> list[int]:
    """The likeliest tags in which each I follows a B or an I of its own label."""
    tags = np.arange(logs.shape[1])
    is_inside = (tags > 0) & (tags % 2 == 0)
    penalties = np.where(~is_inside | np.isin(tags - tags[:, None], (0, 1)), 0, -np.inf)  # [from, to]
    totals, sources = np.where(tags == 0, 0, -np.inf), []
    for own in logs:
        sources.append((totals[:, None] + penalties).argmax(axis=0))
        totals = totals[sources[-1]] + penalties[sources[-1], tags] + own
    path = [int(totals.argmax())]
    for source in reversed(sources):
        path.append(int(source[path[-1]]))
    return path[-2::-1]
