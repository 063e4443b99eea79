"""Which features each update trains on: the epoch's order, encoding, and any transform."""

import math
from collections.abc import Sequence

import numpy as np

from clue_ft.data.examples import Example
from clue_ft.heads.base import Feature, Head
from clue_ft.training.hooks import Sample, Transform
from clue_ft.utils.errors import UserError, unexpected
from clue_ft.utils.values import group_by


class BatchSampler:
    """The features of any update. Without a `sample`, they are a function of the seed and the step alone."""

    sample: Sample | None = None
    examples: Sequence[Example] = ()
    batch_size: int = 1

    def __init__(
        self,
        head: Head,
        examples: Sequence[Example],
        batch_size: int,
        seed: int,
        transform: Transform | None = None,
        sample: Sample | None = None,
    ) -> None:
        self.head = head
        self.sample = sample if examples else None
        self.examples = examples
        self.batch_size = batch_size
        self._seed = seed
        self._transform = transform
        self._count: int | None = None  # of an epoch's items, which are examples or windows
        self.epoch = -1
        self.order = np.arange(0)  # of that epoch's items
        # Windows must be cut to be counted. Otherwise encoding waits for the update: ChID has 5.8 million rows.
        self.features: list[Feature] | None = None
        self._items: list[list[Feature]] = []
        if not (head.one_feature_per_example or transform):
            self._cut_windows()

    @property
    def per_epoch(self) -> int:
        """The updates in an epoch. A `sample` is asked no earlier than this, so that its method is set up."""
        if self._count is None:
            self._draw(0)
        return math.ceil((self._count or 0) / self.batch_size)

    def __getitem__(self, step: int) -> list[Feature]:
        epoch, batch = divmod(step, self.per_epoch)
        if epoch != self.epoch:
            self._draw(epoch)
        indices = self.order[batch * self.batch_size : (batch + 1) * self.batch_size].tolist()
        features = self._features(indices, step)
        resampled = self.head.resample(features, np.random.RandomState([self._seed, epoch, batch + 1]))
        if len(resampled) == len(features):
            for new, old in zip(resampled, features, strict=True):
                new.example_id = old.example_id
        return resampled

    def can_prepare_early(self, step: int) -> bool:
        """A `sample` may depend on how training has gone, so an epoch's order waits until the epoch begins."""
        return not self.sample or step % self.per_epoch != 0

    def _features(self, indices: list[int], step: int) -> list[Feature]:
        if self.features is not None:
            return [feature for index in indices for feature in self._items[index]]
        examples = [self.examples[index] for index in indices]
        if self._transform:
            return encode(self.head, self._transform(examples, step))
        features = encode(self.head, examples)
        for feature, index in zip(features, indices, strict=True):
            feature.index = index
        return features

    def _cut_windows(self) -> None:
        self.features, owners = _encode(self.head, self.examples)
        for index, feature in enumerate(self.features):
            feature.index = index
        if not self.sample:
            self._items = [[feature] for feature in self.features]
            return
        if owners is None:
            raise UserError("A method's `sample` needs to know each feature's example. Set `example` in head.encode.")
        by_example = group_by(self.features, lambda feature: owners[feature.index or 0])
        self._items = [by_example.get(row, []) for row in range(len(self.examples))]

    def _draw(self, epoch: int) -> None:
        if self.sample:
            order = self.sample(epoch)
        else:
            # RandomState's stream is frozen across NumPy releases, and Generator's is not.
            count = len(self.examples if self.features is None else self.features)
            order = np.random.RandomState([self._seed, epoch]).permutation(count)
        if self._count not in (None, len(order)):
            raise UserError(
                f"A method's `sample` gave {len(order):,} indices for epoch {epoch}, and {self._count:,} for epoch 0. "
                "The schedule needs as many in each, so repeat some or leave some out."
            )
        self.epoch = epoch
        self.order = order
        self._count = len(order)


def encode(head: Head, examples: Sequence[Example]) -> list[Feature]:
    """Call `head.encode`, check what it returns, and give each feature its example's id."""
    return _encode(head, examples)[0]


def _encode(head: Head, examples: Sequence[Example]) -> tuple[list[Feature], Sequence[int] | None]:
    """The features, and for each the index of its example."""
    features = head.encode(examples)
    if not isinstance(features, list) or not all(isinstance(feature, Feature) for feature in features):
        raise unexpected("head.encode", "a list of clue_ft.Feature", features)
    if head.one_feature_per_example and len(features) != len(examples):
        raise UserError(
            f"head.encode: expected one feature for each of {len(examples)} examples, got {len(features)}. "
            "If it cuts windows, set the head's one_feature_per_example to False."
        )
    owners = range(len(examples)) if head.one_feature_per_example else _owners(head, examples, features)
    for feature, owner in zip(features, owners or (), strict=False):
        feature.example_id = examples[owner].id
    return features, owners


def _owners(head: Head, examples: Sequence[Example], features: list[Feature]) -> Sequence[int] | None:
    """Each window's `example`. Where windows have none, the examples are encoded again one by one, and counted."""
    named = [getattr(feature, "example", None) for feature in features]
    if all(isinstance(owner, int) and 0 <= owner < len(examples) for owner in named):
        return named  # type: ignore[return-value]
    counts = head.counts.copy()
    owners = [row for row, example in enumerate(examples) for _ in head.encode([example])]
    head.counts = counts
    return owners if len(owners) == len(features) else None
