"""The trainers under test. Each runs in a process of its own, and takes one step whenever it is told to."""

import resource
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import transformers

from clue_ft.backbones.checkpoint import locate
from clue_ft.config.schema import Config
from clue_ft.data.examples import Example
from clue_ft.doctor.race import stock_trainer, synchronized_clock
from clue_ft.heads.base import Feature, Head
from clue_ft.pipeline.build import load_head, load_predictor
from clue_ft.results.folder import RunFolder
from clue_ft.training.distributed import Distributed
from clue_ft.training.malloc import keeping_freed_memory
from clue_ft.training.sampling import BatchSampler
from clue_ft.training.trainer import Components, Trainer

Batches = list[list[Feature]]

OURS = "clue_ft"
PEERS = ("dynamic", "grouped", "full")
_PEER_OPTIONS = 4  # the usual scripts give every question this many


def peak_memory() -> int:
    """Bytes: of the GPU where there is one, else of the process."""
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Turns(transformers.TrainerCallback):
    """Reports each step's seconds and the peak memory so far, then waits for the next turn."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._started = pipe, synchronized_clock()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._pipe.send((synchronized_clock() - self._started, peak_memory()))
        if not self._pipe.recv():
            sys.exit()
        self._started = synchronized_clock()


def compete(name: str, predict: bool, config: Config, example: Example, batches: Batches, pipe: Connection) -> None:
    turns = Turns(pipe)
    step = (_ours if name == OURS else _peer)(name, predict, config, example, batches, turns)
    # As in a real run.
    with keeping_freed_memory(Distributed(config.train.precision).device) if name == OURS else nullcontext():
        for batch in batches:
            step(batch)
            turns.on_step_end()


class _FixedBatches(BatchSampler):
    def __init__(self, head: Head, batches: Batches) -> None:
        self.head = head
        self._batches = batches

    @property
    def per_epoch(self) -> int:
        return len(self._batches)

    def __getitem__(self, step: int) -> list[Feature]:
        return self._batches[step % len(self._batches)]


def _ours(
    name: str, predict: bool, config: Config, example: Example, batches: Batches, turns: Turns
) -> Callable[[list[Feature]], Any]:
    predictor = load_predictor(config, locate(config.model), example, Distributed(config.train.precision))
    if predict:
        return lambda features: predictor.outputs(features, "predict")
    config.train.max_steps = 2 * len(batches)  # so that the schedule outlasts them
    trainer = Trainer(config, predictor, _FixedBatches(predictor.head, batches), Components(), RunFolder(Path()))
    return lambda _: trainer.update()


def _peer(
    name: str, predict: bool, config: Config, example: Example, batches: Batches, turns: Turns
) -> Callable[[list[Feature]], Any]:
    Distributed(config.train.precision)  # which gives the peer TF32 too
    checkpoint = locate(config.model)
    head: Any = load_head(config, checkpoint, example)
    options = {"num_labels": len(head.output_names) or 2}
    if config.model.num_layers:
        options["num_hidden_layers"] = config.model.num_layers
    trainer = stock_trainer(
        head.auto_class.from_pretrained(checkpoint, **options),
        config,
        [feature for batch in batches for feature in batch],
        lambda features: _pad(features, head, config.head["name"], full=name == "full"),
        turns,
    )
    return trainer.predict if predict else lambda _: trainer.train()  # `turns` paces it, and ends the process


def _pad(features: Sequence[Feature], head: Head, kind: str, full: bool) -> dict[str, torch.Tensor]:
    count = max(_PEER_OPTIONS, *(len(feature.rows) for feature in features)) if kind == "choice" else 1
    rows = [row for feature in features for row in (feature.rows * count)[:count]]
    inputs = head.tokenizer.hf_tokenizer.pad(
        [{"input_ids": row.ids.tolist(), "token_type_ids": row.segments.tolist()} for row in rows],
        padding="max_length" if full else "longest",
        max_length=head.max_length if full else None,
        return_tensors="pt",
    )
    targets = torch.tensor([feature.target for feature in features])
    if kind == "span":
        return {**inputs, "start_positions": targets[:, 0], "end_positions": targets[:, 1]}
    shape = (len(features), count, -1) if kind == "choice" else (len(features), -1)
    return {name: value.view(shape) for name, value in inputs.items()} | {"labels": targets}
