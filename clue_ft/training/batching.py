"""Cutting an update into micro-batches, and preparing them ahead."""

import logging
import math
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import torch

from clue_ft.heads.base import Batch, Feature
from clue_ft.training.distributed import Distributed
from clue_ft.training.sampling import BatchSampler
from clue_ft.utils.environment import shares_gpu
from clue_ft.utils.errors import UserError, is_out_of_memory

GPU_TOKENS = 16384
CPU_TOKENS = 2048

log = logging.getLogger(__name__)


class TokenBudget:
    """Gradient accumulation: splits a batch into micro-batches of at most `max_tokens`. The batch size is unchanged."""

    def __init__(self, max_tokens: int | None, device: torch.device, counts_padding: bool) -> None:
        self.max_tokens = max_tokens or (GPU_TOKENS if device.type == "cuda" else CPU_TOKENS)
        self._counts_padding = counts_padding

    def split(self, features: Sequence[Feature], rank: int, processes: int, cap: float = math.inf) -> list[list[int]]:
        """This process's share of `features`, as indices, longest first. A feature over the budget goes alone."""
        order = sorted(range(len(features)), key=lambda index: -features[index].longest)
        micro_batches: list[list[int]] = []
        used = width = 0
        for index in order[rank::processes]:
            feature = features[index]
            if not micro_batches or used + self._cost(feature, width) > min(self.max_tokens, cap):
                micro_batches.append([])
                used, width = 0, feature.longest
            micro_batches[-1].append(index)
            used += self._cost(feature, width)
        return micro_batches

    def most_passes(self, features: Sequence[Feature], processes: int, cap: float = math.inf) -> int:
        return max(len(self.split(features, rank, processes, cap)) for rank in range(processes))

    def filler(self, features: Sequence[Feature]) -> list[int]:
        """What a process that has too little runs at weight 0, since it must still take part with the others."""
        return [0]

    def shrink(self, error: Exception, failed: Sequence[Feature], processes: int) -> None:
        """Handle an error in a micro-batch: halve the budget if memory ran out and that can help, and else raise.

        Beside other jobs on a GPU it always raises, since the dropout masks must not depend on those jobs.
        """
        if shares_gpu() or not is_out_of_memory(error):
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
        traceback.clear_frames(error.__traceback__)  # which hold the failed pass's activations
        torch.cuda.empty_cache()

    def _cost(self, feature: Feature, width: int) -> int:
        return width * len(feature.rows) if self._counts_padding else feature.tokens


class FixedCut(TokenBudget):
    """Micro-batches of `size` features, or the whole batch as one. Neither memory nor processes change what meets."""

    def __init__(self, size: int | None) -> None:
        self.max_tokens = 0
        self._size = size

    def split(self, features: Sequence[Feature], rank: int, processes: int, cap: float = math.inf) -> list[list[int]]:
        indices = range(len(features))
        size = self._size or len(features)
        groups = [indices[start : start + size] for start in indices[::size]]
        return [sorted(group, key=lambda index: -features[index].longest) for group in groups[rank::processes]]

    def filler(self, features: Sequence[Feature]) -> list[int]:
        return self.split(features, 0, 1)[0]  # of one example, such a loss may not be defined

    def shrink(self, error: Exception, failed: Sequence[Feature], processes: int) -> None:
        if not is_out_of_memory(error):
            raise error
        cure = "lower train.micro_batch_size" if self._size else "let your loss see fewer with train.micro_batch_size"
        raise UserError(
            f"Out of memory on {len(failed)} examples that must share a pass. "
            f"Set train.activation_checkpointing=true, or {cure}."
        ) from None


class MicroBatch(NamedTuple):
    features: list[Feature]
    batch: Batch  # on the host
    weight: float  # of each feature's loss


class StepBatch(NamedTuple):
    """One process's part of an update."""

    features: list[Feature]  # of the whole update
    micro_batches: list[MicroBatch]


class Prefetcher:
    """Encodes, collates and pins the next update in a thread, while the current one runs."""

    def __init__(
        self,
        sampler: BatchSampler,
        budget: TokenBudget,
        distributed: Distributed,
        extend_batch: Callable[[Batch, Sequence[Feature]], Batch],
        ahead: bool,
        in_step: bool = False,
    ) -> None:
        """Without `ahead` each update is prepared when it is due, so that hooks see the state of that moment.

        With `in_step`, every process gets the same number of micro-batches.
        """
        self._in_step = in_step
        self._sampler, self._budget, self._distributed = sampler, budget, distributed
        self._extend_batch = extend_batch
        self._thread = ThreadPoolExecutor(max_workers=1) if ahead else None
        self._next: dict[tuple[int, int], Future[StepBatch]] = {}

    def __getitem__(self, step: int) -> StepBatch:
        if self._thread is None:
            return self._prepare(step)
        budget = self._budget.max_tokens  # a batch that was split for a higher one is of no use
        due = self._next.pop((step, budget), None)
        wait(self._next.values())  # so that two are never prepared at once
        batch = due.result() if due else self._prepare(step)
        self._next = {}
        if self._sampler.can_prepare_early(step + 1):
            self._next[step + 1, budget] = self._thread.submit(self._prepare, step + 1)
        return batch

    def _prepare(self, step: int) -> StepBatch:
        features, distributed = self._sampler[step], self._distributed
        if distributed.device.type == "cuda":
            torch.cuda.set_device(distributed.device.index or 0)  # or this thread would pin through the first GPU
        shares = self._budget.split(features, distributed.rank, distributed.world_size)
        count = self._budget.most_passes(features, distributed.world_size) if self._in_step else 1
        weighted = [(indices, 1 / len(features)) for indices in shares]
        weighted += [(self._budget.filler(features), 0.0)] * (count - len(shares))
        micro_batches = []
        for indices, weight in weighted:
            part = [features[index] for index in indices]
            batch = self._extend_batch(self._sampler.head.collate(part), part)
            micro_batches.append(MicroBatch(part, pin(batch, distributed.device), weight))
        return StepBatch(features, micro_batches)


def pin(batch: Batch, device: torch.device) -> Batch:
    """From pinned memory a copy to the GPU does not make the host wait."""
    return _map_tensors(batch, torch.Tensor.pin_memory) if device.type == "cuda" else batch


def to_device(batch: Batch, device: torch.device) -> Batch:
    return _map_tensors(pin(batch, device), lambda tensor: tensor.to(device, non_blocking=device.type == "cuda"))


def _map_tensors(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    if isinstance(value, dict):
        return {key: _map_tensors(item, change) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(_map_tensors(item, change) for item in value)
    return change(value) if isinstance(value, torch.Tensor) else value
