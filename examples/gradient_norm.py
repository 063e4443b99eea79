"""A callback with state: log a moving average of the gradient's norm, and go on with it after a resume.

clue-ft task=tnews methods.norm._target_=examples.gradient_norm.GradientNorm
"""

import torch

from clue_ft import Method, State


class GradientNorm(Method):
    def __init__(self, decay: float = 0.9) -> None:
        self.decay, self.average = decay, 0.0

    def after_backward(self, state: State) -> None:
        norm = torch.nn.utils.get_total_norm([p.grad for p in state.model.parameters() if p.grad is not None])
        if norm.isfinite():  # otherwise the update is skipped
            self.average = self.decay * self.average + (1 - self.decay) * norm.item()
        state.log("gradient_norm", self.average)

    def state_dict(self) -> dict[str, float]:
        return {"average": self.average}

    def load_state_dict(self, state_dict: dict[str, float]) -> None:
        self.average = state_dict["average"]
