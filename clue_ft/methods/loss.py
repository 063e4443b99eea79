"""Replacing the head's loss: a user's loss function, class weights, or both."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from clue_ft.data.examples import Example
from clue_ft.heads.base import Batch, Choices
from clue_ft.methods.base import ComputeLoss, Method, ParamGroups, State
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.errors import UserError, unexpected

LossFunction = Callable[[Tensor, Tensor], Tensor]  # logits [N, C] and targets [N] -> a loss for each row


@dataclass
class Loss(Method, **PLAIN_TRAINING):
    function: Any = None  # a LossFunction; by default the cross-entropy
    class_weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        has_parameters = isinstance(self.function, torch.nn.Module) and bool(list(self.function.parameters()))
        self.shardable = not has_parameters
        if self.function is not None:  # it sees logits and targets, and never the model
            self.declare(couples_examples=None, calls_model_freely=has_parameters, state_per_process=True)

    def setup(self, state: State) -> None:
        device = next(state.model.parameters()).device
        self._weights = None if self.class_weights is None else torch.tensor(self.class_weights, device=device)
        if isinstance(self.function, torch.nn.Module):
            self.function.to(device)

    def param_groups(self, groups: ParamGroups, state: State) -> ParamGroups:
        """A loss may have parameters to learn, such as a temperature."""
        parameters = list(self.function.parameters()) if isinstance(self.function, torch.nn.Module) else []
        return [*groups, {"params": parameters, "weight_decay": 0.0}] if parameters else groups

    def compute_loss(self, inner: ComputeLoss, batch: Batch, state: State) -> tuple[Tensor, Tensor]:
        _, logits = inner(batch)
        choices = state.head.choices(logits, batch)
        losses = choices.cross_entropy() if self.function is None else _apply(self.function, choices)
        return choices.total(
            losses if self._weights is None else losses * self._weights.to(losses.device)[choices.targets]
        ), logits

    def state_dict(self) -> dict[str, Any]:
        return self.function.state_dict() if hasattr(self.function, "state_dict") else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict:
            self.function.load_state_dict(state_dict)


def class_weights(setting: Any, labels: Sequence[str], examples: Sequence[Example]) -> list[float]:
    """`balanced` weights each class by the inverse of its frequency in train, as scikit-learn does."""
    if setting != "balanced":
        return [float(weight) for weight in setting]
    counts = Counter(example.gold for example in examples)
    return [len(examples) / (len(counts) * counts[label]) if counts[label] else 1.0 for label in labels]


def _apply(function: LossFunction, choices: Choices) -> Tensor:
    """[features, choices]. The function never sees padding, so it needs no mask, and batching cannot change a loss.

    It is called once for each number of candidates and of choices. Rows of one call then count equally, which makes
    their mean as good as one loss for each.
    """
    logits, targets, counted = choices.logits, choices.targets, choices.counted()
    offered = logits != -torch.inf
    shapes = torch.stack([offered.sum(dim=2), counted.sum(dim=1, keepdim=True).expand_as(counted)], dim=2)
    losses = logits.where(offered, 0).sum(dim=2) * 0  # part of the graph, even if no choice counts
    for shape in shapes[counted].unique(dim=0):
        rows = counted & (shapes == shape).all(dim=2)
        row_logits, row_targets = logits[rows][offered[rows]].view(-1, int(shape[0])), targets[rows]
        if not targets.is_floating_point():  # any padding on the left moves a target's index
            row_targets = offered[rows].cumsum(dim=1).gather(1, row_targets[:, None])[:, 0] - 1
        found, count = function(row_logits, row_targets), len(row_targets)
        if not torch.is_tensor(found) or found.shape not in ((), (count,), (count, 1)):
            raise unexpected("loss", f"a tensor with one loss for each row, of shape [{count}], or their mean", found)
        if torch.is_grad_enabled() and not found.requires_grad:
            raise UserError("loss: expected a tensor with a gradient. Compute it from the logits, with torch alone.")
        losses = losses.index_put((rows,), found.reshape(-1).expand(count).to(losses.dtype))
    return losses
