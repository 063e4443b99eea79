"""What the loop needs from a head."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from clue_ft.encoders.encoder import Encoder
from clue_ft.encoders.tokenizer import Row, Tokenizer
from clue_ft.scoring.scores import Scores

Batch = dict[str, Any]  # "inputs" for the model, "targets", and whatever else the head adds

NO_TARGET = -100  # torch's index for a target to ignore


@dataclass(slots=True)
class Feature:
    """What the loss is counted over: a text, a window, or a question with all its options. Never split in a pass."""

    rows: list[Row]
    target: Any  # anything of the right shape where the gold answer is not known
    taught: np.ndarray | None = field(default=None, kw_only=True)  # a teacher's logits, in the shape of this one's own

    @property
    def tokens(self) -> int:
        return sum(len(row.ids) for row in self.rows)

    @property
    def longest(self) -> int:
        return max(len(row.ids) for row in self.rows)


class Choices(NamedTuple):
    """A batch as choices among candidates: one for a label, two for a span, or one for each tagged character."""

    logits: torch.Tensor  # [features, choices, candidates]
    targets: torch.Tensor  # [features, choices], or NO_TARGET

    def log_probabilities(self) -> torch.Tensor:
        return self.logits.masked_fill(self.targets[..., None] == NO_TARGET, 0).log_softmax(dim=-1)

    def total(self, values: torch.Tensor) -> torch.Tensor:
        """The sum over the features of the mean over each one's choices."""
        counted = self.targets != NO_TARGET
        return (values.where(counted, 0).sum(dim=1) / counted.sum(dim=1).clamp(min=1)).sum()


@dataclass
class Head(ABC):
    tokenizer: Tokenizer
    max_length: int
    labels: list[str]
    counts: Counter[str] = field(default_factory=Counter, init=False)  # of things to tell the user about

    auto_class: ClassVar[Any]
    example_types: ClassVar[tuple[type, ...]]
    one_feature_per_example: ClassVar[bool] = True
    pretrained: ClassVar[bool] = False  # whether the head's own weights must come from the checkpoint

    @property
    def output_names(self) -> list[str]:
        """The labels that the saved model's config lists."""
        return []

    def suits(self, example: object) -> bool:
        return isinstance(example, self.example_types)

    def prepare(self, encoder: Encoder) -> None:  # noqa: B027
        """Take what the head needs from the loaded model, before any training."""

    def check(self, encoder: Encoder) -> None:  # noqa: B027 (most heads start from nothing, so any encoder will do)
        """Refuse a checkpoint whose pretrained head does not work."""

    @abstractmethod
    def encode(self, examples: Sequence[Any]) -> list[Feature]: ...

    @abstractmethod
    def scores(self, examples: Sequence[Any], features: Sequence[Any], outputs: Sequence[np.ndarray]) -> Scores:
        """`outputs` holds each feature's part of `logits`, without the -inf that pads it."""

    def vary(self, features: list[Any], random: np.random.RandomState) -> list[Feature]:
        """An update's features as they are trained on, if that differs each time."""
        return features

    def lessons(self, features: Sequence[Any], teacher: Scores) -> Sequence[np.ndarray]:
        """Each feature's `taught`. Where there is one for each example, `features` is empty."""
        return [row[np.isfinite(row)] for row in teacher.log_probabilities()]

    def collate(self, features: Sequence[Feature], encoder: Encoder) -> Batch:
        rows = [row for feature in features for row in feature.rows]
        return {
            "inputs": encoder.inputs(rows, read=np.zeros((len(rows), 1), dtype=int)),
            "targets": torch.tensor([feature.target for feature in features]),
        }

    def logits(self, network: Any, batch: Batch) -> torch.Tensor:
        """[features, K, ...] in fp32, with -inf where a feature has fewer than K places."""
        return network(**batch["inputs"]).logits.float()

    def choices(self, logits: torch.Tensor, batch: Batch) -> Choices:
        return Choices(logits[:, None], batch["targets"][:, None])

    def loss(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        """Summed over the features. The loop divides by their number in the whole update."""
        choices = self.choices(logits, batch)
        return choices.total(-choices.log_probabilities().gather(2, choices.targets.clamp(min=0)[..., None])[..., 0])

    def divergence(self, first: torch.Tensor, second: torch.Tensor, batch: Batch) -> torch.Tensor:
        """KL(first || second) between two sets of logits, summed as the loss is."""
        choices = self.choices(first, batch)
        own, other = choices.log_probabilities(), self.choices(second, batch).log_probabilities()
        possible = own.isfinite()
        return choices.total((own.exp() * (own.where(possible, 0) - other.where(possible, 0))).sum(dim=-1))


def ids_of(examples: Sequence[Any]) -> np.ndarray:
    return np.array([str(example.id) for example in examples])
