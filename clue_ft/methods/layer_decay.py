"""Layer-wise learning-rate decay: the further below the head a weight lies, the lower its rate."""

from dataclasses import dataclass

from clue_ft.methods.base import Method, ParamGroups, State
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.values import group_by


@dataclass
class LayerDecay(Method, **PLAIN_TRAINING):
    decay: float

    def param_groups(self, groups: ParamGroups, state: State) -> ParamGroups:
        depths = state.backbone.layer_depths()
        return [
            group | {"params": parameters, "lr": group["lr"] * self.decay**depth}
            for group in groups
            for depth, parameters in group_by(group["params"], lambda parameter: depths.get(parameter, 0)).items()
        ]
