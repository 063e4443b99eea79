"""The gradient of one update: forward and backward over its micro-batches, averaged over the processes."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor

from clue_ft.heads.base import Batch, Feature
from clue_ft.training.batching import StepBatch, TokenBudget, to_device
from clue_ft.training.hooks import Hooks, checked_loss
from clue_ft.training.loaded import LoadedModel
from clue_ft.training.sampling import BatchSampler


class GradientComputer:
    """The innermost loss and backward pass, with the methods' hooks wrapped round them."""

    def __init__(
        self, loaded: LoadedModel, hooks: Hooks, sampler: BatchSampler, budget: TokenBudget, use_ddp: bool
    ) -> None:
        """The DDP wrapper overlaps communication with the backward pass, but only for a model that is called through
        it, and that uses every weight each time. A plug-in need do neither.
        """
        self._head, self._budget, self._distributed = loaded.head, budget, loaded.distributed
        self._module = loaded.model.module
        several = self._distributed.world_size > 1 and not loaded.is_sharded  # FSDP averages by itself
        self._averages_itself = several and not use_ddp
        if self._averages_itself:
            self._distributed.broadcast([*self._module.parameters(), *self._module.buffers()])
        elif several and sampler.per_epoch:
            self._freeze_unused_weights(sampler[0][:1])
        self._model = self._module if loaded.is_sharded else self._distributed.prepare_model(self._module, use_ddp)
        self._compute_loss = hooks.wrap_loss(self._head_loss)
        self.backward = hooks.wrap_backward(self._backward)

    def accumulate(self, batch: StepBatch, parameters: Sequence[Tensor], weight: float = 1) -> Tensor | None:
        """Fill the gradients, and return this process's part of the mean loss, times `weight`.

        Returns None if memory ran out and the token budget has been lowered, for the caller to try again.
        """
        distributed = self._distributed
        self._model.train()
        for parameter in parameters:
            parameter.grad = None
        total = torch.zeros((), device=distributed.device)
        for micro in batch.micro_batches:
            try:
                is_last = micro is batch.micro_batches[-1]
                total += self.backward(to_device(micro.batch, distributed.device), weight * micro.weight, is_last)
            except (RuntimeError, MemoryError) as error:
                self._budget.shrink(error, micro.features, distributed.world_size)
                return None
        if self._averages_itself:
            distributed.average_gradients(parameters)
            distributed.broadcast(self._module.buffers())  # such as a batch norm's statistics
        return total

    def _head_loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        with self._distributed.accelerator.autocast():
            logits = self._head.logits(self._model, batch)
        return checked_loss("head.loss", self._head.loss(logits, batch)), logits

    def _backward(self, batch: Batch, weight: float, sync: bool) -> Tensor:
        accelerator = self._distributed.accelerator
        with nullcontext() if sync else accelerator.no_sync(self._model):
            loss = self._compute_loss(batch)[0] * weight
            accelerator.backward(loss * self._distributed.world_size)  # the gradients are averaged, not summed
        return loss.detach()

    def _freeze_unused_weights(self, features: list[Feature]) -> None:
        """DDP waits for every trainable weight, and some families carry one that no head uses."""
        batch = to_device(self._head.collate(features), self._distributed.device)
        self._head.loss(self._head.logits(self._module, batch), batch).backward()
        for parameter in self._module.parameters():
            parameter.requires_grad_(parameter.grad is not None)
        self._module.zero_grad()
