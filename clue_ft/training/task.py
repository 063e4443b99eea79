"""One task's part in training: its head, its batches and its methods. A joint run has several on one encoder."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from clue_ft.backbones.base import is_pretrained
from clue_ft.config.schema import TrainConfig
from clue_ft.methods.base import Method, State
from clue_ft.plugins.traits import Traits, traits_of
from clue_ft.training.batching import FixedCut, Prefetcher, TokenBudget
from clue_ft.training.coupling import couples_examples
from clue_ft.training.gradients import GradientComputer
from clue_ft.training.hooks import Hooks
from clue_ft.training.loaded import LoadedModel
from clue_ft.training.predictor import Evaluator
from clue_ft.training.sampling import BatchSampler
from clue_ft.training.seeds import seed_everything

log = logging.getLogger(__name__)


@dataclass
class TrainingTask:
    name: str
    loaded: LoadedModel
    sampler: BatchSampler
    methods: dict[str, Method] = field(default_factory=dict)  # by config key, which no other task's methods share
    dev: Evaluator | None = None
    traits: Traits | None = None  # of the head and the methods together, by default as they declare

    def set_up_methods(self, seed: int, count_steps: Callable[[], int]) -> None:
        model = self.loaded.model
        model.backbone.share_encoder()  # again, since an earlier task's method may have replaced a part of it
        self.state = State(
            model.module,
            model.head,
            model.backbone,
            count_steps,
            is_main=self.loaded.distributed.is_main,
            task=self.name,
            examples=self.sampler.examples,
        )
        self.hooks = Hooks(self.methods, self.state)
        for method in self.methods.values():
            seed_everything(seed)
            method.setup(self.state)
        self.state.new_weights = [name for name, p in model.module.named_parameters() if not is_pretrained(p)]

    def set_up_batches(self, settings: TrainConfig, use_ddp: bool) -> None:
        """Once there is an optimizer."""
        loaded, budget = self.loaded, self._budget(settings)
        self.gradients = GradientComputer(loaded, self.hooks, self.sampler, budget, use_ddp)
        ahead = not self.needs.batches_follow_training
        self.batches = Prefetcher(
            self.sampler, budget, loaded.distributed, self.hooks.extend_batch, ahead, loaded.is_sharded
        )

    @property
    def needs(self) -> Traits:
        return self.traits or Traits.of_all(map(traits_of, [self.loaded.head, *self.methods.values()]))

    def _budget(self, settings: TrainConfig) -> TokenBudget:
        """How a batch is cut into micro-batches."""
        if size := settings.micro_batch_size:
            return FixedCut(size)
        trains = self.state.total_steps and self.sampler.per_epoch
        if not (trains and self.sampler.batch_size > 1 and self._couples_examples()):
            return self.loaded.budget
        log.info(
            "Your loss depends on which examples share a pass, so each batch goes through whole%s.",
            ", in one process" if self.loaded.distributed.world_size > 1 else "",
        )
        return FixedCut(None)

    def _couples_examples(self) -> bool:
        if (declared := self.needs.couples_examples) is not None:
            return declared
        undeclared = {key: m for key, m in self.methods.items() if traits_of(m).couples_examples is None}
        found = couples_examples(self.loaded, self.sampler, undeclared, self.state)
        return bool(self.loaded.distributed.all_reduce_max(found))
