"""A run's cost in tokens, disk and time, from a few real updates in memory."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from torch import Tensor

from clue_ft.config.schema import UNLABELED, Config, TrainConfig
from clue_ft.data.examples import Example
from clue_ft.data.splits import sample
from clue_ft.pipeline.build import load_predictors
from clue_ft.pipeline.inputs import Inputs
from clue_ft.pipeline.parts import prepare
from clue_ft.pipeline.tasks import show_examples, training_tasks
from clue_ft.results.folder import RunFolder
from clue_ft.training.distributed import Distributed
from clue_ft.training.malloc import keeping_freed_memory
from clue_ft.training.predictor import Predictor
from clue_ft.training.sampling import BatchSampler
from clue_ft.training.schedule import evaluation_interval, total_updates
from clue_ft.training.trainer import Trainer

_COUNTED_EXAMPLES = 1000  # of the first epoch, whose tokens are counted
_MOST_UPDATES = 10
_TIMING_SECONDS = 2  # after which no further update is timed


class Cost(NamedTuple):
    tokens: int  # trained on
    disk: int  # bytes that stay
    scratch: int  # bytes of checkpoints, while it runs
    train_seconds: float
    other_seconds: float  # to load the model and to predict


@dataclass
class Measurement:
    """Serves all runs that differ only in what does not change an update's cost, such as the seed or the epochs."""

    weight_bytes: int
    load_seconds: float
    seconds_per_prediction: float
    trained_bytes: int = 0
    updates_per_epoch: int = 0
    tokens_per_update: float = 0
    seconds_per_token: float = 0
    auxiliary_seconds: float = 0  # to score the auxiliary tasks once

    def cost(self, train: TrainConfig, inputs: Inputs, reserve: float) -> Cost:
        total = total_updates(train, self.updates_per_epoch)
        updates = round(total * (train.stop_at or 1))
        tokens = round(updates * self.tokens_per_update)
        evaluations = math.ceil(updates / evaluation_interval(train, self.updates_per_epoch, total)) if updates else 1
        dev_passes = evaluations * (1 - reserve) + bool(reserve)
        passes = {"train": len(inputs.teachers), UNLABELED: len(inputs.teachers), "dev": dev_passes}
        predictions = sum(len(split.examples) * passes.get(name, 1) for name, split in inputs.splits.items())
        predicting = predictions * self.seconds_per_prediction + evaluations * self.auxiliary_seconds
        # A checkpoint holds the weights and AdamW's two moments. The best weights and the last lie beside them.
        seconds = tokens * self.seconds_per_token
        saves = updates / train.save_every if train.save_every else seconds / max(1, 60 * train.save_minutes)
        checkpoints = min(int(saves), 3)
        return Cost(
            tokens=tokens,
            disk=self.weight_bytes,
            scratch=self.trained_bytes * (3 * checkpoints + 2),
            train_seconds=seconds,
            other_seconds=self.load_seconds + predicting,
        )


def measure(config: Config, inputs: Inputs) -> Measurement:
    """Load the model, predict a few examples and make a few updates, as the run would. Nothing is saved."""
    # Compiling and asking a teacher would each take minutes.
    train = replace(config.train, compile=False, cuda_graphs=False, teacher=None)
    brief = replace(config, train=train)
    started = time.perf_counter()
    parts = prepare(brief, inputs)
    distributed = Distributed(train.precision)
    predictors = load_predictors(brief, inputs, distributed)
    predictor = predictors[config.task.name]
    show_examples(brief, parts, predictors)
    own, *others = training_tasks(brief, inputs, parts, predictors)
    found = Measurement(_bytes(predictor.model.module.parameters()), time.perf_counter() - started, 0)

    with keeping_freed_memory(distributed.device):
        if inputs.head_traits.predicts:
            split = inputs.splits.get("dev") or next(iter(inputs.splits.values()))
            found.seconds_per_prediction = _time_predictions(predictor, split.examples)
        for name, other in inputs.auxiliary.items():
            if dev := other.splits.get("dev"):
                found.auxiliary_seconds += len(dev.examples) * _time_predictions(predictors[name], dev.examples)
        if any(task.sampler.examples for task in (own, *others)) and total_updates(train, per_epoch=1):
            components = replace(parts.components, other_tasks=others)
            trainer = Trainer(brief, predictor, own.sampler, components, RunFolder(Path(config.output_dir)))
            found.trained_bytes = _bytes(p for p in trainer.weights.parameters.values() if p.requires_grad)
            found.updates_per_epoch = trainer.mixture.per_epoch
            drawn = [(task, count) for task, count in zip(trainer.tasks, trainer.mixture.counts, strict=True) if count]
            tokens = sum(count * _count_tokens(task.sampler) for task, count in drawn)
            found.tokens_per_update = tokens / found.updates_per_epoch
            found.seconds_per_token = _time_updates(trainer)
    return found


def _bytes(tensors: Iterable[Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors)


def _count_tokens(sampler: BatchSampler) -> float:
    """The mean over batches from all through the first epoch. A later epoch's order may depend on training."""
    stride = max(1, sampler.per_epoch * sampler.batch_size // _COUNTED_EXAMPLES)
    return mean(sum(feature.tokens for feature in sampler[step]) for step in range(0, sampler.per_epoch, stride))


def _time_updates(trainer: Trainer) -> float:
    """The seconds for a token."""

    def timed() -> float:
        before = trainer.progress.tokens
        started = time.perf_counter()
        trainer.update()[0].item()  # `item` waits for a GPU
        return (time.perf_counter() - started) / (trainer.progress.tokens - before)

    last = min(_MOST_UPDATES, trainer.total)
    for sampler in (task.sampler for task in trainer.tasks):
        if sampler.sample:  # which may need an evaluation before it can order another epoch
            last = min(last, sampler.per_epoch)
    first = timed()  # slower than the rest, since it also allocates the optimizer's state
    rates = []
    deadline = time.perf_counter() + _TIMING_SECONDS
    while trainer.progress.step < last and time.perf_counter() < deadline:
        rates.append(timed())
    return median(rates or [first])


def _time_predictions(predictor: Predictor, examples: list[Example]) -> float:
    """The seconds for an example, from ever larger samples until one takes long enough to tell."""
    examples = sample(examples, _COUNTED_EXAMPLES)
    for size in (4, 16, 64, 256):
        some = sample(examples, size)
        started = time.perf_counter()
        predictor(some, "timing")
        seconds = time.perf_counter() - started
        if seconds > _TIMING_SECONDS / 4 or len(some) == len(examples):
            break
    return seconds / len(some)
