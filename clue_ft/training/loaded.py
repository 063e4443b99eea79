"""A model on its device, as the trainer and the predictor take it."""

from clue_ft.heads.task_model import TaskModel
from clue_ft.training.batching import TokenBudget
from clue_ft.training.distributed import Distributed
from clue_ft.training.signals import StopRequest


class LoadedModel:
    def __init__(
        self, model: TaskModel, distributed: Distributed, max_tokens: int | None, is_sharded: bool = False
    ) -> None:
        self.model = model
        self.head = model.head
        self.distributed = distributed
        self.is_sharded = is_sharded
        # Shared, so that running out of memory or a signal in an evaluation also reaches the training loop.
        self.budget = TokenBudget(max_tokens, distributed.device, counts_padding=not model.backbone.unpadded)
        self.stop = StopRequest()
        if not is_sharded:
            model.module.to(distributed.device)
