from typing import Any

import numpy as np

from clue_ft.heads.truncation import trim_longest

from .model import Model, log_softmax


def predict(model: Model, inputs: list[Any]) -> list[dict[str, Any]]:
    """Each input has a `question`, its `options` and any `passage`. `index` counts the options from 0."""
    separator = model.settings["separator"]
    room = model.room(2) - len(separator)
    rows = []
    for one in inputs:
        shared = [model.encode(one.get(name, "")).ids for name in ("passage", "question")]
        for text in one["options"]:
            passage, question, option = trim_longest([*shared, model.encode(text).ids], room)
            rows.append(model.row(passage, question + separator + option))
    logits = iter(model.logits(rows))
    answers = []
    for one in inputs:
        shares = np.exp(log_softmax(np.array([next(logits).item() for _ in one["options"]])))
        index = int(shares.argmax())
        names = {
            "letter": chr(65 + index % 26) * (index // 26 + 1),
            "number": index + 1,
            "text": one["options"][index].strip(),
        }
        label = names.get(model.settings["typed_as"], index)
        answers.append({"label": label, "index": index, "probability": shares[index].item()})
    return answers
