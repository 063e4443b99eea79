from typing import Any

import numpy as np

from .model import Model, log_softmax

KEPT_ANSWERS = 20


def predict(model: Model, inputs: list[Any]) -> list[dict[str, Any]]:
    """Each input has a `question` and a `context`. The answer is a piece of the context, or empty if there is none."""
    return [answer(model, one["question"], one["context"]) for one in inputs]


def answer(model: Model, question: str, context: str) -> dict[str, Any]:
    head, tokens = model.settings["head"], model.encode(context)
    asked = model.encode(question).ids[: min(head["max_question_length"], model.room(2) // 2)]
    room = model.room(2) - len(asked)
    step = max(1, min(head["window_step"], room // 2))
    begins = range(0, max(len(tokens.ids) - room, 0) + step, step)
    rows = [model.row(asked, tokens.ids[begin : begin + room]) for begin in begins]
    spans: dict[tuple[int, int], float] = {}
    for begin, row, logits in zip(begins, rows, model.logits(rows), strict=True):
        offsets = tokens.offsets[begin : begin + room]
        starts, ends = logits[row.start : row.start + len(offsets)].T
        firsts, lasts = np.nonzero(np.triu(np.tri(len(offsets), k=head["max_answer_length"] - 1)))
        totals = starts[firsts] + ends[lasts]
        for best in np.argsort(-totals)[:KEPT_ANSWERS]:
            start, end = offsets[firsts[best]][0], offsets[lasts[best]][1]
            if (text := context[start:end]).strip():
                span = end - len(text.lstrip()), start + len(text.rstrip())
                spans[span] = max(totals[best], spans.get(span, -np.inf))
        if head["unanswerable"]:
            spans[0, 0] = min(logits[-1 if model.settings["pools_last"] else 0].sum(), spans.get((0, 0), np.inf))
    if not spans:
        return {"label": "", "probability": 0.0}
    ranked = sorted(spans, key=spans.__getitem__, reverse=True)[:KEPT_ANSWERS]
    shares = np.exp(log_softmax(np.array([spans[span] for span in ranked])))
    return {"label": context[slice(*ranked[0])], "probability": shares[0].item()}
