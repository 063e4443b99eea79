import re
from typing import Any

import numpy as np
import torch

from clue_ft.heads.prompting import Prompter, written_answer

from .model import Model, log_softmax


@torch.inference_mode()
def predict(model: Model, inputs: list[Any]) -> list[dict[str, Any]]:
    """Each input is a text, a pair, or an object with the template's fields and any `options`."""
    prompter = Prompter(lambda texts: [model.encode(text).ids for text in texts], **model.settings["prompter"])
    outputs = []
    for one in inputs:
        texts = [one] if isinstance(one, str) else one
        fields = dict(one) if isinstance(one, dict) else dict(zip(("text", "pair"), texts, strict=False))
        outputs.append((generate if model.settings["kind"] == "generate" else choose)(model, prompter, fields))
    return outputs


def filled(template: str, fields: dict[str, Any]) -> str:
    shown = fields | {"options": "；".join(fields.get("options", []))}
    return re.sub(r"\{(\w*)\}", lambda slot: shown.get(slot[1], ""), template)


def choose(model: Model, prompter: Prompter, fields: dict[str, Any]) -> dict[str, Any]:
    settings = model.settings
    network: Any = model.network
    options = fields.get("options") or settings["words"]
    scoring = settings["head"]["scoring"]

    def scores(context: str) -> np.ndarray:
        tree = prompter.tree(context, options)
        found = []
        for branch in tree.branches:
            ids = torch.tensor([*prompter.shared, *tree.trunk, *branch])
            logs = network(ids[None, :-1]).logits[0].log_softmax(-1)[range(len(ids) - 1), ids[1:]]
            total = logs[len(logs) - len(branch) :].sum()
            found.append({"sum": total, "mean": total / max(1, len(branch)), "whole": logs.sum() / len(ids)}[scoring])
        return np.array(found, dtype=float)

    logits = scores(filled(settings["template"], fields))
    if settings["head"]["calibrate"]:
        logits -= scores(filled(settings["template"], {}))
    shares = np.exp(log_softmax(logits))
    index = int(shares.argmax())
    return {"label": (settings["labels"] or options)[index], "index": index, "probability": shares[index].item()}


def generate(model: Model, prompter: Prompter, fields: dict[str, Any]) -> dict[str, Any]:
    settings = model.settings
    network: Any = model.network
    most = settings["head"]["max_new_tokens"]
    ids = torch.tensor([prompter.shared + prompter.open_tree(filled(settings["template"], fields), [0] * most).trunk])
    written = network.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=most, **settings["greedy"])
    text = model.tokenizer.decode(written[0, ids.shape[1] :].tolist())
    return {"label": written_answer(text), "probability": 1.0}
