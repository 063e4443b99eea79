"""A run's cost in tokens, disk and time, from its data, its model's shape and a brief timing of this machine."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import AutoModel

from clue_ft.backbones import linear
from clue_ft.backbones.families import FAMILIES
from clue_ft.config.schema import Config, TrainConfig
from clue_ft.data.splits import sample
from clue_ft.heads.language import LanguageHead
from clue_ft.pipeline.build import load_head
from clue_ft.pipeline.inputs import Inputs
from clue_ft.training.malloc import keeping_freed_memory
from clue_ft.training.precision import device_type, resolve_precision
from clue_ft.training.sampling import encode
from clue_ft.training.schedule import evaluation_interval, total_updates

_SAMPLE = 1000  # examples of each split that are tokenized
# These were fitted to runs of BERT-base on a CPU. docs/studies.md says how well they hold.
_BESIDE_PRODUCTS = 1.1  # a layer's time, as a multiple of that of its matrix products
_ATTENTION_SLOWNESS = 2  # of its small products, against the large ones
_OPTIMIZER_PASSES = 4  # over the weights' memory in an update, each as costly as `a += b`
_DISPATCH_SECONDS = 0.001  # for each layer in each update
_LOAD_SECONDS = 1
_BYTES_A_SECOND = 5e8  # to save


class Cost(NamedTuple):
    tokens: int  # trained on
    disk: int  # bytes that stay
    scratch: int  # bytes of checkpoints, while it runs
    train_seconds: float
    other_seconds: float


class _Size(NamedTuple):
    """Of a split."""

    features: float
    tokens: float
    length: float  # of the sequence in which a token lies, on average
    padding: float  # a batch's tokens with padding, for each real one


class Workload:
    """Of all the runs that differ only in their seed and `train` keys."""

    def __init__(self, config: Config, inputs: Inputs) -> None:
        head = load_head(config, inputs.checkpoint, inputs.example, inputs.plugins)
        shape = head.backbone.config
        self._hidden, self._layers = shape.hidden_size, shape.num_hidden_layers
        self._inner = getattr(shape, "intermediate_size", 4 * self._hidden)
        self._layer_weights = self._hidden * (4 * self._hidden + 2 * self._inner)
        self._embeddings = shape.vocab_size * getattr(shape, "embedding_size", self._hidden)
        distinct_layers = getattr(shape, "num_hidden_groups", self._layers)  # ALBERT's share their weights
        positions_and_pooler = (getattr(shape, "max_position_embeddings", 0) + self._hidden) * self._hidden
        self._weights = self._embeddings + distinct_layers * self._layer_weights + positions_and_pooler
        if head.backbone.is_decoder:  # whose layers vary too much for a formula
            self._weights = _count_weights(shape, config.model.trust_remote_code)
            self._layer_weights = (self._weights - self._embeddings) // self._layers
        self._is_padded = not (config.train.unpad and (head.backbone.is_decoder or shape.model_type in FAMILIES))
        self._masked_share = config.head.get("share", 0)
        self._teachers, self._sizes = len(inputs.teachers), {}
        if isinstance(head, LanguageHead) and "train" in inputs.splits:
            head.draw_demonstrations(inputs.splits["train"].examples, config.seed)
        for name, split in inputs.splits.items():
            features = encode(head, some := sample(split.examples, _SAMPLE))
            if isinstance(head, LanguageHead) and name == "train":  # with one answer, after the demonstrations
                features = head.resample(features, np.random.RandomState(0))
            lengths = np.array([len(row.ids) for feature in features for row in feature.rows])
            scale, padding = len(split.examples) / len(some), np.quantile(lengths, 0.95) / lengths.mean()
            self._sizes[name] = _Size(
                len(features) * scale, lengths.sum() * scale, np.average(lengths, weights=lengths), padding
            )

    def cost(self, train: TrainConfig) -> Cost:
        size, precision = self._sizes.get("train", _Size(0, 0, 0, 1)), resolve_precision(train.precision)
        per_epoch = math.ceil(round(size.features) / train.batch_size)
        updates = total_updates(train, per_epoch)
        tokens = size.tokens * updates / per_epoch if updates else 0
        evaluations = math.ceil(updates / evaluation_interval(train, per_epoch, updates)) if updates else 1
        weights = self._weights
        frozen = min(train.freeze or 0, self._layers) / self._layers
        trained = 0 if train.lora else weights if train.freeze is None else (weights - self._embeddings) * (1 - frozen)

        # Backward takes two products for each one forward: one for the inputs, and one for the weights.
        forwards = 1 + train.activation_checkpointing + (1 if train.lora else 2) * (1 - frozen)
        passes = forwards / 3 * (2 if train.fgm else 1) * (2 if train.rdrop else 1)
        work = self._products(size) * (size.padding if self._is_padded else 1) * tokens * passes
        seconds = work * _seconds_a_product(self._hidden, self._inner, precision, _rows(tokens / max(1, updates)))
        seconds += updates * (trained * _OPTIMIZER_PASSES * _seconds_an_addition() + self._layers * _DISPATCH_SECONDS)

        repeats = {"train": self._teachers, "dev": evaluations}
        predicted = sum(self._products(s) * s.tokens * repeats.get(name, 1) for name, s in self._sizes.items())
        predicting = predicted * _seconds_a_product(self._hidden, self._inner, precision, None)
        # A state holds the weights and AdamW's two moments. The last needs no moments, and the best weights lie beside.
        states = updates // train.save_every
        written = 4 * (
            weights + bool(updates) * trained * (3 * states + 1 + min(evaluations, 3) * ("dev" in self._sizes))
        )
        scratch = 4 * trained * (3 * min(states, 3) + 2) * bool(updates)
        return Cost(
            round(tokens), 4 * weights, round(scratch), seconds, predicting + _LOAD_SECONDS + written / _BYTES_A_SECOND
        )

    def _products(self, size: _Size) -> float:
        """Multiplications for a token, going forward."""
        layer = self._layer_weights + _ATTENTION_SLOWNESS * 2 * size.length * self._hidden
        return self._layers * layer * _BESIDE_PRODUCTS + self._masked_share * self._embeddings


def _count_weights(shape: Any, trust_remote_code: bool) -> int:
    with torch.device("meta"):
        return AutoModel.from_config(shape, trust_remote_code=trust_remote_code).num_parameters()


def _rows(tokens: float) -> int:
    """A small batch uses the processor less well, up to a point."""
    most = 512 if device_type() == "cpu" else 8192
    return min(most, 2 ** round(math.log2(max(16, tokens))))


@cache
def _seconds_a_product(hidden: int, inner: int, precision: str, training_rows: int | None) -> float:
    """For one forward multiplication in a feed-forward block, with its share of backward if that is for training."""
    device, dtype = torch.device(device_type()), {"fp16": torch.float16}.get(precision, torch.bfloat16)
    with torch.random.fork_rng([]):
        block = torch.nn.Sequential(torch.nn.Linear(hidden, inner), torch.nn.GELU(), torch.nn.Linear(inner, hidden))
    linear.install(block.to(device))
    rows = torch.ones(training_rows or _rows(2**20), hidden, device=device, requires_grad=True)

    def step() -> torch.Tensor:
        with torch.autocast(device.type, dtype, precision != "fp32"), torch.set_grad_enabled(bool(training_rows)):
            total = block(rows).sum()
        return torch.autograd.grad(total, [rows, *block.parameters()])[0] if training_rows else total

    with nullcontext() if training_rows else linear.prepacking_weights(), keeping_freed_memory(device):
        return _timed(step) / (len(rows) * 2 * hidden * inner)


@cache
def _seconds_an_addition() -> float:
    first, second = torch.zeros(2, 2**23, device=device_type())  # beyond a processor's cache
    return _timed(lambda: first.add_(second)) / len(first)


def _timed(work: Callable[[], torch.Tensor]) -> float:
    def once() -> float:
        started = time.perf_counter()
        work().flatten()[0].item()  # which waits for a GPU
        return time.perf_counter() - started

    once()
    return float(np.median([once() for _ in range(5)]))
