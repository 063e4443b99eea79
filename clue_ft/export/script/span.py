from typing import Any

import numpy as np

from clue_ft.heads.windows import ContextLogits, best_answers, question_windows

from .model import Model, log_softmax


def predict(model: Model, inputs: list[Any]) -> list[dict[str, Any]]:
    """Each input has a `question` and a `context`. The answer is a piece of the context, or empty if there is none."""
    return [answer(model, one["question"], one["context"]) for one in inputs]


def answer(model: Model, question: str, context: str) -> dict[str, Any]:
    head = model.settings["head"]
    tokens = model.encode(context)
    asked, parts = question_windows(
        model.encode(question).ids, len(tokens.ids), model.room(2), head["max_question_length"], head["window_step"]
    )
    rows = [model.row(asked, tokens.ids[part]) for part in parts]
    windows = []
    for part, row, logits in zip(parts, rows, model.logits(rows), strict=True):
        offsets = tokens.offsets[part]
        null_score = logits[-1 if model.settings["pools_last"] else 0].sum() if head["unanswerable"] else None
        windows.append(ContextLogits(logits[row.start : row.start + len(offsets)], offsets, null_score))
    ranked = best_answers(context, windows, head["max_answer_length"])
    if not ranked:
        return {"label": "", "probability": 0.0}
    start, end = next(iter(ranked))
    shares = np.exp(log_softmax(np.array(list(ranked.values()))))
    return {"label": context[start:end], "probability": shares[0].item()}
