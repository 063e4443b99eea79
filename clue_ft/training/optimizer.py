"""The optimizer step: the schedule, loss scaling, gradient clipping, and skipping a gradient that is not finite."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from clue_ft.config.schema import TrainConfig
from clue_ft.methods.base import ParamGroups
from clue_ft.training.state_dicts import check_storable
from clue_ft.utils.errors import UserError, unexpected
from clue_ft.utils.values import group_by

OptimizerFactory = Callable[..., torch.optim.Optimizer]  # parameter groups, and `lr`

_BETAS = (0.9, 0.999)


def default_groups(parameters: Iterable[Tensor], settings: TrainConfig) -> ParamGroups:
    """Biases and norms get no weight decay. They are the one-dimensional weights, whatever a family calls them."""
    return [
        {
            "params": members,
            "lr": settings.lr,
            "weight_decay": settings.weight_decay if decays else 0.0,
            "decays": decays,
        }
        for decays, members in group_by(parameters, lambda parameter: parameter.ndim > 1).items()
    ]


class Optimizer:
    """Wraps a torch optimizer. With the default, fused AdamW, a step never waits for the device."""

    def __init__(
        self,
        parameters: Mapping[str, Tensor],
        groups: ParamGroups,
        settings: TrainConfig,
        scaler: Any = None,
        factory: OptimizerFactory | None = None,
    ) -> None:
        """`parameters` are the model's, by name. `groups` may hold a method's own as well."""
        self._named, self._settings, self._scaler, self._is_default = parameters, settings, scaler, factory is None
        if factory is None:
            self.inner: Any = torch.optim.AdamW(groups, settings.lr, _BETAS, settings.adam_epsilon, fused=True)
        else:
            self.inner = _build(factory, groups, settings.lr)
        for group in self.inner.param_groups:
            group["initial_lr"] = group["scheduled_lr"] = group["lr"] = group["lr"] or 0.0
        grouped = (parameter for group in self.inner.param_groups for parameter in group["params"])
        # In the model's order, so that the way they are grouped cannot change how their norm is rounded.
        self.parameters = list(dict.fromkeys([*parameters.values(), *grouped]))

    def unscale(self) -> None:
        if self._scaler is not None:
            self._scaler.unscale_(self.inner)

    def step(self, step: int, share: float) -> Tensor:
        """Update at `share` of the peak rate. Returns whether the gradient was not finite, and so was not applied."""
        if self._is_default and not self._settings.bias_correction:
            share *= (1 - _BETAS[0] ** (step + 1)) / math.sqrt(1 - _BETAS[1] ** (step + 1))
        for group in self.inner.param_groups:
            _schedule(group, share)
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients)
        if is_sharded := hasattr(norm, "full_tensor"):
            norm = norm.full_tensor()
        overflowed = ~norm.isfinite()
        excess = (norm / (self._settings.max_grad_norm or math.inf)).clamp(min=1)
        if self._is_default and not (norm.is_mps or is_sharded) and _fused_step_clips(norm.device):
            self.inner.grad_scale, self.inner.found_inf = excess, overflowed.float()
            self.inner.step()
        elif not overflowed:
            torch._foreach_div_(gradients, float(excess) if is_sharded else excess)
            self.inner.step()
        if self._scaler is not None:
            self._scaler.update()
        return overflowed

    @property
    def peak_lr(self) -> float:
        """The highest peak rate, which the log shows. `train.head_lr` counts only if nothing else trains."""
        groups = self.inner.param_groups
        pretrained = [group for group in groups if not group.get("has_head_lr")]
        return max(group["initial_lr"] for group in pretrained or groups)

    def state_dict(self) -> dict[str, Any]:
        check_storable("optimizer.state_dict", state := self.inner.state_dict())
        return state

    def load_state_dict(self, state: dict[str, Any], place: Callable[..., Tensor] = lambda saved, like: saved) -> None:
        """`place` gives this process its share of a tensor that belongs to a weight."""
        if "state_by_name" not in state:
            weights = [parameter for group in self.inner.param_groups for parameter in group["params"]]
            placed = {
                number: tree_map_only(Tensor, partial(place, like=weights[number]), own)
                for number, own in state["state"].items()
            }
            self.inner.load_state_dict(state | {"state": placed})
        for name, parts in state.get("state_by_name", {}).items():  # from a migrated checkpoint
            parameter = self._named[name]
            self.inner.state[parameter] = {
                part: place(tensor, parameter).to(parameter.device, copy=True) for part, tensor in parts.items()
            }


@cache
def _fused_step_clips(device: torch.device) -> bool:
    """Whether fused AdamW divides the gradient by its `grad_scale`, and skips the step on its `found_inf`.

    Both attributes are private to torch, and one that it no longer read would end clipping without a sign.
    """
    weight = torch.ones(1, device=device, requires_grad=True)
    optimizer: Any = torch.optim.AdamW([weight], betas=(0.5, 0.5), fused=True)
    optimizer.grad_scale = torch.tensor(4.0, device=device)
    for overflowed in (1.0, 0.0):
        weight.grad = torch.full_like(weight, 8)
        optimizer.found_inf = torch.tensor(overflowed, device=device)
        optimizer.step()
    return optimizer.state[weight]["exp_avg"].item() == 1  # one step, with half of 8 / 4


def _schedule(group: dict[str, Any], share: float) -> None:
    """A method may change a group's `lr` between steps, as on a plateau. The schedule goes on from there."""
    peak, scheduled = group.setdefault("initial_lr", group["lr"]), group.get("scheduled_lr", group["lr"])
    if group["lr"] != scheduled:
        group["initial_lr"] = peak * group["lr"] / scheduled if scheduled else group["lr"]
    group["lr"] = group["scheduled_lr"] = group["initial_lr"] * share


def _build(factory: OptimizerFactory, groups: ParamGroups, lr: float) -> torch.optim.Optimizer:
    optimizer = factory(groups, lr=lr)
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise unexpected("optimizer", "a torch.optim.Optimizer", optimizer)
    if any(
        p.default is p.empty and name == "closure" for name, p in inspect.signature(optimizer.step).parameters.items()
    ):
        raise UserError(f"optimizer: expected a step() that needs no closure, and {type(optimizer).__name__}'s does.")
    # A group's weight decay would silently win over one that the user gave the optimizer.
    declared = inspect.signature(type(optimizer)).parameters.get("weight_decay")
    decay = optimizer.defaults.get("weight_decay")
    if "weight_decay" in getattr(factory, "keywords", ()) or (declared and decay != declared.default):
        for group in optimizer.param_groups:
            group["weight_decay"] = decay if group.get("decays") else group["weight_decay"]
    return optimizer
