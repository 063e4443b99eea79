"""An export's files, but for its weights in ONNX and its card: the settings, the tokenizer and the script."""

import json
import re
from dataclasses import fields
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch

from clue_ft.backbones.generation import GREEDY
from clue_ft.backbones.tokenizer import Tokenizer
from clue_ft.config.schema import Config
from clue_ft.export.kinds import KINDS, as_input, is_pair, made_up_examples
from clue_ft.heads.language import LanguageHead
from clue_ft.heads.task_model import TaskModel
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import write_json, write_text

_SCRIPT_HEAD = '''"""Predict with the model in this folder. README.md says how.

As a program it reads an input a line, and writes an answer a line. From Python: predict(Model(), inputs).
"""
'''


def settings_of(config: Config, model: TaskModel, threshold: float) -> dict[str, Any]:
    head: Any = model.head
    kind, tokenizer, labels = config.head["name"], model.head.tokenizer, config.task.labels
    if kind in ("classification", "multilabel", "likelihood") and config.task.typed_as == "json":
        labels = list(map(json.loads, labels))
    language = _language_settings(config, head) if isinstance(head, LanguageHead) else {}
    return language | {
        "kind": kind,
        "labels": labels,
        **({"threshold": threshold} if kind == "multilabel" else {}),
        "texts": 1 + is_pair(config),
        "has_marks": config.task.reader == "coreference",
        "takes_json": not isinstance(as_input(made_up_examples(config)[0]), str),
        "max_length": head.max_length,
        "to_simplified": config.data.to_simplified,
        "typed_as": config.task.typed_as,
        "head": {key.name: getattr(head, key.name) for key in fields(head) if key.name != "module"},
        "auto_class": model.backbone.auto_class.__name__,
        "inputs": tokenizer.hf_tokenizer.model_input_names,
        "templates": [tokenizer.single.layout, tokenizer.pair.layout],
        "separator": tokenizer.separator,
        "unknown": tokenizer.hf_tokenizer.unk_token_id or 0,
        "pools_last": bool(tokenizer.pads_left or model.backbone.is_decoder),
    }


def _language_settings(config: Config, head: LanguageHead) -> dict[str, Any]:
    template = str(head.template or head.default_template(made_up_examples(config)[0])).replace("\\n", "\n")
    prompter = {name: getattr(head.prompter, name) for name in ("before", "after", "start", "max_length")}
    return {"template": template, "prompter": prompter, "words": getattr(head, "continuations", []), "greedy": GREEDY}


def check_holds_center(network: torch.nn.Module, center: float) -> None:
    """A regression learns (number - center) / scale, and saving folds both into its last layer."""
    *_, last = (layer for layer in network.modules() if isinstance(layer, torch.nn.Linear))
    if last.bias is None and center:
        raise UserError("A decoder's last layer has no bias to hold head.center. Use --format onnx, or head.center=0.")


def write_tokenizer(folder: Path, tokenizer: Tokenizer, settings: dict[str, Any]) -> bool:
    """Returns whether it splits text as training did, so that a stock pipeline can use it."""
    tokenizer.save(folder, model_max_length=settings["max_length"])
    if settings["kind"] != "tagging":
        return not settings["to_simplified"]
    file = folder / "tokenizer.json"
    whole = json.loads(file.read_text(encoding="utf-8"))
    if whole["model"]["type"] != "WordPiece":
        return False
    # A character that has an entry of its own keeps it, even if the normalizer would change it.
    normalize, known = tokenizer.hf_tokenizer.backend_tokenizer.normalizer.normalize_str, whole["model"]["vocab"]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    whole["added_tokens"] += [
        {"id": number, "content": token, **flags}
        for token, number in known.items()
        if len(token) == 1 and not token.isspace() and normalize(token).strip() != token
    ]
    apart = {"type": "Replace", "pattern": {"Regex": r"(?<=\S)(?=\S)"}, "content": " "}
    write_json(file, whole | {"normalizer": {"type": "Sequence", "normalizers": [apart, whole["normalizer"]]}})
    # BERT's own class would build its usual normalizer again.
    file = folder / "tokenizer_config.json"
    write_json(file, json.loads(file.read_text(encoding="utf-8")) | {"tokenizer_class": "PreTrainedTokenizerFast"})
    return not settings["to_simplified"]


def write_script(folder: Path, kind: str, format: str) -> None:
    names = (f"{format}_backend", "model", KINDS[kind].script, "main")
    sources = [(files("clue_ft.export.script") / f"{name}.py").read_text(encoding="utf-8") for name in names]
    if KINDS[kind].script == "language":
        sources.insert(2, (files("clue_ft.heads") / "prompting.py").read_text(encoding="utf-8").partition("\n")[2])
    statement = re.compile(r"^(?:import|from) .*\n", re.MULTILINE)
    imports = {
        line
        for source in sources
        for line in statement.findall(source)
        if not line.startswith(("from .", "from clue_ft"))
    }
    ordered = sorted(imports, key=lambda line: (line.startswith("from"), line))
    bodies = [statement.sub("", source).strip() for source in sources]
    write_text(folder / "predict.py", "\n\n\n".join([f"{_SCRIPT_HEAD}\n{''.join(ordered)}".strip(), *bodies]) + "\n")
