"""Examples: what readers make, heads encode, and a method's `transform` may change."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

Id = int | str
Span = tuple[int, int]  # characters; the end is exclusive


class Mention(NamedTuple):
    """A labelled piece of a text: an entity, or a word. `end` is exclusive."""

    # Data fingerprints hash this class's repr, so it and its fields keep their names.
    start: int
    end: int
    label: str
    text: str


WORD = "word"  # the one label of a segmentation
NO_AGREEMENT = "-"  # the NLI sets' label where the labellers had no majority
NO_ANSWER = ""  # to a question that its context does not answer
Mentions = tuple[Mention, ...]  # in the order of the text
# A label or a piece of text, an option's index, a number, a tagging, or several labels.
Answer = str | int | float | Mentions | tuple[str, ...]

_AROUND_AN_ANSWER = 60  # characters of a context, in an excerpt
# Control characters other than white space, and characters that take no room.
_UNSEEN = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u00ad\u034f\u061c\u115f\u1160\u180b-\u180f\u200b-\u200f"
    "\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\U000e0000-\U000e01ef]"
)
_IDLE_SPACE = re.compile(r" (?:(?<![a-z0-9] )|(?![a-z0-9]))")  # any but one that parts two Latin words or numbers


def normalized(text: str) -> str:
    """What copies of a text share when they differ only by white space, invisible characters, case or width."""
    folded = unicodedata.normalize("NFKC", _UNSEEN.sub("", text)).casefold()
    return _IDLE_SPACE.sub("", " ".join(folded.split()))


@dataclass(frozen=True, slots=True)
class Example(ABC):
    """The base of all example types. Examples are immutable: `_replace` makes a changed copy."""

    id: Id

    def _replace(self, **changes: Any) -> Self:
        """A copy with these fields changed, as a named tuple gives."""
        return replace(self, **changes)

    @property
    @abstractmethod
    def texts(self) -> tuple[str, ...]:
        """All the text that a model is shown. Data fingerprints depend on its order."""

    @property
    def gold(self) -> Any:
        """The gold answer, or None where it is not known."""
        return getattr(self, "label", None)

    @property
    def reference(self) -> Any:
        """One gold answer, in the form that a prediction has."""
        return self.gold

    @property
    def classes(self) -> Sequence[Hashable]:
        """The gold classes, for counting: a label, an option's index, or the type of each mention."""
        return [self.gold] if isinstance(self.gold, str | int) else []

    @property
    def place(self) -> Hashable:
        """What a data fingerprint needs besides the id, the texts and the gold answer."""
        return None

    @property
    def content(self) -> Hashable:
        """Examples with the same content are duplicates."""
        return self.texts

    @property
    def shared_text(self) -> str | tuple[str, ...]:
        """Examples that share it stay on one side of a split, or dev would be scored on what was learnt by heart."""
        return self.texts

    @property
    def decoded_with(self) -> int | None:
        """Examples with the same number are decoded jointly, and so are sampled together."""
        return None

    @property
    def trainable(self) -> bool:
        """Whether it has a gold answer, and any offsets in it point to the right characters."""
        return self.gold is not None

    def excerpt(self) -> str:
        """The example for a person to read."""
        return "\n".join(filter(None, self.texts))


@dataclass(frozen=True, slots=True)
class TextExample(Example):
    """One text, or a pair of texts, with a class, several classes or a number as its `label`."""

    text: str
    """The text, or the first of a pair."""
    pair: str | None = None
    """The second text of a pair."""
    keep: tuple[Span, ...] = ()
    """Parts of `text` that must survive truncation, such as WSC's noun and pronoun."""
    label: str | float | tuple[str, ...] | None = None
    """One of `task.labels`, a sorted tuple of them for multi-label, or a number for regression. None in a test set."""
    slices: tuple[str | None, ...] = ()
    """Its value for each of `task.slices`."""

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.text,) if self.pair is None else (self.text, self.pair)

    @property
    def classes(self) -> Sequence[Hashable]:
        return self.label if isinstance(self.label, tuple) else [self.label] * isinstance(self.label, str)


@dataclass(frozen=True, slots=True)
class TaggedExample(Example):
    """A text whose `label` is a tuple of mentions: entities, or words."""

    text: str
    label: Mentions | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.text,)

    @property
    def classes(self) -> Sequence[Hashable]:
        return [mention.label for mention in self.label or ()]

    @property
    def trainable(self) -> bool:
        return self.label is not None and all(self.text[m.start : m.end] == m.text for m in self.label)


@dataclass(frozen=True, slots=True)
class SpanExample(Example):
    """Extractive question answering: the answer is a piece of `context`."""

    question: str
    context: str
    answers: tuple[str, ...] = ()
    """The accepted answers. An unanswerable question has one, the empty text."""
    span: Span | None = None
    """Where in `context` the answer to train on lies. The end is exclusive."""

    @property
    def texts(self) -> tuple[str, ...]:
        return self.question, self.context

    @property
    def gold(self) -> tuple[str, ...]:
        return self.answers

    @property
    def reference(self) -> str:
        return self.answers[0]

    @property
    def place(self) -> Hashable:
        return self.span

    @property
    def shared_text(self) -> str:
        return self.context

    @property
    def trainable(self) -> bool:
        return self.span is not None and self.context[slice(*self.span)] in map(str.strip, self.answers)

    def excerpt(self) -> str:
        start, end = self.span or (0, 0)
        start, end = max(0, start - _AROUND_AN_ANSWER), end + _AROUND_AN_ANSWER
        return f"{self.question}\n{'…' * (start > 0)}{self.context[start:end]}{'…' * (end < len(self.context))}"


@dataclass(frozen=True, slots=True)
class ChoiceExample(Example):
    """A multiple-choice question. `label` is the index of the right option."""

    passage: str
    question: str
    options: tuple[str, ...]
    label: int | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        return self.passage, self.question, *self.options

    @property
    def shared_text(self) -> str | tuple[str, ...]:
        return self.passage or self.texts

    def excerpt(self) -> str:
        return f"{self.question}\n{self.passage}"


@dataclass(frozen=True, slots=True)
class BlankExample(Example):
    """One blank of a cloze passage. `label` is the index of the right option."""

    pieces: tuple[str, ...]
    """The passage, cut at all its blanks."""
    blank: int
    """This blank follows `pieces[blank]`."""
    options: tuple[str, ...]
    group: int
    """The blanks of a group share their options, and no two take the same."""
    label: int | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        return *self.pieces, *self.options

    @property
    def place(self) -> Hashable:
        return self.group

    @property
    def content(self) -> Hashable:
        return self.texts, self.blank

    @property
    def decoded_with(self) -> int:
        return self.group

    def excerpt(self) -> str:
        return "____".join(self.pieces[: self.blank + 1]) + "【?】" + "____".join(self.pieces[self.blank + 1 :])


def sampling_units(examples: Sequence[Example]) -> list[int]:
    """For each example, a number that it shares only with the examples that it is decoded with."""
    return [row if example.decoded_with is None else example.decoded_with for row, example in enumerate(examples)]
