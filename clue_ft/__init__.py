"""Fine-tune Chinese encoders on CLUE. The names in `__all__` are the Python interface, and modules are private."""

import importlib
from typing import TYPE_CHECKING, Any

from clue_ft.utils.errors import UserError
from clue_ft.utils.version import __version__ as __version__

if TYPE_CHECKING:
    from clue_ft.answers.scores import Scores
    from clue_ft.api import Run, analyze, finetune, load, report, runs, submit
    from clue_ft.backbones.base import Backbone
    from clue_ft.conformance.check import check_head, check_method
    from clue_ft.data.examples import BlankExample, ChoiceExample, Mention, SpanExample, TaggedExample, TextExample
    from clue_ft.heads.base import Feature, Head
    from clue_ft.heads.choice import ChoiceHead
    from clue_ft.heads.classification import ClassificationHead
    from clue_ft.heads.regression import RegressionHead
    from clue_ft.heads.span import SpanHead
    from clue_ft.heads.tagging import TaggingHead
    from clue_ft.methods.base import Method, State
    from clue_ft.plugins.traits import HeadTraits, Traits, traits_of

__all__ = [
    "Backbone",
    "BlankExample",
    "ChoiceExample",
    "ChoiceHead",
    "ClassificationHead",
    "Feature",
    "Head",
    "HeadTraits",
    "Mention",
    "Method",
    "RegressionHead",
    "Run",
    "Scores",
    "SpanExample",
    "SpanHead",
    "State",
    "TaggedExample",
    "TaggingHead",
    "TextExample",
    "Traits",
    "UserError",
    "analyze",
    "check_head",
    "check_method",
    "finetune",
    "load",
    "report",
    "runs",
    "submit",
    "traits_of",
]

_MODULES = {
    "api": ("Run", "analyze", "finetune", "load", "report", "runs", "submit"),
    "answers.scores": ("Scores",),
    "backbones.base": ("Backbone",),
    "conformance.check": ("check_head", "check_method"),
    "data.examples": ("BlankExample", "ChoiceExample", "Mention", "SpanExample", "TaggedExample", "TextExample"),
    "heads.base": ("Feature", "Head"),
    "heads.choice": ("ChoiceHead",),
    "heads.classification": ("ClassificationHead",),
    "heads.regression": ("RegressionHead",),
    "heads.span": ("SpanHead",),
    "heads.tagging": ("TaggingHead",),
    "methods.base": ("Method", "State"),
    "plugins.traits": ("HeadTraits", "Traits", "traits_of"),
}


def __getattr__(name: str) -> Any:
    """Each name is imported when it is first used, so that the command line starts quickly."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
