"""What readers make and heads take. `label` is None, and `answers` empty, where the gold answer is not known."""

from typing import NamedTuple

Id = int | str
Span = tuple[int, int]  # characters; the end is exclusive


class Mention(NamedTuple):
    """A labelled piece of a text: an entity, or a word. The end is exclusive."""

    start: int
    end: int
    label: str
    text: str


WORD = "word"  # the one label of a segmentation
Mentions = tuple[Mention, ...]  # in the order of the text
Answer = str | int | float | Mentions  # a label or a piece of text, an option's index, a number, or a tagging


class TextExample(NamedTuple):
    """One text, or two, to classify or to give a number."""

    id: Id
    text: str
    pair: str | None = None
    keep: tuple[Span, ...] = ()  # parts of `text` that must survive truncation
    label: str | float | None = None
    slices: tuple[str | None, ...] = ()  # its value for each of the task's `slices`


class TaggedExample(NamedTuple):
    id: Id
    text: str
    label: Mentions | None = None


class SpanExample(NamedTuple):
    """A question whose answer is a piece of its context."""

    id: Id
    question: str
    context: str
    answers: tuple[str, ...] = ()
    span: Span | None = None  # where the answer to train on lies


class ChoiceExample(NamedTuple):
    id: Id
    passage: str
    question: str
    options: tuple[str, ...]
    label: int | None = None


class BlankExample(NamedTuple):
    """One blank of a passage. The blanks of a group share their options, and no two take the same."""

    id: Id
    pieces: tuple[str, ...]  # the passage, cut at all its blanks
    blank: int  # this blank follows pieces[blank]
    options: tuple[str, ...]
    group: int
    label: int | None = None


Example = TextExample | TaggedExample | SpanExample | ChoiceExample | BlankExample


def gold(example: Example) -> Answer | tuple[str, ...] | None:
    return example.answers if isinstance(example, SpanExample) else example.label


def has_class(example: Example) -> bool:
    """Whether its gold answer is one of a few, as a label or an option's index is."""
    return isinstance(gold(example), str | int)


def show_mentions(mentions: Mentions) -> str:
    """北京/address 李明/name, or the words alone where they have no other label."""
    return " ".join(m.text if m.label == WORD else f"{m.text}/{m.label}" for m in mentions)


def texts(example: Example) -> tuple[str, ...]:
    """All the text that a model is shown."""
    match example:
        case TextExample():
            return (example.text,) if example.pair is None else (example.text, example.pair)
        case TaggedExample():
            return (example.text,)
        case SpanExample():
            return example.question, example.context
        case ChoiceExample():
            return example.passage, example.question, *example.options
        case BlankExample():
            return *example.pieces, *example.options
