"""What can be exported, and for each kind of answer: the script's part, and how examples and answers look to it."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from clue_ft.answers.base import AnswerType
from clue_ft.config.schema import Config
from clue_ft.data.examples import Answer, ChoiceExample, Example, Mention, SpanExample, TaggedExample, TextExample
from clue_ft.data.io.records import Document, Node
from clue_ft.pipeline.head_choice import head_name
from clue_ft.utils.errors import UserError

Output = dict[str, Any]  # the script's, for one input

_TEXTS = ("今天的天气很好", "他用iPhone 12拍了3张照片，都不太清楚。", "好", "这家店的服务" * 30)


class Kind(NamedTuple):
    script: str
    pipeline: str | None  # the stock one that serves it
    problem_type: str | None = None


KINDS = {
    "classification": Kind("texts", "text-classification", "single_label_classification"),
    "multilabel": Kind("texts", "text-classification", "multi_label_classification"),
    "regression": Kind("texts", "text-classification", "regression"),
    "tagging": Kind("tagging", "token-classification"),
    "span": Kind("span", None),
    "choice": Kind("choice", None),
    "likelihood": Kind("language", None),
    "generate": Kind("language", None),
}


def check_exportable(config: Config, format: str) -> None:
    name, cure = head_name(config), "Predict with `clue-ft predict`, or train with the task's default head."
    if name not in KINDS or config.task.reader in ("blanks", "one_blank"):
        what = f"{config.task.name}'s blanks" if name in KINDS else f"head={name}"
        raise UserError(f"Cannot export {what}: its inputs and answers take code that only clue_ft has. {cure}")
    if config.model.words:
        raise UserError(f"Cannot export a word-level encoder: no tokenizer.json can segment with jieba. {cure}")
    if KINDS[name].script == "language" and (format == "onnx" or "{noun}" in str(config.head.get("template"))):
        raise UserError(f"head={name} is exported for transformers alone, and not with WSC's template. {cure}")
    has_own_layers = config.head.get("module") or config.head.get("pooling", "cls") != "cls"
    if format == "transformers" and (has_own_layers or config.model.trust_remote_code):
        raise UserError("No stock class of `transformers` has this run's layers. Use --format onnx, which holds any.")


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


def is_pair(config: Config) -> bool:
    return "pair" in config.task.fields or config.task.reader == "keywords"


def made_up_examples(config: Config) -> list[Example]:
    """To check an export on, where there is no dev set, and to show in its card without giving data away."""
    makers: dict[str, Callable[[int, str, str], Example]] = {
        "tagged": lambda row, text, _: TaggedExample(row, text),
        "squad": lambda row, text, other: SpanExample(row, text, other),
        "choices": lambda row, text, other: ChoiceExample(row, other, text, ("是", "不是")),
    }
    make = makers.get(
        config.task.reader, lambda row, text, other: TextExample(row, text, other if is_pair(config) else None)
    )
    return [make(row, text, _TEXTS[(row + 1) % len(_TEXTS)]) for row, text in enumerate(_TEXTS)]
