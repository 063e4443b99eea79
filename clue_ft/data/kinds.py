"""The kinds of task that a user's data may hold, and the settings that follow from its examples. Nothing is guessed."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, pstdev
from typing import Any

from clue_ft.config.schema import AUTO, TaskConfig
from clue_ft.data.account import are_few
from clue_ft.data.examples import NO_ANSWER, WORD, BlankExample, ChoiceExample, Example, SpanExample, TaggedExample
from clue_ft.data.io.labels import numbers_first, require_two_labels
from clue_ft.data.io.text import File
from clue_ft.data.readers.checks import Found, checked, class_name
from clue_ft.data.readers.plugin import yielded
from clue_ft.utils.errors import UserError

# The head for each kind of file, with its reader, answer and metric.
KINDS = {
    "classification": ("texts", "label", "accuracy"),
    "multilabel": ("texts", "labels", "micro_f1"),
    "regression": ("texts", "number", "pearson"),
    "span": ("squad", "text", "em"),
    "choice": ("choices", "option", "accuracy"),
    "tagging": ("tagged", "mentions", "f1"),
}
_KIND_OF_EXAMPLE = {SpanExample: "span", ChoiceExample: "choice", BlankExample: "choice", TaggedExample: "tagging"}
_KIND_OF_LABEL = {float: "regression", tuple: "multilabel"}


def kind_for(answers: Sequence[str]) -> str | None:
    """The kind of file that a head with these answer types asks for: AUTO if it names none, None if several fit."""
    kinds = [kind for kind, (_, answer, _) in KINDS.items() if answer in answers]
    return kinds[0] if len(kinds) == 1 else None if kinds else AUTO


def of_kind(task: TaskConfig, kind: str) -> TaskConfig:
    reader, answer, metric = KINDS[kind]
    return replace(task, reader=reader, answer=answer, metric=metric if task.metric == AUTO else task.metric)


def task_from_reader(task: TaskConfig, files: Sequence[File], wanted: str | None) -> tuple[TaskConfig, str]:
    """The task that a user's reader yields, and its kind. `wanted` is what `kind_for` gives."""
    found = yielded(task, files, labelled=True)
    first = found[0].example
    source = " and ".join(map(str, files))
    kind = next((kind for cls, kind in _KIND_OF_EXAMPLE.items() if isinstance(first, cls)), None)
    kind = kind or _kind_of_labels(found, wanted)
    task = of_kind(task, kind)
    if isinstance(first, BlankExample):
        task.reader = "one_blank"
    if task.reader == "texts":  # the names by which `Run.predict` takes a record
        task.fields = {role: [role] for role in ("text", "pair")[: len(first.texts)]}
    golds = [each.example.gold for each in found if isinstance(each.example, type(first))]
    if kind in ("classification", "multilabel"):
        labels = [label for gold in golds for label in (gold if isinstance(gold, tuple) else [gold])]
        names = {class_name(label) for label in labels if label is not None}
        task.labels = task.labels or sorted(names, key=numbers_first)
        task.typed_as = None if any(isinstance(label, str) for label in labels) else "json"
    elif kind == "tagging":
        task.labels = task.labels or sorted({mention.label for gold in golds for mention in gold or ()})
    elif kind == "span" and task.unanswerable is None and (NO_ANSWER,) in golds:
        task.unanswerable = True
    examples = checked(task, found, labelled=True)
    if kind == "regression":
        settle_regression(task, [example.gold for example in examples])
    elif kind == "tagging":
        settle_tagging(task, examples, source)
    elif kind == "span":
        settle_spans(task, examples, source, wanted)
    elif kind != "choice":
        require_two_labels(task, source)
    return task, kind


def _kind_of_labels(found: Sequence[Found], wanted: str | None) -> str:
    """Text, whole numbers and booleans are classes, floats are numbers to regress on, and lists are several labels."""
    if wanted in ("classification", "multilabel", "regression"):
        return wanted
    firsts: dict[type, Found] = {}
    for each in found:
        if each.example.gold is not None and not isinstance(each.example, tuple(_KIND_OF_EXAMPLE)):
            firsts.setdefault(type(each.example.gold), each)
    if float in firsts:
        firsts.pop(int, None)
    kinds = {_KIND_OF_LABEL.get(cls, "classification"): each for cls, each in firsts.items()}
    if len(kinds) > 1:
        (one_kind, one), (other_kind, other), *_ = kinds.items()
        raise other.error(
            f"the label {other.example.gold!r} means {other_kind}, but {one.example.gold!r} in example {one.number} "
            f"means {one_kind}. Yield labels of one type."
        )
    return next(iter(kinds), "classification")


def settle_regression(task: TaskConfig, values: Sequence[float]) -> None:
    """A new head's outputs start near 0 and move slowly, so prices or years are learnt in standard units."""
    center = fmean(values)
    sd = pstdev(values)
    scaling: dict[str, Any] = {} if abs(center) <= 5 and 0.1 <= sd <= 3 else {"center": center, "scale": sd or 1.0}
    task.heads = task.heads | {"regression": scaling}


def settle_spans(task: TaskConfig, examples: Sequence[Example], source: str, wanted: str | None) -> None:
    task.heads = task.heads | {"likelihood": {"name": "generate"}}  # there are no options to score
    lost = [example for example in examples if not example.trainable]
    if wanted == AUTO and not are_few(len(lost), len(examples)):
        raise UserError(
            f"{source}: {len(lost):,} of {len(examples):,} answers are not in their context, such as "
            f"{lost[0].reference[:40]!r}. Set head=span to train on the others alone, or head=generate for a decoder "
            "that writes its answers."
        )


def settle_tagging(task: TaskConfig, examples: Sequence[Example], source: str) -> None:
    """Where the mentions cover every character, as words do, there is no tag for outside."""
    if not task.labels:
        raise UserError(f"{source} marks nothing in its texts, so there is nothing to learn.")

    def is_covered(example: Example) -> bool:
        return "".join("".join(mention.text for mention in example.gold).split()) == "".join(example.texts[0].split())

    if all(map(is_covered, examples)):
        task.heads = task.heads | {"tagging": {"outside": False}}
    task.baselines = ["dictionary", "jieba"] if task.labels == [WORD] else ["dictionary"]
