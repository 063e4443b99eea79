"""The interface of a task head, for the built-in ones and a user's own."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch

from clue_ft.answers.scores import Scores
from clue_ft.backbones.base import Backbone
from clue_ft.backbones.tokenizer import Tokenizer, TokenSequence
from clue_ft.data.examples import Example, Id
from clue_ft.plugins.traits import PLAIN_TRAINING, HasTraits, HeadTraits, traits_of

Batch = dict[str, Any]  # "inputs" for the model, "targets", and whatever else the head adds

NO_TARGET = -100  # torch's ignore_index


@dataclass
class Feature:
    """The unit that the loss is averaged over: a text, a window of one, or a question with all its options.

    `encode` may set other attributes on it, for `collate` to read.
    """

    rows: list[TokenSequence]
    """The sequences that the encoder reads, each with arrays of `ids` and `segments`. They stay in one micro-batch."""
    target: Any
    """The training target. Where the gold answer is not known, anything of the right shape."""
    index: int | None = field(default=None, kw_only=True)
    """Its number among the training features: without windows, its example's index in `state.examples`. None in
    prediction, and under a method's `transform`."""
    example_id: Id | None = field(default=None, kw_only=True)
    """The id of its example, in training and prediction. It is set once `encode` has returned."""

    @property
    def tokens(self) -> int:
        return sum(len(row.ids) for row in self.rows)

    @property
    def longest(self) -> int:
        return max(len(row.ids) for row in self.rows)


class Choices(NamedTuple):
    """A batch as classification problems: one for a label, two for a span, or one for each tagged character."""

    logits: torch.Tensor  # [features, choices, candidates], with -inf for candidates that are padding
    targets: torch.Tensor  # [features, choices], or NO_TARGET

    def log_probabilities(self) -> torch.Tensor:
        return self.logits.masked_fill(self.targets[..., None] == NO_TARGET, 0).log_softmax(dim=-1)

    def cross_entropy(self) -> torch.Tensor:
        """[features, choices]"""
        return -self.log_probabilities().gather(2, self.targets.clamp(min=0)[..., None])[..., 0]

    def counted(self) -> torch.Tensor:
        """[features, choices], false for padding. A regression's targets all count."""
        return (self.targets != NO_TARGET) | self.targets.is_floating_point()

    def total(self, values: torch.Tensor) -> torch.Tensor:
        """The sum over the features of the mean over each one's choices."""
        counted = self.counted()
        return (values.where(counted, 0).sum(dim=1) / counted.sum(dim=1).clamp(min=1)).sum()


_INPUTS = ("encode", "collate")
_FORWARD = ("build", "module", "logits")
_LOSS = ("loss", "choices", "kl_divergence")
_DECODING = ("predict", "scores")


class Head(HasTraits, ABC, **PLAIN_TRAINING):
    """A task head. Its constructor takes its own config keys; the attributes below are set before `setup`.

    Subclass the nearest built-in head, and override what differs. A head from scratch needs `build`, `encode` and
    `scores`. Its [traits][clue_ft.HeadTraits] are keywords of the class.
    """

    _traits_type = HeadTraits
    _voided_by: ClassVar = {
        "couples_examples": ("collate", *_FORWARD, *_LOSS),
        "calls_model_freely": ("collate", *_FORWARD, *_LOSS),
        "changes_what_trains": _FORWARD,
        "uses_mask": ("collate", "build", "logits", "predict", *_LOSS),
        "answers": ("supports", "example_types"),
        "predicts": _DECODING,
        "zero_shot": ("build",),
        "generates": ("setup", "encode", "logits", "predict"),
        "reads_all_positions": ("collate", *_FORWARD),
        "fallback": ("__init__", "setup", *_INPUTS, *_FORWARD, *_LOSS, *_DECODING),
        "export": (*_INPUTS, *_DECODING),
        "stock_model": _FORWARD,
    }

    backbone: Backbone
    """The pretrained model."""
    tokenizer: Tokenizer
    """`ids(texts)` gives token ids, and `single.fill(ids)` or `pair.fill(first, second)` makes a row of them."""
    max_length: int
    """The most tokens in a sequence, special tokens included."""
    labels: list[str]
    """The task's labels."""
    counts: Counter[str]  # of things to tell the user about, such as truncated texts

    example_types: ClassVar[tuple[type, ...]] = (Example,)
    """The examples that it can encode."""
    one_feature_per_example: ClassVar[bool] = True
    """False if `encode` cuts an example into windows. `train.batch_size` then counts those."""
    per_token: ClassVar[bool] = False
    """Whether the logits have a row for each token."""
    reads_plain_text: ClassVar[bool] = False  # as a language model does, without tokens round each text

    def attach(self, backbone: Backbone, max_length: int, labels: list[str]) -> Self:
        self.backbone = backbone
        self.tokenizer = backbone.tokenizer
        self.max_length = max_length
        self.labels = labels
        self.counts = Counter()
        self.setup()
        self.tokenizer.refresh()  # `setup` may have added tokens
        self._reads_all_positions = traits_of(self).reads_all_positions
        return self

    def setup(self) -> None:
        """Check the head's keys, and prepare whatever needs the tokenizer or the labels but no weights."""

    def supports(self, example: Example) -> bool:
        """Whether the head can do a task with such examples."""
        return isinstance(example, self.example_types)

    @staticmethod
    def can_learn(example: Example) -> bool:  # static, since the training set is checked before there is a head
        return example.trainable

    def observe(self, examples: Sequence[Any], seed: int) -> Sequence[Example]:
        """See the training examples, after `build` and before any is encoded. Return those that prompts will show."""
        return []

    def save_private(self, run: Path) -> None:
        """Write what holds training text into the run's folder. People share its model/, which must hold none."""

    @abstractmethod
    def build(self, backbone: Backbone) -> torch.nn.Module:
        """Return the whole model, which contains what `backbone.load()` returns. All its weights are saved."""

    @abstractmethod
    def encode(self, examples: Sequence[Any]) -> list[Feature]:
        """Tokenize examples into features."""

    def resample(self, features: list[Any], random: np.random.RandomState) -> list[Feature]:
        """Return an update's features as they are trained on, if that differs in each epoch, as masking does."""
        return features

    def collate(self, features: Sequence[Feature]) -> Batch:
        """Make a micro-batch: the model's `inputs`, the `token_mask` [B, L] and the `targets`."""
        rows = [row for feature in features for row in feature.rows]
        return {
            "inputs": self.backbone.inputs(rows, self._positions(rows)),
            "token_mask": torch.from_numpy(self.backbone.token_mask(rows)),
            "targets": self._targets(features),
        }

    def logits(self, model: Any, batch: Batch) -> torch.Tensor:
        """Run the model. Returns [features, K, ...] in fp32, with -inf where a feature has fewer than K rows."""
        return model(**batch["inputs"]).logits.float()

    def loss(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        """The loss, summed over the features. The trainer divides by their number in the whole update."""
        choices = self.choices(logits, batch)
        return choices.total(choices.cross_entropy())

    def predict(self, model: Any, batch: Batch) -> list[np.ndarray]:
        """Return an array for each feature. By default these are its logits, without their padding."""
        return without_padding(self.logits(model, batch))

    @abstractmethod
    def scores(self, examples: Sequence[Any], features: Sequence[Any], outputs: Sequence[np.ndarray]) -> Scores:
        """Combine what `predict` gave for each feature of a split into scores for its examples."""

    def choices(self, logits: torch.Tensor, batch: Batch) -> Choices:
        """View the logits as classification problems, for the default loss, label smoothing and `loss._target_`."""
        return Choices(logits[:, None], batch["targets"][:, None])

    def kl_divergence(self, first: torch.Tensor, second: torch.Tensor, batch: Batch) -> torch.Tensor:
        """KL(first || second) between two sets of logits, summed as the loss is. For R-Drop and distillation."""
        choices = self.choices(first, batch)
        p, q = choices.log_probabilities(), self.choices(second, batch).log_probabilities()
        possible = p.isfinite()
        return choices.total((p.exp() * (p.where(possible, 0) - q.where(possible, 0))).sum(dim=-1))

    def soft_targets(self, features: Sequence[Any], teacher: Scores) -> Sequence[np.ndarray]:
        """Return the teacher's logits for each feature, for knowledge distillation.

        With one feature for each example, `features` is empty.
        """
        return [row[np.isfinite(row)] for row in teacher.log_softmax()]

    def _for_stock_pipeline(self, weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Those of the `transformers` model's weights that must change for it to give the answers by itself."""
        return {}

    def _doubts(self, dev: Sequence[Example]) -> list[str]:
        """Reasons to doubt the score that only this head knows of."""
        return []

    def _positions(self, rows: Sequence[TokenSequence]) -> np.ndarray | None:
        if self._reads_all_positions:
            return None
        return np.array([[self.backbone.pooling_position(row)] for row in rows])

    def _targets(self, features: Sequence[Feature]) -> torch.Tensor:
        return torch.tensor([feature.target for feature in features])


def without_padding(logits: torch.Tensor) -> list[np.ndarray]:
    return [row[row.reshape(len(row), -1)[:, 0] != -np.inf] for row in logits.cpu().numpy()]


def ids_of(examples: Sequence[Any]) -> np.ndarray:
    return np.array([str(example.id) for example in examples])
