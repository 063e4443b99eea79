"""Short real runs of one head or method, under settings that must not change the result."""

import copy
import itertools
import pickle
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from clue_ft.answers.scores import Scores
from clue_ft.config.schema import Config, DataConfig, TaskConfig
from clue_ft.conformance.made_up import random_examples
from clue_ft.data.examples import Example
from clue_ft.data.splits import Split, sample
from clue_ft.heads.base import Batch, Feature
from clue_ft.methods.base import Backward, Method, State
from clue_ft.pipeline.inputs import load_inputs
from clue_ft.pipeline.run import run
from clue_ft.plugins.plugin import Plugins, is_code
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.results.folder import RunFolder

_TRAIN_EXAMPLES = 12
_DEV_EXAMPLES = 4


class Killed(Exception):
    pass


class Killer(Method, **PLAIN_TRAINING):
    """Ends a run without a save. The step is kept on the class, where it does not change the run's name."""

    at_step: ClassVar[int | None] = None

    def after_step(self, state: State) -> None:
        if state.step == Killer.at_step:
            raise Killed


class WithoutDropout(Method, **{**PLAIN_TRAINING, "batches_follow_training": True}):
    """Switches off dropout layers, and notices any other random draw within an update."""

    saw_draws: ClassVar[bool] = False

    def setup(self, state: State) -> None:
        self._state = state
        self._seen: dict[tuple[str, int], bytes] = {}
        for module in state.model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0

    def extend_batch(self, batch: Batch, features: Sequence[Feature]) -> Batch:
        self._look("batches")
        return batch

    def backward(self, inner: Backward, batch: Batch, weight: float, sync: bool, state: State) -> Tensor:
        self._look("passes")
        loss = inner(batch, weight, sync)
        self._look("passes")
        return loss

    def _look(self, phase: str) -> None:
        on_gpu = torch.cuda.get_rng_state().numpy() if torch.cuda.is_initialized() else None
        now = pickle.dumps([torch.get_rng_state().numpy(), on_gpu, np.random.get_state(), random.getstate()])
        if self._seen.setdefault((phase, self._state.step), now) != now:
            WithoutDropout.saw_draws = True


@dataclass
class Outcome:
    losses: list[float]
    dev: Scores | None
    weights: list[bytes]


class Bench:
    def __init__(self, config: Config, objects: Plugins, folder: Path) -> None:
        self.config = config
        self._objects = objects
        self._folders = (folder / str(number) for number in itertools.count())
        self.has_own_data = bool(config.data.train_file)
        if self.has_own_data:
            split = load_inputs(config, objects).splits["train"]
            self.train = (sample(split.examples, _TRAIN_EXAMPLES) * _TRAIN_EXAMPLES)[:_TRAIN_EXAMPLES]
            self._dev = sample(split.examples, _DEV_EXAMPLES)
        else:
            self.train = random_examples(config.task, _TRAIN_EXAMPLES, first_id=0)
            self._dev = random_examples(config.task, _DEV_EXAMPLES, first_id=1000)

    def with_dropout(self, killed_at: Sequence[int] = ()) -> Outcome:
        """A run that is killed after each of these updates, and resumed from its last checkpoint."""
        config = self._variant(Killer, save_every=2)
        for step in killed_at:
            Killer.at_step = step
            try:
                self._run(config, self.train)
            except Killed:
                continue
            finally:
                Killer.at_step = None
        return self._run(config, self.train)

    def without_dropout(self, train: list[Example] | None = None, **settings: Any) -> Outcome:
        """`settings` are keys of `train`."""
        config = self._variant(WithoutDropout, **{"max_steps": 3} | settings)
        config.model = replace(config.model, dropout=0.0)
        if train:
            config.data = replace(config.data, limit_dev=0)
        return self._run(config, train or self.train)

    def _variant(self, helper: type[Method], **settings: Any) -> Config:
        return replace(
            self.config,
            train=replace(self.config.train, **settings),
            methods=self.config.methods | {"check": {"_target_": f"{__name__}.{helper.__name__}"}},
            output_dir=str(next(self._folders)),
        )

    def _run(self, config: Config, train: list[Example]) -> Outcome:
        def load(task: TaskConfig, data: DataConfig, name: str) -> Split | None:
            examples = {"train": train, "dev": [] if data.limit_dev == 0 else self._dev}.get(name)
            return Split(examples, "random examples", len(examples)) if examples else None

        # As in a new process, no object keeps what an earlier run has left in it.
        objects = {
            key: plugin if is_code(plugin.target) else replace(plugin, target=copy.deepcopy(plugin.target))
            for key, plugin in self._objects.items()
        }
        folder = RunFolder(run(config, objects=objects, load=load))
        scores = folder.scores_file("dev")
        return Outcome(
            losses=[entry["loss"] for entry in folder.log() if "loss" in entry],
            dev=Scores.load(scores, len(self._dev)) if scores.is_file() else None,
            weights=[file.read_bytes() for file in sorted(folder.model.glob("*.safetensors"))],
        )
