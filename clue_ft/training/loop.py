"""The training loop: update, log, evaluate, save, until the steps or the patience run out."""

import json
import logging
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clue_ft.config import Config
from clue_ft.errors import Interrupted, Pruned
from clue_ft.files import cannot_write, write_text
from clue_ft.run_folder import RunFolder
from clue_ft.training.batching import Feeder, Updates, Work, to_device
from clue_ft.training.checkpoints import Checkpoints, Progress, Tensors
from clue_ft.training.evaluation import DevSet, Evaluation
from clue_ft.training.methods.ema import WeightAverage
from clue_ft.training.methods.lora import add_adapters
from clue_ft.training.objective import Objective
from clue_ft.training.optimizer import Optimizer, learning_rate
from clue_ft.training.predictor import Diverged, Predictor, progress_bar
from clue_ft.training.tracking import Tracker

Pruner = Callable[[float, float], bool]  # the share of updates done, and the dev score there -> whether to give up

log = logging.getLogger(__name__)

# Updates in a row with a gradient that is not finite. Under fp16 the loss scale needs some to find its level.
_OVERFLOWS_ALLOWED = {"fp32": 3, "bf16": 3, "fp16": 25}


class Trainer:
    """Every process makes the same decisions from the same numbers, so none is left waiting for another."""

    def __init__(
        self,
        config: Config,
        predictor: Predictor,
        updates: Updates,
        folder: RunFolder,
        dev: DevSet | None,
        tracker: Tracker | None = None,
        pruner: Pruner | None = None,
    ) -> None:
        self.config, self.settings, self.updates, self.folder = config, config.train, updates, folder
        self.encoder, self.head, self.world = predictor.encoder, predictor.head, predictor.world
        self.budget, self.stop, self.dev = predictor.budget, predictor.stop, dev
        self.tracker, self.pruner = tracker, pruner
        self.total = math.ceil(self.settings.epochs * updates.per_epoch)
        if self.settings.max_steps is not None and self.total:
            self.total = self.settings.max_steps
        rank = self.settings.lora
        self._merge_adapters = add_adapters(self.encoder.network, rank, config.seed) if rank else lambda: None
        self._weights = {name: w for name, w in self.encoder.network.named_parameters() if w.requires_grad}
        if self.world.size > 1 and self.total:
            self._freeze_unused_weights()
        self.network = self.world.accelerator.prepare_model(self.encoder.network)
        self.optimizer = Optimizer(self.encoder.network, self.settings, self.world.accelerator.scaler)
        self.objective = Objective(self.head, self.network, self.settings, self.world)
        self.average = WeightAverage(dict(self._weights), self.settings.ema)
        self.feeder = Feeder(updates, self.budget, self.encoder, self.world)
        self.checkpoints = Checkpoints(folder.checkpoints)
        self.progress = Progress()
        self.best_evaluation: Evaluation | None = None  # unknown if it came before a resume
        self._unchecked: list[Tensor] = []  # whether each recent update overflowed, still on the device

    def fit(self) -> Progress:
        """Leaves the best weights in the model."""
        self._resume()
        try:
            with self.stop:
                try:
                    self._train()
                except Interrupted:
                    self._save()
                    raise
        except Diverged as error:
            if self.progress.best_step is None:
                raise
            self._load_best()
            self.world.on_main(lambda: self.encoder.save(self.folder.model))
            raise Diverged(
                f"{error} The best weights, of update {self.progress.best_step}, are in {self.folder.model}."
            ) from None
        self._load_best()
        return self.progress

    def _train(self) -> None:
        if not self.total:
            return
        progress, settings = self.progress, self.settings
        with progress_bar(self.world, desc="train", total=self.total, initial=progress.step, unit="update") as bar:
            self._evaluate_if_due()  # a stop may have cut it short
            while not self._finished():
                started = time.perf_counter()
                rate = learning_rate(progress.step, self.total, settings)
                loss = self.update(rate)
                logged = progress.step % settings.log_every == 0 or progress.step == self.total
                if logged:
                    mean = float(self.world.accelerator.reduce(loss, "sum"))
                    self._log({"loss": mean if math.isfinite(mean) else None, "lr": rate})
                    self._check_overflows()
                progress.seconds += time.perf_counter() - started
                if logged:
                    bar.set_postfix_str(f"{progress.tokens / progress.seconds:,.0f} tok/s, loss {mean:.3f}", False)
                bar.update()
                self._obey_stop_request()
                self._evaluate_if_due()
                if progress.step % settings.save_every == 0 or self._finished():
                    self._save()
        self._obey_stop_request()

    def update(self, rate: float) -> Tensor:
        """The next optimizer step, which never waits for the device. Returns this process's part of the mean loss."""
        self.network.train()
        loss = None
        while loss is None:
            work = self.feeder[self.progress.step]
            loss = self._accumulate(work)
        self._unchecked.append(self.optimizer.step(self.progress.step, rate))
        self.progress.tokens += sum(feature.tokens for feature in work.features)
        self.progress.step += 1
        self.average.update(self.progress.step)
        return loss

    def _accumulate(self, work: Work) -> Tensor | None:
        """Fill the gradients. Returns None if memory ran out and the budget has been lowered."""
        world = self.world
        seed = np.random.SeedSequence([self.config.seed, self.progress.step, world.rank])
        torch.manual_seed(int(seed.generate_state(1)[0]))
        self.optimizer.zero_grad()
        total = torch.zeros((), device=world.device)
        for current in work.passes:
            try:
                batch = to_device(current.batch, world.device)
                total += self.objective.backward(batch, work.weight, is_last=current is work.passes[-1])
            except (RuntimeError, MemoryError) as error:
                self.budget.shrink(error, current.features, world.size)
                return None
        return total

    def _evaluate_if_due(self) -> None:
        progress, settings = self.progress, self.settings
        every = settings.eval_every or min(self.updates.per_epoch, math.ceil(self.total / settings.min_evaluations))
        due = progress.step > 0 and (progress.step % every == 0 or progress.step == self.total)
        if self.dev is None or not due or progress.evaluated_step == progress.step:
            return
        self._check_overflows()
        with self.average.in_place():
            evaluation = self.dev.evaluate()
            score = evaluation.metrics[self.config.task.metric]
            progress.evaluated_step = progress.step
            progress.stale_evaluations += 1
            if progress.best_score is None or score > progress.best_score:
                self.world.on_main(lambda: self.checkpoints.save_best(progress.step, dict(self._weights)))
                progress.best_step, progress.best_score, progress.stale_evaluations = progress.step, score, 0
                self.best_evaluation = evaluation
        self._log({"dev": evaluation.metrics})
        log.info("Update %d of %d: dev %s %.2f", progress.step, self.total, self.config.task.metric, score)
        pruner = self.pruner
        if pruner and not self._finished() and self.world.on_main(lambda: pruner(progress.step / self.total, score)):
            raise Pruned

    def _finished(self) -> bool:
        patience = self.settings.patience or math.inf
        return self.progress.step >= self.total or self.progress.stale_evaluations >= patience

    def _obey_stop_request(self) -> None:
        if signal_number := self.world.highest(self.stop.signal_number):
            raise Interrupted(signal_number)

    def _check_overflows(self) -> None:
        progress, allowed = self.progress, _OVERFLOWS_ALLOWED[self.world.precision]
        flags = torch.stack(self._unchecked).tolist() if self._unchecked else []
        self._unchecked.clear()
        for step, overflowed in enumerate(flags, progress.step - len(flags) + 1):
            progress.skipped_updates += overflowed
            progress.overflow_streak = progress.overflow_streak + 1 if overflowed else 0
            if progress.overflow_streak >= min(allowed, self.total):
                raise Diverged(
                    f"The loss or its gradient has not been finite since update {step - progress.overflow_streak + 1}. "
                    "Lower train.lr, or set train.precision to bf16 or fp32."
                )

    def _log(self, values: dict[str, Any]) -> None:
        line = json.dumps({"step": self.progress.step, **values}) + "\n"
        self.progress.log.append(line)

        def append() -> None:
            try:
                with self.folder.metrics_file.open("a", encoding="utf-8", newline="\n") as file:
                    file.write(line)
            except OSError as error:
                raise cannot_write(self.folder.metrics_file, error) from error

        self.world.on_main(append)
        if self.tracker:
            self.tracker.log(json.loads(line))

    def _save(self) -> None:
        self._check_overflows()
        moments, self.progress.scaler = self.optimizer.state()
        tensors = self._weights | self.average.state() | ({} if self._finished() else moments)
        self.world.on_main(lambda: self.checkpoints.save(self.progress, tensors))

    def _resume(self) -> None:
        if saved := self.world.on_main(self.checkpoints.newest):
            self.progress, tensors = saved
            self._set_weights(tensors)
            self.average.restore(tensors)
            self.optimizer.restore({key: tensor for key, tensor in tensors.items() if "/" in key}, self.progress.scaler)
            log.info("Resuming after update %d of %d.", self.progress.step, self.total)
        # Lines logged after the checkpoint are about to be logged again.
        self.world.on_main(lambda: write_text(self.folder.metrics_file, "".join(self.progress.log)))
        if self.tracker:
            self.tracker.start([json.loads(line) for line in self.progress.log])

    def _load_best(self) -> None:
        step = self.progress.best_step
        if step is not None and step != self.progress.step:
            self._set_weights(self.world.on_main(lambda: self.checkpoints.best(step)))
        else:
            self.average.swap()
        self._merge_adapters()

    @torch.no_grad()
    def _set_weights(self, tensors: Tensors) -> None:
        for name, parameter in self._weights.items():
            parameter.copy_(tensors[name])

    def _freeze_unused_weights(self) -> None:
        """Gradient averaging waits for every trainable weight, and some families carry one that no head uses."""
        network = self.encoder.network
        batch = to_device(self.head.collate(self.updates[0][:1], self.encoder), self.world.device)
        self.head.loss(self.head.logits(network, batch), batch).backward()
        for parameter in network.parameters():
            parameter.requires_grad_(parameter.grad is not None)
        network.zero_grad()
