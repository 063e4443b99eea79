from typing import Any

import numpy as np

from clue_ft.heads.truncation import trim_longest

from .model import Model, log_softmax


def predict(model: Model, inputs: list[Any]) -> list[dict[str, Any]]:
    """Each input is a text, or a list of two for a model of pairs."""
    rows = []
    for texts in ([one] if isinstance(one, str) else one for one in inputs):
        if len(texts) not in model.settings["texts"]:
            raise ValueError(f"This model takes {model.settings['texts'][0]} text(s) for each input, not {texts!r}.")
        if model.settings["keeps_spans"]:
            check_length(model, texts[0])
        rows.append(model.row(*trim_longest([model.encode(text).ids for text in texts], model.room(len(texts)))))
    return [decode(logits, model.settings) for logits in model.logits(rows)]


def check_length(model: Model, text: str) -> None:
    """Training cut a long text round its important spans, and here a text would lose its end."""
    room = model.room(1)
    dropped = model.encode(text).offsets[room:]
    if dropped and not model.settings["has_marks"]:
        raise ValueError(f"{text!r} has more than {room} tokens. Shorten it, and keep the spans that matter.")
    if dropped and set("_[]") & set(text[dropped[0][0] :]):
        raise ValueError(f"A mark lies beyond the first {room} tokens of {text!r}. Shorten what precedes it.")


def decode(logits: np.ndarray, settings: dict[str, Any]) -> dict[str, Any]:
    labels = settings["labels"]
    if settings["kind"] == "regression":
        return {"label": logits.item()}
    if settings["kind"] == "classification":
        return {"label": labels[logits.argmax()], "probability": np.exp(log_softmax(logits)).max().item()}
    shares = np.exp(-np.logaddexp(0, -logits))
    given = shares >= settings["threshold"]
    chosen = [label for label, is_given in zip(labels, given, strict=True) if is_given]
    return {"label": sorted(chosen, key=str), "probability": np.where(given, shares, 1 - shares).min().item()}
