"""Distributed data parallel (DDP): process group setup, gather, broadcast and gradient averaging."""

import gc
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_leaves, tree_map_only

from clue_ft.training.precision import device_type, resolve_precision
from clue_ft.utils.environment import world_size
from clue_ft.utils.errors import LostProcess, UserError, first_line

T = TypeVar("T")


class Processes:
    """The processes of one run. Their messages go over gloo on the host, so that they never make a GPU wait."""

    _host_group: Any = None  # made once: a process group that was destroyed cannot be made again

    def __init__(self) -> None:
        self.world_size = world_size()
        self.rank = int(os.environ["RANK"]) if self.world_size > 1 else 0
        self.is_main = self.rank == 0
        if self.world_size > 1 and not dist.is_initialized():
            self._join()

    def _join(self) -> None:
        if device_type() == "mps":
            raise UserError("Apple's GPU serves one process. Leave out train.processes, or CLUE_FT_MPS.")
        on_gpu = device_type() == "cuda"
        if on_gpu:
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        dist.init_process_group(
            "nccl" if on_gpu and dist.is_nccl_available() else "gloo",  # Windows has no NCCL
            init_method=os.environ.get("CLUE_FT_RENDEZVOUS", "env://"),  # `launch` sets it
            rank=self.rank,
            world_size=self.world_size,
        )
        Processes._host_group = dist.new_group(backend="gloo")

    def gather(self, value: T) -> list[T]:
        if self.world_size == 1:
            return [value]
        values: list[Any] = [None] * self.world_size
        dist.all_gather_object(values, value, group=self._host_group)
        return values

    def all_reduce_max(self, number: int) -> int:
        if self.world_size == 1:
            return number
        tensor = torch.tensor(number)
        dist.all_reduce(tensor, dist.ReduceOp.MAX, group=self._host_group)
        return int(tensor)

    @torch.no_grad()
    def average_gradients(self, parameters: Sequence[torch.Tensor]) -> None:
        """What the DDP wrapper does, but after the backward pass, and so for a model that is called in any way."""
        has_gradient = torch.tensor([parameter.grad is not None for parameter in parameters], dtype=torch.uint8)
        dist.all_reduce(has_gradient, dist.ReduceOp.MAX, group=self._host_group)
        used = [parameter for parameter, anywhere in zip(parameters, has_gradient.tolist(), strict=True) if anywhere]
        flat = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in used])
        dist.all_reduce(flat.div_(self.world_size))
        for parameter, mean in zip(used, flat.split([p.numel() for p in used]), strict=True):
            parameter.grad = mean.view_as(parameter).to(parameter.dtype)

    def broadcast(self, tensors: Iterable[torch.Tensor]) -> None:
        """Give every process the main one's values, in place."""
        for tensor in tensors:
            dist.broadcast(values := tensor.detach().contiguous(), src=0)
            tensor.detach().copy_(values)

    def on_main(self, action: Callable[[], T], outline_only: bool = False) -> T:
        """Run `action` in the main process, the only one that touches the run folder. All get its value or error.

        With `outline_only`, the others get its tensors' shapes without their values.
        """
        if self.world_size == 1:
            return action()
        outcome: Any = None
        if self.is_main:
            try:
                outcome = action()
            except UserError as error:
                outcome = error
        outcome = self._from_main(outcome, outline_only)
        if isinstance(outcome, UserError):
            raise outcome
        return outcome

    def _from_main(self, value: Any, outline_only: bool) -> Any:
        """Tensors, which must be on the host, go one by one. Pickled whole, a checkpoint takes four times its size."""
        outline = tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), value)
        dist.broadcast_object_list(received := [outline], group=self._host_group)
        if outline_only:
            return value if self.is_main else received[0]
        if not self.is_main:
            value = tree_map_only(
                torch.Tensor, lambda shaped: torch.empty(shaped.shape, dtype=shaped.dtype), received[0]
            )
        for tensor in filter(torch.is_tensor, tree_leaves(value)):
            dist.broadcast(tensor.reshape(-1).view(torch.uint8), src=0, group=self._host_group)
        return value

    @contextmanager
    def reporting_lost_processes(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if self.world_size == 1 or not (isinstance(error, dist.DistError) or "gloo" in str(error).lower()):
                raise
            raise LostProcess(
                f"Process {self.rank} stops, since another process of this run has died or cannot be reached. "
                f"Run the same command again to resume. ({first_line(error)[:200]})"
            ) from error


class Distributed(Processes):
    """The processes, each with its device and the precision in which it computes."""

    def __init__(self, precision: str) -> None:
        super().__init__()
        if device_type() == "cuda":
            gc.collect()  # an earlier job of a sweep may still hold the GPU's memory through a cycle
            torch.set_float32_matmul_precision("high")  # TF32, where the card has it
            # cuDNN's attention plans anew for each batch size and length, and ours change at every step.
            torch.backends.cuda.enable_cudnn_sdp(False)
        self.precision = resolve_precision(precision)
        self.accelerator = _new_accelerator(self.precision)
        self.device: torch.device = self.accelerator.device

    @contextmanager
    def in_fp32(self, module: torch.nn.Module) -> Iterator[None]:
        """For a comparison with exact results. Accelerate's precision belongs to the whole process."""
        prepared = {name: value for name, value in vars(module).items() if name.endswith("forward")}
        self.accelerator.unwrap_model(module, keep_fp32_wrapper=False)  # `prepare_model` has put autocast into it
        self.accelerator = _new_accelerator("fp32")
        try:
            yield
        finally:
            vars(module).update(prepared)
            self.accelerator = _new_accelerator(self.precision)

    def prepare_model(self, module: torch.nn.Module, use_ddp: bool) -> torch.nn.Module:
        """Accelerate would also wrap a lone process, and takes LOCAL_RANK for the index of a card that Slurm hid."""
        model = self.accelerator.prepare_model(module, evaluation_mode=True)  # which adds autocast and no wrapper
        if self.world_size == 1 or not use_ddp:
            return model
        cards = [self.device.index] if self.device.type == "cuda" else None
        return DistributedDataParallel(model, cards, broadcast_buffers=False, gradient_as_bucket_view=True)


def _new_accelerator(precision: str) -> Accelerator:
    """Accelerate keeps the first precision for the life of the process, and has no public way to forget it."""
    with suppress(AttributeError, TypeError):  # harmless unless the precision changes, which Accelerate then refuses
        AcceleratorState._reset_state(reset_partial_state=False)
        GradientState._reset_state()
    try:
        return Accelerator(
            cpu=device_type() == "cpu",  # without it, CPU processes under torchrun would each train alone
            mixed_precision="no" if precision == "fp32" else precision,
        )
    except ValueError as error:
        raise UserError(
            f"accelerate {version('accelerate')} cannot run in {precision} here: {first_line(error)}\n"
            "Set train.precision=fp32, or install accelerate 1.16, which clue_ft is tested with."
        ) from error
