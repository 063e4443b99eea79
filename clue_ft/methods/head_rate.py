"""A learning rate of their own for the weights that the checkpoint did not bring."""

import logging
from dataclasses import dataclass

from clue_ft.backbones.base import is_pretrained
from clue_ft.methods.base import Method, ParamGroups, State
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.utils.values import group_by

log = logging.getLogger(__name__)


@dataclass
class HeadRate(Method, **PLAIN_TRAINING):
    lr: float

    def param_groups(self, groups: ParamGroups, state: State) -> ParamGroups:
        new = {weight for group in groups for weight in group["params"] if not is_pretrained(weight)}
        if not new:
            log.warning("train.head_lr applies to no weight, since the checkpoint has brought them all.")
        return [
            group | {"params": parameters} | ({"lr": self.lr, "has_head_lr": True} if is_new else {})
            for group in groups
            for is_new, parameters in group_by(group["params"], new.__contains__).items()
        ]
