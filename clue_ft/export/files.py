"""An export's files for its script to read: the settings and the tokenizer."""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from clue_ft.backbones.generation import GREEDY
from clue_ft.backbones.tokenizer import Tokenizer
from clue_ft.config.schema import Config
from clue_ft.data.examples import Example
from clue_ft.export.kinds import as_input
from clue_ft.heads.language import LanguageHead
from clue_ft.heads.registry import HEADS
from clue_ft.heads.task_model import TaskModel
from clue_ft.plugins.traits import traits_of
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import write_json


def settings_of(config: Config, model: TaskModel, examples: Sequence[Example], threshold: float) -> dict[str, Any]:
    """`examples` show the shape of the inputs. None of their text is kept."""
    head = model.head
    tokenizer = head.tokenizer
    kind = traits_of(head).export
    labels = config.task.labels
    if config.task.answer in ("label", "labels") and config.task.typed_as == "json":
        labels = list(map(json.loads, labels))
    has_marks = config.task.reader == "coreference"  # WSC's, which a user of the export has to type
    built_in: Any = HEADS[kind]  # a subclass's other keys may be paths, and the script has no use for them
    language = _language_settings(head, examples[0]) if isinstance(head, LanguageHead) else {}
    return language | {
        "kind": kind,
        "labels": labels,
        **({"threshold": threshold} if kind == "multilabel" else {}),
        "texts": sorted({len(example.texts) for example in examples}),
        "has_marks": has_marks,
        "keeps_spans": has_marks or any(getattr(example, "keep", ()) for example in examples),
        "takes_json": not all(isinstance(as_input(example), str) for example in examples),
        "max_length": head.max_length,
        "to_simplified": config.data.to_simplified,
        "typed_as": config.task.typed_as,
        "head": {key.name: getattr(head, key.name, key.default) for key in fields(built_in) if key.name != "module"},
        "auto_class": model.backbone.auto_class.__name__,
        "inputs": tokenizer.hf_tokenizer.model_input_names,
        "templates": [tokenizer.single.layout, tokenizer.pair.layout],
        "separator": tokenizer.separator,
        "unknown": tokenizer.hf_tokenizer.unk_token_id or 0,
        "pools_last": bool(tokenizer.pads_left or model.backbone.is_decoder),
    }


def _language_settings(head: LanguageHead, example: Example) -> dict[str, Any]:
    template = str(head.template or head.default_template(example)).replace("\\n", "\n")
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
    normalize = tokenizer.hf_tokenizer.backend_tokenizer.normalizer.normalize_str
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    whole["added_tokens"] += [
        {"id": number, "content": token, **flags}
        for token, number in whole["model"]["vocab"].items()
        if len(token) == 1 and not token.isspace() and normalize(token).strip() != token
    ]
    apart = {"type": "Replace", "pattern": {"Regex": r"(?<=\S)(?=\S)"}, "content": " "}
    write_json(file, whole | {"normalizer": {"type": "Sequence", "normalizers": [apart, whole["normalizer"]]}})
    # BERT's own class would build its usual normalizer again.
    file = folder / "tokenizer_config.json"
    write_json(file, json.loads(file.read_text(encoding="utf-8")) | {"tokenizer_class": "PreTrainedTokenizerFast"})
    return not settings["to_simplified"]
