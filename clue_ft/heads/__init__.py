"""A head turns examples into features, gives the loss, and turns the model's outputs into scores."""

import importlib
import inspect
from typing import TYPE_CHECKING, Any

from clue_ft.errors import unknown

if TYPE_CHECKING:
    from clue_ft.encoders.tokenizer import Tokenizer
    from clue_ft.heads.base import Head

HEADS = ("choice", "classification", "cloze", "mlm", "prompt", "regression", "span", "tagging")


def make_head(settings: dict[str, Any], tokenizer: "Tokenizer", max_length: int, labels: list[str]) -> "Head":
    """The head `name` is the class NameHead in the module of that name. Its other settings are its arguments."""
    options = dict(settings)
    name = options.pop("name")
    if name not in HEADS:
        raise unknown("head", name, HEADS)
    head_class = getattr(importlib.import_module(f"{__name__}.{name}"), f"{name.capitalize()}Head")
    known = [p.name for p in inspect.signature(head_class).parameters.values() if p.kind is p.KEYWORD_ONLY]
    for key in options.keys() - known:
        raise unknown("key", f"head.{key}", [f"head.{key}" for key in ("name", *known)])
    return head_class(tokenizer, max_length, labels, **options)
