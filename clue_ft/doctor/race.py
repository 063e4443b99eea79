"""A short race with `transformers.Trainer`. The two take turns on the same batches, so a busy machine slows both."""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import transformers

from clue_ft.config.schema import Config
from clue_ft.doctor.checks import Verdict
from clue_ft.doctor.stand_in import StandIn, padded
from clue_ft.heads.base import Feature
from clue_ft.training.malloc import keeping_freed_memory
from clue_ft.training.precision import device_type, resolve_precision

STEPS = 60
_SECONDS = 45  # a slow machine stops early


def synchronized_clock() -> float:
    if (device := device_type()) != "cpu":
        getattr(torch, device).synchronize()
    return time.perf_counter()


def stock_trainer(
    model: Any, config: Config, features: Sequence[Feature], collate: Callable[..., Any], callback: Any
) -> transformers.Trainer:
    """With its own defaults, which are SDPA, fused AdamW and clipping. It takes the features in the order given."""
    precision = resolve_precision(config.train.precision)
    arguments = transformers.TrainingArguments(
        output_dir=tempfile.gettempdir(),
        num_train_epochs=1,
        per_device_train_batch_size=config.train.batch_size,
        per_device_eval_batch_size=config.train.batch_size,
        learning_rate=config.train.lr,
        weight_decay=config.train.weight_decay,
        bf16=precision == "bf16",
        fp16=precision == "fp16",
        use_cpu=device_type() == "cpu",
        train_sampling_strategy="sequential",
        remove_unused_columns=False,
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
        report_to=[],
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # or it would spread the batch over every card
    trainer = transformers.Trainer(model, arguments, collate, features, callbacks=[callback])
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


class _Turns(transformers.TrainerCallback):
    """After each step of the stock Trainer, takes one of ours."""

    def __init__(self, update: Callable[[], Any]) -> None:
        self.seconds: list[tuple[float, float]] = []  # theirs and ours
        self._update, self._started = update, synchronized_clock()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        middle = synchronized_clock()
        self._update()
        end = synchronized_clock()
        self.seconds.append((middle - self._started, end - middle))
        self._started = end
        control.should_training_stop |= len(self.seconds) >= 4 and sum(map(sum, self.seconds)) > _SECONDS


def race(stand_in: StandIn, *settings: str) -> Verdict:
    config = stand_in.config(*settings)
    ours = stand_in.trainer(config, "race")
    batches, turns = [ours.sampler[step] for step in range(STEPS)], _Turns(ours.update)
    collate = partial(padded, tokenizer=ours.model.head.tokenizer.hf_tokenizer)
    features = [feature for batch in batches for feature in batch]
    with keeping_freed_memory(ours.distributed.device):
        stock_trainer(stand_in.stock_model(config), config, features, collate, turns).train()
    timed = range(len(turns.seconds) // 2, len(turns.seconds))  # the first half warms up
    tokens = sum(feature.tokens for step in timed for feature in batches[step])
    their_speed, our_speed = (tokens / sum(turns.seconds[step][side] for step in timed) for side in (0, 1))
    return Verdict(
        True,
        f"{our_speed / their_speed:.2f}x: {our_speed:,.0f} against {their_speed:,.0f} tokens/s, in {len(timed)} steps",
    )
