"""Another optimizer: Lion (Chen et al., 2023), which steps by the sign of its momentum.

clue-ft task=tnews optimizer._target_=examples.lion.Lion train.lr=5e-6
"""

from typing import Any

import torch


class Lion(torch.optim.Optimizer):
    def __init__(self, params: Any, lr: float, betas: tuple[float, float] = (0.9, 0.99)) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            (fast, slow), lr = group["betas"], group["lr"]
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                weight.mul_(1 - lr * group["weight_decay"])
                weight.sub_(torch.lerp(weight.grad, momentum, fast).sign(), alpha=lr)
                momentum.lerp_(weight.grad, 1 - slow)
