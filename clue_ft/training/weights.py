"""The weights that training may change, of which a checkpoint holds only those that it has changed."""

import torch
from torch import Tensor, nn

from clue_ft.training.distributed import Distributed
from clue_ft.training.sharding import Replicated
from clue_ft.training.state_dicts import Tensors


class TrainedWeights:
    def __init__(self, module: nn.Module, placement: Replicated, distributed: Distributed, with_frozen: bool) -> None:
        """With `with_frozen`, a frozen weight may change too. Its first value is kept on the host, to compare with."""
        self._module = module
        self._placement = placement
        self._distributed = distributed
        self.parameters = {name: p for name, p in module.named_parameters() if p.requires_grad or with_frozen}
        self._initial = {name: _local(self.parameters[name]).to("cpu", copy=True) for name in self.frozen()}

    def frozen(self) -> list[str]:
        return [name for name, parameter in self.parameters.items() if not parameter.requires_grad]

    def set_frozen(self, names: list[str]) -> None:
        for name, parameter in self.parameters.items():
            parameter.requires_grad_(name not in names)

    def changed(self) -> Tensors:
        """What a checkpoint needs: all but the frozen weights that are as they began. Every process must call it."""
        unchanged = {name for name, first in self._initial.items() if _local(self.parameters[name]).cpu().equal(first)}
        if self._initial:
            unchanged = set.intersection(*self._distributed.gather(unchanged))
        return {name: tensor for name, tensor in self._all().items() if name not in unchanged}

    @torch.no_grad()
    def restore(self, saved: Tensors, is_placed: bool = False) -> None:
        """Take back what `changed` returned. `is_placed` says that it has not been gathered since."""
        for name, tensor in self._all().items():
            if name in saved:
                tensor.copy_(saved[name] if is_placed else self._placement.place(saved[name], tensor))
            elif name in self._initial:
                _local(tensor).copy_(self._initial[name])

    def _all(self) -> Tensors:
        """The parameters, and buffers such as a batch norm's."""
        persistent = self._module.state_dict().keys()
        return self.parameters | {name: buffer for name, buffer in self._module.named_buffers() if name in persistent}


def _local(tensor: Tensor) -> Tensor:
    """This process's shard, or the whole tensor if it has no shards."""
    tensor = tensor.detach()
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor
