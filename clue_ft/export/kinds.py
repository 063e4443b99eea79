"""Which heads can be exported, by their traits, and how examples and answers look to an export's script."""

import json
from collections.abc import Sequence
from typing import Any

from clue_ft.answers.base import AnswerType
from clue_ft.config.schema import Config, TaskConfig
from clue_ft.data.examples import (
    Answer,
    BlankExample,
    ChoiceExample,
    Example,
    Mention,
    SpanExample,
    TaggedExample,
    TextExample,
)
from clue_ft.data.io.records import Document, Node
from clue_ft.heads.base import Head
from clue_ft.pipeline.head_choice import head_name
from clue_ft.plugins.traits import traits_of
from clue_ft.utils.errors import UserError, unknown

Output = dict[str, Any]  # the script's, for one input

# For each value of `HeadTraits.export`, the part of `script/` that has its inputs and decoding.
SCRIPTS = {
    "classification": "texts",
    "multilabel": "texts",
    "regression": "texts",
    "tagging": "tagging",
    "span": "span",
    "choice": "choice",
    "likelihood": "language",
    "generate": "language",
}

_PIPELINES = {"texts": "text-classification", "tagging": "token-classification"}
_TEXTS = ("今天的天气很好", "他用iPhone 12拍了3张照片，都不太清楚。", "好", "这家店的服务" * 30)
_CURE = "Predict with `clue-ft predict`, or train with the task's default head."


def pipeline_of(kind: str) -> str | None:
    """The stock pipeline that serves this kind of export."""
    return _PIPELINES.get(SCRIPTS[kind])


def check_task(config: Config, dev: Sequence[Example]) -> None:
    """Refuse inputs that predict.py cannot prepare."""
    task = config.task
    if task.answer == "blank" or task.reader == "one_blank" or any(isinstance(e, BlankExample) for e in dev):
        raise UserError(f"Cannot export {task.name}'s blanks: filling them takes code that only clue_ft has. {_CURE}")
    if config.model.words:
        raise UserError(f"Cannot export a word-level encoder: no tokenizer.json can segment with jieba. {_CURE}")


def check_head(config: Config, head: Head, format: str) -> None:
    traits = traits_of(head)
    name = f"head={head_name(config)}"
    if traits.export is None:
        hooks = _overridden(head, "export")
        reason = f"it overrides {hooks}, which predict.py cannot reproduce" if hooks else "its `export` trait is None"
        raise UserError(f"Cannot export {name}: {reason}. {_CURE}")
    if traits.export not in SCRIPTS:
        raise unknown(f"`export` trait of {name}:", traits.export, SCRIPTS)
    if SCRIPTS[traits.export] == "language":
        if not traits.stock_model:
            raise UserError(f"Cannot export {name}: it overrides {_overridden(head, 'stock_model')}. {_CURE}")
        if format == "onnx" or "{noun}" in str(getattr(head, "template", "")):
            raise UserError(f"{name} is exported for transformers alone, and not with WSC's template. {_CURE}")
    if format == "transformers" and (not traits.stock_model or config.model.trust_remote_code):
        hooks = "" if traits.stock_model else _overridden(head, "stock_model")
        reason = f", since {name} overrides {hooks}" if hooks else ""
        raise UserError(f"No stock class of `transformers` has this run's layers{reason}. Use --format onnx.")


def _overridden(head: Head, trait: str) -> str:
    """The hooks by which it differs from its nearest base class that has the trait."""
    base = next((cls for cls in type(head).__mro__ if getattr(traits_of(cls), trait, None)), Head)
    own = {hook: vars(head).get(hook, getattr(type(head), hook, None)) for hook in Head._voided_by[trait]}
    return ", ".join(f"`{hook}`" for hook, value in own.items() if value is not getattr(base, hook, None))


def as_input(example: Example) -> Any:
    if isinstance(example, SpanExample):
        return {"question": example.question, "context": example.context}
    if isinstance(example, ChoiceExample):
        return {"passage": example.passage, "question": example.question, "options": list(example.options)}
    return list(example.texts) if len(example.texts) > 1 else example.texts[0]


def as_answer(output: Output, kind: str, answer_type: AnswerType) -> Answer:
    if kind == "tagging":
        return tuple(Mention(*mention) for mention in output["label"])
    if "index" in output and not answer_type.task.labels:
        return output["index"]
    return answer_type.from_submission(Node(output["label"], Document("output", json.dumps(output["label"])), 0))


def made_up_examples(task: TaskConfig, real: Sequence[Example]) -> list[Example]:
    """To check an export on without a dev set, and to show in its card. Any `real` ones tell if texts come in pairs."""
    is_pair = len(real[0].texts) == 2 if real else "pair" in task.fields or task.reader == "keywords"

    def make(row: int, text: str, other: str) -> Example:
        match task.answer:
            case "mentions":
                return TaggedExample(row, text)
            case "text":
                return SpanExample(row, text, other)
            case "option":
                return ChoiceExample(row, other, text, ("是", "不是"))
        return TextExample(row, text, other if is_pair else None)

    return [make(row, text, _TEXTS[(row + 1) % len(_TEXTS)]) for row, text in enumerate(_TEXTS)]
