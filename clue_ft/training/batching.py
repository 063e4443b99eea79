"""Which features each update takes, and how they are cut into passes that fit in memory."""

import logging
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from clue_ft.data.examples import Example
from clue_ft.encoders.encoder import Encoder
from clue_ft.errors import UserError
from clue_ft.heads.base import Batch, Feature, Head
from clue_ft.scoring.scores import Scores
from clue_ft.training.world import World

log = logging.getLogger(__name__)


class Updates:
    """The features of any update, as a function of the seed and its number alone."""

    def __init__(
        self, head: Head, examples: Sequence[Example], batch_size: int, seed: int, teacher: Scores | None = None
    ) -> None:
        self.head, self._examples, self._batch_size, self._seed = head, examples, batch_size, seed
        # Where the count is known without it, encoding waits for the update: ChID has 5.8 million rows.
        self._features = None if head.one_feature_per_example else head.encode(examples)
        self._count = len(examples if self._features is None else self._features)
        self._lessons = None if teacher is None else head.lessons(self._features or [], teacher)
        self.per_epoch = math.ceil(self._count / batch_size)
        self._epoch, self._order = -1, np.arange(0)

    def __getitem__(self, step: int) -> list[Feature]:
        epoch, place = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            # RandomState's stream is frozen across NumPy releases, and Generator's is not.
            self._epoch, self._order = epoch, np.random.RandomState([self._seed, epoch]).permutation(self._count)
        chosen = self._order[place * self._batch_size : (place + 1) * self._batch_size]
        if self._features is None:
            features = self.head.encode([self._examples[index] for index in chosen])
        else:
            features = [self._features[index] for index in chosen]
        if self._lessons is not None:
            features = [replace(own, taught=self._lessons[index]) for own, index in zip(features, chosen, strict=True)]
        return self.head.vary(features, np.random.RandomState([self._seed, epoch, place + 1]))


class TokenBudget:
    """How many tokens go through the model at once. It changes memory and speed, and never the recipe."""

    def __init__(self, max_tokens: int | None, device: torch.device, counts_padding: bool) -> None:
        self.max_tokens = max_tokens or (2048 if device.type == "cpu" else 16384)
        self._counts_padding = counts_padding

    def passes(self, features: Sequence[Feature], rank: int, processes: int, cap: float = math.inf) -> list[list[int]]:
        """This process's share of `features`, as indices, longest first. A feature over the budget goes alone."""
        order = sorted(range(len(features)), key=lambda index: -features[index].longest)
        passes: list[list[int]] = []
        used = width = 0
        for index in order[rank::processes]:
            feature = features[index]
            if not passes or used + self._cost(feature, width) > min(self.max_tokens, cap):
                passes.append([])
                used, width = 0, feature.longest
            passes[-1].append(index)
            used += self._cost(feature, width)
        return passes

    def shrink(self, error: Exception, failed: Sequence[Feature], processes: int) -> None:
        """Answer an error in a pass: halve the budget if memory ran out and that can help, and else raise."""
        if not (isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)):
            raise error
        if len(failed) == 1:
            raise UserError(
                f"Out of memory on a single example of {failed[0].tokens:,} tokens. "
                "Lower data.max_length, or use a smaller model."
            ) from None
        half = sum(self._cost(feature, failed[0].longest) for feature in failed) // 2
        if processes > 1:  # the others are already waiting for this one's gradients
            raise UserError(
                f"Out of memory. Run the command again with train.max_tokens={half}: "
                "it resumes, and train.batch_size and the recipe stay as they are."
            ) from None
        log.warning("Out of memory. Going on with train.max_tokens=%d; the batch size stays as it is.", half)
        self.max_tokens = half

    def _cost(self, feature: Feature, width: int) -> int:
        return width * len(feature.rows) if self._counts_padding else feature.tokens


class Pass(NamedTuple):
    features: list[Feature]
    batch: Batch  # on the host


class Work(NamedTuple):
    """One process's part of an update."""

    features: list[Feature]  # of the whole update
    passes: list[Pass]
    weight: float  # of each feature's loss


class Feeder:
    """Encodes, pads and pins the next update in a thread, while the current one runs."""

    def __init__(self, updates: Updates, budget: TokenBudget, encoder: Encoder, world: World) -> None:
        self._updates, self._budget, self._encoder, self._world = updates, budget, encoder, world
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._ahead: dict[tuple[int, int], Future[Work]] = {}

    def __getitem__(self, step: int) -> Work:
        budget = self._budget.max_tokens  # work that was cut for a higher one is of no use
        due = self._ahead.get((step, budget)) or self._thread.submit(self._prepare, step)
        self._ahead = {(step + 1, budget): self._thread.submit(self._prepare, step + 1)}
        return due.result()

    def _prepare(self, step: int) -> Work:
        features, world = self._updates[step], self._world
        if world.device.type == "cuda":
            torch.cuda.set_device(world.device.index or 0)  # or this thread would pin through the first GPU
        shares = self._budget.passes(features, world.rank, world.size)
        # A process with no share must still take part in averaging the gradients, so it runs a pass of weight 0.
        chosen = [[features[index] for index in indices] for indices in shares or [[0]]]
        passes = [Pass(own, pin(self._collate(own), world.device)) for own in chosen]
        return Work(features, passes, 1 / len(features) if shares else 0.0)

    def _collate(self, features: list[Feature]) -> Batch:
        batch = self._updates.head.collate(features, self._encoder)
        if lessons := [feature.taught for feature in features if feature.taught is not None]:
            # Padded as the head pads its logits: by the real tokens if it reads them all, and else at the end.
            lengths = np.array([len(lesson) for lesson in lessons])
            real = batch["real"].numpy() if "real" in batch else np.arange(lengths.max()) < lengths[:, None]
            taught = np.full((*real.shape, *lessons[0].shape[1:]), -np.inf, dtype=np.float32)
            taught[real] = np.concatenate(lessons)
            batch["taught"] = torch.from_numpy(taught)
        return batch


def pin(batch: Batch, device: torch.device) -> Batch:
    """From pinned memory a copy to the GPU does not make the host wait."""
    return _map_tensors(batch, torch.Tensor.pin_memory) if device.type == "cuda" else batch


def to_device(batch: Batch, device: torch.device) -> Batch:
    return _map_tensors(pin(batch, device), lambda tensor: tensor.to(device, non_blocking=True))


def _map_tensors(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    if isinstance(value, dict):
        return {key: _map_tensors(item, change) for key, item in value.items()}
    if isinstance(value, tuple):  # a NamedTuple
        return type(value)(*(_map_tensors(item, change) for item in value))
    return change(value) if isinstance(value, torch.Tensor) else value
