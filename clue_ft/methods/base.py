"""The interface of a training method, for the built-in ones and a user's own."""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from clue_ft.backbones.base import Backbone
from clue_ft.heads.base import Batch, Feature, Head
from clue_ft.plugins.traits import PLAIN_TRAINING, HasTraits
from clue_ft.utils.errors import UserError, unexpected

ComputeLoss = Callable[..., tuple[Tensor, Tensor]]  # batch -> loss, logits
Backward = Callable[..., Tensor]  # batch, weight, sync -> loss
ParamGroups = list[dict[str, Any]]


@dataclass
class State:
    """What a method's hooks see of the run."""

    model: Any
    """The `torch.nn.Module` that is trained, without any distributed wrapper."""
    head: Head
    """The task head."""
    backbone: Backbone
    """The pretrained model: `backbone.model.base_model` is the `transformers` encoder inside `model`."""
    count_steps: Callable[[], int] = field(repr=False)  # asked late, since the number may depend on a method's `sample`
    is_main: bool = True
    """Whether this is the first process. Hooks run in every process, so check it before writing a file."""
    step: int = 0
    """The updates done so far."""
    task: str = ""
    """The name of the task that the current update trains. It changes only in joint training."""
    optimizer: Any = None
    """The `torch.optim.Optimizer`. It is None in `setup` and `param_groups`."""
    metrics: dict[str, float] = field(default_factory=dict)
    """The dev metrics of the latest evaluation."""
    examples: Sequence[Any] = field(default=(), repr=False)
    """The training examples, before any `sample` or `transform`."""
    new_weights: list[str] = field(default_factory=list)
    """The names of the model's parameters that the checkpoint did not bring. It is empty in `setup`."""
    entries: list[dict[str, Any]] = field(default_factory=list, repr=False)  # logged, and not yet written

    @property
    def total_steps(self) -> int:
        """The updates that the run will make, unless it stops early."""
        return self.count_steps()

    def log(self, name: str, value: Any) -> None:
        """Write `name` and a number, or any JSON value, beside `step` in metrics.jsonl and to the tracker."""
        if name in ("step", "loss", "lr", "dev"):
            raise UserError(f"state.log: the trainer logs {name!r} itself. Choose another name.")
        value = value.tolist() if hasattr(value, "tolist") else value
        try:
            json.dumps(value)
        except TypeError:
            raise unexpected(f"state.log({name!r})", "a number, a tensor or a JSON value", value) from None
        self.entries.append(
            {"step": self.step, name: None if isinstance(value, float) and not math.isfinite(value) else value}
        )


_ON_BATCHES = ("setup", "extend_batch", "compute_loss", "backward")
_ON_WEIGHTS = ("param_groups", "after_backward", "after_step", "evaluating", "after_evaluation", "finish")


class Method(HasTraits, **PLAIN_TRAINING):
    """Data augmentation, a regularizer or a callback. Override the hooks that you need: the others do nothing.

    The hooks are listed in the order in which they run. Its [traits][clue_ft.Traits] are keywords of the class.
    """

    _voided_by: ClassVar = {
        "couples_examples": _ON_BATCHES,
        "calls_model_freely": (*_ON_BATCHES, "param_groups", "after_backward"),
        "changes_what_trains": ("setup", "compute_loss", "backward", *_ON_WEIGHTS),
        "uses_mask": _ON_BATCHES,
        "state_per_process": ("state_dict",),
        "batches_follow_training": ("transform", "extend_batch"),
    }

    shardable: bool = False
    """Set it if the method works with `train.shard`, under which the weights become `DTensor`s after `setup`. One that
    changes only examples, batches, losses or parameter groups needs no such word."""

    def setup(self, state: State) -> None:
        """Change the model before the optimizer is made: freeze weights, or add modules. Runs again on resuming."""

    def param_groups(self, groups: ParamGroups, state: State) -> ParamGroups:
        """Change the optimizer's parameter groups. A group's `lr` is its peak, to which the schedule applies."""
        return groups

    def sample(self, examples: Sequence[Any], epoch: int, random: np.random.RandomState) -> Any:
        """Return the epoch's indices into `examples`, in order. Batches are cut from them.

        They may repeat or leave some out, and must be as many in each epoch. Epochs count from 0, and `random` is
        seeded by the run's seed and the epoch. Every process must return the same.
        """
        return random.permutation(len(examples))

    def transform(self, examples: list[Any], random: np.random.RandomState) -> list[Any]:
        """Augment one update's examples before they are tokenized. The list may grow or shrink.

        `random` is seeded by the run's seed and the step. Every process gets all of the update's examples.
        """
        return examples

    def extend_batch(self, batch: Batch, features: Sequence[Feature]) -> Batch:
        """Add tensors to a micro-batch. They are moved to the device with it."""
        return batch

    def compute_loss(self, inner: ComputeLoss, batch: Batch, state: State) -> tuple[Tensor, Tensor]:
        """Return a micro-batch's loss, summed over its features, and its logits.

        `inner(batch)` runs the model and returns the same pair, as the methods before this one compute it.
        """
        return inner(batch)

    def backward(self, inner: Backward, batch: Batch, weight: float, sync: bool, state: State) -> Tensor:
        """Add a micro-batch's gradient, and return its weighted loss.

        `inner(batch, weight, sync)` computes the loss and backpropagates `weight` times it. `sync` says whether
        the processes may then average their gradients: pass it on in your last call, and False in any others.
        """
        return inner(batch, weight, sync)

    def after_backward(self, state: State) -> None:
        """Runs once an update. The gradients are averaged over the processes and unscaled, but not yet clipped."""

    def after_step(self, state: State) -> None:
        """Runs after the optimizer's step, which `state.step` already counts."""

    def evaluating(self, state: State) -> AbstractContextManager[Any]:
        """A context manager around each evaluation. The weights that the model has inside it are the ones kept."""
        return nullcontext()

    def after_evaluation(self, state: State) -> None:
        """Runs after each evaluation on dev, whose scores are in `state.metrics`."""

    def finish(self, state: State) -> None:
        """Runs once the best weights are back in the model, before it is saved."""

    def state_dict(self) -> dict[str, Any]:
        """Return what the method must remember to resume: tensors and JSON values, nested as you like."""
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take back what `state_dict` returned, when a run resumes. It runs after `setup`. Tensors are on the CPU."""


HOOKS = tuple(name for name in vars(Method) if callable(getattr(Method, name)) and not name.startswith("_"))


def overrides(method: Method, hook: str) -> bool:
    own = getattr(method, hook)
    return callable(own) and getattr(own, "__func__", None) is not getattr(Method, hook)
