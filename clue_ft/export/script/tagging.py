from typing import Any

import numpy as np

from clue_ft.answers.tags import tag_names, tagged_indices, to_mentions, viterbi
from clue_ft.heads.windows import character_logits, character_windows

from .model import Model, log_softmax


def predict(model: Model, inputs: list[Any]) -> list[dict[str, Any]]:
    """Each input is a text. The answer lists [start, end, label, text] for each mention, with the end exclusive."""
    return [tag(model, text) for text in inputs]


def tag(model: Model, text: str) -> dict[str, Any]:
    names = tag_names(model.settings["labels"])
    indices = tagged_indices(text)
    parts = list(character_windows(indices, [spelling(model, text[index]) for index in indices], model.room(1)))
    rows = [model.row(part.ids) for part in parts]
    windows = [
        (part.indices, logits[row.start + part.last_tokens])
        for part, row, logits in zip(parts, rows, model.logits(rows), strict=True)
    ]
    logits = character_logits(len(text), len(names), windows, model.settings["head"]["outside"])
    logs = log_softmax(logits[indices].astype(float))
    path = viterbi(logs)
    mentions = [list(mention) for mention in to_mentions(text, indices, path, names)]
    return {"label": mentions, "probability": np.exp(logs[np.arange(len(path)), path].min(initial=0)).item()}


def spelling(model: Model, character: str) -> list[int]:
    """Its entry in the vocabulary, or else whatever tokens spell it."""
    entry = model.tokenizer.token_to_id(model.prepared(character))
    return [entry] if entry is not None else model.encode(character).ids or [model.settings["unknown"]]
