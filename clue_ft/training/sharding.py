"""Where the weights lie: whole in every process, or in shards (PyTorch's FSDP2). On disk they are always whole."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from clue_ft.methods.base import Method, overrides
from clue_ft.training.distributed import Distributed
from clue_ft.utils.errors import UserError

T = TypeVar("T")

_HOOKS_ON_WEIGHTS = ("setup", "backward", "after_backward", "after_step", "evaluating", "finish")


def check_shardable(methods: dict[str, Method]) -> None:
    for key, method in methods.items():
        if not method.shardable and any(overrides(method, hook) for hook in _HOOKS_ON_WEIGHTS):
            own = " If it can work on DTensors, set its `shardable` to True." if key.startswith("methods.") else ""
            raise UserError(f"{key} cannot work with train.shard, since it may need whole weights. Leave one out.{own}")


class Replicated:
    def __init__(self, distributed: Distributed) -> None:
        self._distributed = distributed

    def place_model(self, module: nn.Module, layers: int) -> None:
        module.to(self._distributed.device)

    def gather(self, tensors: T) -> T:
        """Whole tensors in the main process. Every process must call it."""
        return tensors

    def read(self, action: Callable[[], T]) -> T:
        """What the main process reads from disk. Each of its tensors must then go through `place`."""
        return self._distributed.on_main(action)

    def place(self, saved: Tensor, like: Tensor | None) -> Tensor:
        return saved


class Sharded(Replicated):
    """Every pass through the model is collective, so all processes must make the same number of them."""

    def __init__(self, distributed: Distributed) -> None:
        from torch.distributed import device_mesh, tensor  # slow to import

        super().__init__(distributed)
        self._mesh = device_mesh.init_device_mesh(distributed.device.type, (distributed.world_size,))
        self._dtensor, self._distribute = tensor.DTensor, tensor.distribute_tensor

    def place_model(self, module: nn.Module, layers: int) -> None:
        """One layer is whole at a time, beside the embeddings and the head. Accelerate's plugin skips this on CPUs."""
        from torch.distributed.fsdp import fully_shard

        stacks = [part for part in module.modules() if isinstance(part, nn.ModuleList) and len(part) == layers]
        for part in (*(stacks[0] if stacks else ()), module):
            fully_shard(part, mesh=self._mesh, reshard_after_forward=True)
        if not all(isinstance(weight, self._dtensor) for weight in module.parameters()):
            raise UserError("FSDP has left some of this model's weights whole. Leave train.shard out.")

    def gather(self, tensors: T) -> T:
        whole: dict[int, Tensor | None] = {}  # by identity, so that tied weights stay tied

        def one(shard: Any) -> Tensor | None:
            if id(shard) not in whole:
                full = shard.detach().full_tensor()
                whole[id(shard)] = full.cpu() if self._distributed.is_main else None
            return whole[id(shard)]

        return tree_map_only(self._dtensor, one, tensors)

    def read(self, action: Callable[[], T]) -> T:
        return self._distributed.on_main(action, outline_only=True)

    def place(self, saved: Tensor, like: Tensor | None) -> Tensor:
        device = self._distributed.device
        own = saved.to(device) if self._distributed.is_main else torch.empty_like(saved, device=device)
        if isinstance(like, self._dtensor) and like.shape == saved.shape:
            return self._distribute(own, self._mesh, like.placements)
        dist.broadcast(own, src=0)
        return own.to(saved.device if self._distributed.is_main else "cpu")
