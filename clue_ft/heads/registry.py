"""The built-in heads, by the names that `head=` takes."""

from clue_ft.heads.base import Head
from clue_ft.heads.choice import ChoiceHead
from clue_ft.heads.classification import ClassificationHead
from clue_ft.heads.cloze import ClozeHead
from clue_ft.heads.generate import GenerateHead
from clue_ft.heads.likelihood import LikelihoodHead
from clue_ft.heads.mlm import MlmHead
from clue_ft.heads.multilabel import MultiLabelHead
from clue_ft.heads.onepass import OnePassHead
from clue_ft.heads.prompt import PromptHead
from clue_ft.heads.regression import RegressionHead
from clue_ft.heads.span import SpanHead
from clue_ft.heads.tagging import TaggingHead

HEADS: dict[str, type[Head]] = {
    "choice": ChoiceHead,
    "classification": ClassificationHead,
    "cloze": ClozeHead,
    "generate": GenerateHead,
    "likelihood": LikelihoodHead,
    "mlm": MlmHead,
    "multilabel": MultiLabelHead,
    "onepass": OnePassHead,
    "prompt": PromptHead,
    "regression": RegressionHead,
    "span": SpanHead,
    "tagging": TaggingHead,
}
