"""The training loop: update, log, evaluate and save, until the steps or the patience run out."""

import json
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from clue_ft.config.schema import Config
from clue_ft.methods.base import Method
from clue_ft.plugins.traits import PLAIN_TRAINING, Traits
from clue_ft.results.folder import RunFolder
from clue_ft.training.checkpoints import Checkpoint, Checkpoints, TrainerProgress, gather_distinct
from clue_ft.training.hooks import Hooks
from clue_ft.training.loaded import LoadedModel
from clue_ft.training.mixture import Mixture
from clue_ft.training.optimizer import Optimizer, OptimizerFactory, default_groups
from clue_ft.training.precision import has_precision
from clue_ft.training.predictor import Diverged, Evaluation, Evaluator
from clue_ft.training.sampling import BatchSampler
from clue_ft.training.schedule import evaluation_interval, make_schedule, total_updates
from clue_ft.training.seeds import seed_from
from clue_ft.training.sharding import Replicated, Sharded
from clue_ft.training.task import TrainingTask
from clue_ft.training.tracking import Tracker
from clue_ft.training.weights import TrainedWeights
from clue_ft.utils.errors import Interrupted, Pruned, UserError, is_out_of_memory
from clue_ft.utils.files import cannot_write, write_text
from clue_ft.utils.progress import progress_bar

Pruner = Callable[[float, float], bool]  # the share of updates done, and the dev score there -> whether to give up

log = logging.getLogger(__name__)

# Updates in a row with a gradient that is not finite. Under fp16 the loss scale needs some to find its level.
_OVERFLOWS_ALLOWED = {"fp32": 3, "bf16": 3, "fp16": 25}
_MOST_SPENT_ON_SAVING = 0.1  # of the time
# In a seed's key, in place of the rank: hooks that run in every process must draw the same numbers in each.
_BEFORE_BATCH, _BEFORE_STEP, _AFTER_EVALUATION, _FINISH = range(2**31, 2**31 + 4)


@dataclass
class Components:
    """What the trainer is given besides the model and the data."""

    methods: dict[str, Method] = field(default_factory=dict)
    optimizer: OptimizerFactory | None = None
    schedule: Callable[[int, int], Any] | None = None
    traits: Traits | None = None  # of the head and the methods together, by default as they declare
    other_tasks: Sequence[TrainingTask] = ()  # that train jointly with the run's own
    stop_at: float | None = None  # a share of the updates
    before_save: Callable[[], None] = lambda: None  # in the main process, for records that a resumed run needs


class Trainer:
    """Every process makes the same decisions from the same numbers, so none is left waiting for another."""

    def __init__(
        self,
        config: Config,
        loaded: LoadedModel,
        sampler: BatchSampler,
        components: Components,
        folder: RunFolder,
        dev: Evaluator | None = None,
        tracker: Tracker | None = None,
        pruner: Pruner | None = None,
    ) -> None:
        self.config = config
        self.settings = config.train
        self.model = loaded.model
        self.distributed = loaded.distributed
        self.stop = loaded.stop
        self.sampler = sampler
        self.folder = folder
        self.dev = dev
        self.tracker = tracker
        self.pruner = pruner
        own = TrainingTask(config.task.name, loaded, sampler, components.methods, dev, components.traits)
        self.tasks = [own, *components.other_tasks]
        self.traits = Traits.of_all(task.needs for task in self.tasks)
        self._is_plain = self.traits == Traits(**PLAIN_TRAINING)
        self._before_save = components.before_save

        self._set_up_methods()
        self._set_up_schedule(components)
        self._set_up_weights(loaded.is_sharded)
        self._set_up_optimizer(components.optimizer)
        self._set_up_batches()

        self.checkpoints = Checkpoints(folder.checkpoints, in_background=self.distributed.device.type == "cuda")
        self.progress = TrainerProgress()
        self.best_evaluation: Evaluation | None = None  # unknown if it came before a resume
        self.earlier_seconds = 0.0  # before a resume
        self._started = time.perf_counter()
        self._next_save = self._started + 60 * self.settings.save_minutes
        self._is_best_unsaved = False
        self._unchecked: list[Tensor] = []  # whether each recent update overflowed, still on the device

    @cached_property
    def mixture(self) -> Mixture:
        """Made late, since a task's size may depend on a method's `sample`."""
        sizes = [task.sampler.per_epoch for task in self.tasks]
        return Mixture(sizes, self.settings.task_temperature, self.config.seed)

    @property
    def drawn(self) -> dict[str, int]:
        """Each task's updates so far."""
        return dict(zip((task.name for task in self.tasks), self.mixture.drawn(self.progress.step), strict=True))

    def _set_up_methods(self) -> None:
        for task in self.tasks:
            task.loaded.stop = self.stop
            task.loaded.model.backbone.gives_mask |= task.needs.uses_mask
            task.set_up_methods(self.config.seed, lambda: total_updates(self.settings, self.mixture.per_epoch))
        self.state = self.tasks[0].state
        self.hooks = Hooks.of_all([task.hooks for task in self.tasks], self.state)

    def _set_up_schedule(self, components: Components) -> None:
        self.total = self.state.total_steps
        self.last = min(self.total, max(1, round(self.total * (components.stop_at or 1))))
        self.schedule = make_schedule(self.settings, self.total, components.schedule)

    def _set_up_weights(self, is_sharded: bool) -> None:
        """After the methods have added any modules, and before the optimizer, which would else hold stale weights."""
        module = self.model.module
        if len(self.tasks) > 1:  # the encoder is in each of them, and counts once
            module = nn.ModuleList(task.loaded.model.module for task in self.tasks)
        self.placement = (Sharded if is_sharded else Replicated)(self.distributed)
        self.placement.place_model(module, self.model.backbone.config.num_hidden_layers)
        self.weights = TrainedWeights(module, self.placement, self.distributed, self.traits.changes_what_trains)

    def _set_up_optimizer(self, factory: OptimizerFactory | None) -> None:
        parameters = self.weights.parameters
        groups = self.hooks.param_groups(default_groups(parameters.values(), self.settings))
        self.optimizer = Optimizer(parameters, groups, self.settings, self.distributed.accelerator.scaler, factory)
        self._tell_methods(optimizer=self.optimizer.inner)

    def _set_up_batches(self) -> None:
        # The DDP wrapper waits for every weight in every update, and a task leaves the other tasks' heads unused.
        use_ddp = len(self.tasks) == 1 and not self.traits.may_do_anything
        for task in self.tasks:
            task.set_up_batches(self.settings, use_ddp)
        if len(self.tasks) > 1:
            shares = (f"{count:,} of {task.name}" for task, count in zip(self.tasks, self.mixture.counts, strict=True))
            log.info("An epoch has %s updates: %s.", f"{self.mixture.per_epoch:,}", ", ".join(shares))

    def _tell_methods(self, **values: Any) -> None:
        """Set these fields in the state of every task."""
        for task in self.tasks:
            vars(task.state).update(values)

    def fit(self) -> TrainerProgress:
        """Train, or resume training. Leaves the best weights in the model."""
        self._resume()
        try:
            with self.stop:
                try:
                    self._train()
                except Interrupted:
                    self._save()
                    raise
                finally:
                    self.checkpoints.wait()
        except Diverged as error:
            if self.progress.best_step is None:
                raise
            self._finish()
            self.save_model(self.folder.model)
            raise Diverged(
                f"{error} The best weights, of update {self.progress.best_step}, are in {self.folder.model}."
            ) from None
        self._finish()
        return self.progress

    @contextmanager
    def saving_if_cut_short(self) -> Iterator[None]:
        """For the steps between `fit` and the run's result: a failure or a signal in them loses no training."""
        if not self._skips_last_save:
            yield
            return
        with self.stop:
            try:
                yield
                self._obey_stop_request()
            except (Exception, Interrupted):
                self._save()
                self.checkpoints.wait()
                raise

    @property
    def _skips_last_save(self) -> bool:
        """The model is about to be saved anyway. This needs one process, and weights that no method changes later."""
        is_changed_later = self.traits.may_do_anything or self.hooks.has("finish") or self.hooks.has("evaluating")
        return bool(self.total) and not (
            self.settings.save_every or self.distributed.world_size > 1 or is_changed_later
        )

    def _is_save_due(self) -> bool:
        if self._finished():
            return not self._skips_last_save
        if every := self.settings.save_every:
            return self.progress.step % every == 0
        return bool(self.distributed.all_reduce_max(int(time.perf_counter() >= self._next_save)))

    def save_model(self, folder: Path) -> None:
        weights = self.placement.gather(self.model.weights()) if isinstance(self.placement, Sharded) else None
        self.distributed.on_main(lambda: self.model.save(folder, weights))

    def _train(self) -> None:
        if not self.total:
            return
        progress, settings = self.progress, self.settings
        # The time left goes by the mean pace. The recent one would take each evaluation for a slowdown.
        with progress_bar("train", total=self.last, initial=progress.step, unit="update", smoothing=0) as bar:
            self._evaluate_if_due()  # a stop may have cut it short
            while not self._finished():
                started = time.perf_counter()
                loss, lr = self.update()
                logged = progress.step % settings.log_every == 0 or progress.step == self.last
                if logged:
                    mean = float(self.distributed.accelerator.reduce(loss, "sum"))
                    task = {"task": self.state.task} if len(self.tasks) > 1 else {}
                    self._log({"loss": mean if math.isfinite(mean) else None, "lr": lr} | task)
                    self._check_overflows()
                else:
                    self._log()
                progress.seconds += time.perf_counter() - started
                if logged:
                    bar.set_postfix_str(f"{progress.tokens / progress.seconds:,.0f} tok/s, loss {mean:.3f}", False)
                bar.update()
                self._obey_stop_request()
                self._evaluate_if_due()
                if self._is_save_due():
                    self._save()
        self.distributed.on_main(self.checkpoints.wait)  # so that every process hears of a failed write
        self._obey_stop_request()

    def update(self) -> tuple[Tensor, float]:
        """One optimizer step. Returns this process's part of the mean loss, still on the device, and the rate."""
        step = self.progress.step
        share = self.schedule(step)
        number, own_step = self.mixture[step]
        task = self.tasks[number]
        self._tell_methods(task=task.name)
        weight = self.settings.task_weights.get(task.name, 1)
        loss = None
        while loss is None:
            self._seed_all_processes_alike(_BEFORE_BATCH)
            batch = task.batches[own_step]
            seed_from(self.config.seed, step, self.distributed.rank)
            loss = task.gradients.accumulate(batch, self.optimizer.parameters, weight)
        self.optimizer.unscale()
        self._seed_all_processes_alike(_BEFORE_STEP)
        self.hooks.call("after_backward")
        try:
            self._unchecked.append(self.optimizer.step(step, share))
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise UserError(
                "Out of memory in the optimizer, whose state a smaller batch would not shrink. "
                "Train fewer weights with train.lora or train.freeze, or spread them over GPUs with train.shard."
            ) from None
        self.progress.tokens += sum(feature.tokens for feature in batch.features)
        self.progress.step = step + 1
        self._tell_methods(step=step + 1)
        self.hooks.call("after_step")
        return loss, self.optimizer.peak_lr * share

    def _seed_all_processes_alike(self, moment: int) -> None:
        if not self._is_plain:  # on a GPU, seeding takes a while
            seed_from(self.config.seed, self.progress.step, moment)

    def _evaluate_if_due(self) -> None:
        progress, every = self.progress, evaluation_interval(self.settings, self.mixture.per_epoch, self.total)
        due = progress.step > 0 and (progress.step % every == 0 or progress.step == self.last)
        if not due or progress.evaluated_step == progress.step or (self.dev is None and len(self.tasks) == 1):
            return
        self._check_overflows()
        with self.hooks.evaluating():
            others = {task.name: task.dev.evaluate().metrics for task in self.tasks[1:] if task.dev}
            evaluation = self.dev.evaluate() if self.dev else None
            progress.evaluated_step = progress.step
            if evaluation is None or self._keep_if_best(evaluation):
                progress.auxiliary = others
        if len(self.tasks) > 1:
            self._log({"drawn": self.drawn, "auxiliary": others})
        if evaluation:
            self._report(evaluation.metrics)

    def _keep_if_best(self, evaluation: Evaluation) -> bool:
        progress, score = self.progress, evaluation.metrics[self.config.task.metric]
        if progress.best_score is not None and not score > progress.best_score:
            progress.stale_evaluations += 1
            return False
        self._is_best_unsaved = progress.step == self.last and self._skips_last_save
        if not self._is_best_unsaved:
            self._save_best()
        progress.best_step, progress.best_score, progress.stale_evaluations = progress.step, score, 0
        self.best_evaluation = evaluation
        return True

    def _save_best(self) -> None:
        weights = self.placement.gather(self.weights.changed())
        self.distributed.on_main(lambda: self.checkpoints.save_best(self.progress.step, weights))
        self._is_best_unsaved = False

    def _report(self, metrics: dict[str, float]) -> None:
        """Give the dev metrics to the methods, the log and the pruner."""
        progress, score = self.progress, metrics[self.config.task.metric]
        progress.metrics = metrics
        self._tell_methods(metrics=dict(metrics))
        self._seed_all_processes_alike(_AFTER_EVALUATION)
        self.hooks.call("after_evaluation")
        self._log({"dev": metrics})
        log.info("Update %d of %d: dev %s %.2f", progress.step, self.total, self.config.task.metric, score)
        pruner, done = self.pruner, progress.step / self.total
        if pruner and not self._finished() and self.distributed.on_main(lambda: pruner(done, score)):
            raise Pruned

    def _finished(self) -> bool:
        patience = self.settings.patience or math.inf
        return self.progress.step >= self.last or self.progress.stale_evaluations >= patience

    def _obey_stop_request(self) -> None:
        if signal_number := self.distributed.all_reduce_max(self.stop.signal_number):
            raise Interrupted(signal_number)

    def _check_overflows(self) -> None:
        progress, allowed = self.progress, _OVERFLOWS_ALLOWED[self.distributed.precision]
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

    def _log(self, values: dict[str, Any] | None = None) -> None:
        """Write what the methods have logged, and then `values`. Processes meet here only if there are `values`."""
        entries = [*self._take_entries(), *([{"step": self.progress.step, **values}] if values else [])]
        lines = [json.dumps(entry) + "\n" for entry in entries]
        self.progress.log += lines

        def append() -> None:
            try:
                with self.folder.metrics_file.open("a", encoding="utf-8", newline="\n") as file:
                    file.writelines(lines)
            except OSError as error:
                raise cannot_write(self.folder.metrics_file, error) from error

        if values:
            self.distributed.on_main(append)
        elif lines and self.distributed.is_main:
            append()
        if self.tracker:
            for entry in entries:
                self.tracker.log(entry)

    def _take_entries(self) -> list[dict[str, Any]]:
        entries = [entry for task in self.tasks for entry in task.state.entries]
        for task in self.tasks:
            task.state.entries.clear()
        return entries

    def _save(self) -> None:
        started = time.perf_counter()
        if self._is_best_unsaved:
            self._save_best()
        self._check_overflows()
        self._log()
        scaler = self.distributed.accelerator.scaler
        self.progress.scaler = {} if scaler is None else scaler.state_dict()
        self.progress.elapsed = self.earlier_seconds + time.perf_counter() - self._started
        methods = self.hooks.state_dicts()
        components: dict[str, Any] = {
            "optimizer": None if self._finished() else self.optimizer.state_dict(),
            "methods": gather_distinct(methods, self.distributed) if self.traits.state_per_process else [methods],
            "frozen": self.weights.frozen(),
        }
        self.progress.differs_by_process |= len(components["methods"]) > 1
        for key, sampler in self._sampled().items():
            components[key] = sampler.epoch, torch.from_numpy(sampler.order)
        checkpoint = Checkpoint(self.progress, *self.placement.gather((self.weights.changed(), components)))
        self.distributed.on_main(self._before_save)
        self.distributed.on_main(lambda: self.checkpoints.save(checkpoint))
        now = time.perf_counter()
        self._next_save = now + max(60 * self.settings.save_minutes, (now - started) / _MOST_SPENT_ON_SAVING)

    def _sampled(self) -> dict[str, BatchSampler]:
        """By their key in a checkpoint, those whose order may depend on the methods' state when their epoch began."""
        keys = ["order", *(f"order of {task.name}" for task in self.tasks[1:])]
        return {key: task.sampler for key, task in zip(keys, self.tasks, strict=True) if task.sampler.sample}

    def _resume(self) -> None:
        if saved := self.placement.read(self.checkpoints.newest):
            self.progress, weights, components = saved
            self._tell_methods(step=self.progress.step, metrics=dict(self.progress.metrics))
            if self.progress.step:
                self._tell_methods(task=self.tasks[self.mixture[self.progress.step - 1][0]].name)
            self.earlier_seconds = self.progress.elapsed
            self._take_entries()  # what `setup` logged is in the saved log
            self.weights.restore(weights)
            if self.traits.changes_what_trains:
                self.weights.set_frozen(components["frozen"])
            for key, sampler in self._sampled().items():
                if key in components:
                    sampler.epoch, order = components[key]
                    sampler.order = self.placement.place(order, None).numpy()
            if components["optimizer"]:
                self.optimizer.load_state_dict(components["optimizer"], self.placement.place)
            if (scaler := self.distributed.accelerator.scaler) is not None and self.progress.scaler:
                scaler.load_state_dict(self.progress.scaler)
            by_rank = tree_map_only(Tensor, lambda tensor: self.placement.place(tensor, None), components["methods"])
            if len(by_rank) not in (1, self.distributed.world_size):
                raise UserError(
                    f"A method of this run keeps another state in each of its {len(by_rank)} processes. "
                    f"Resume it with train.processes={len(by_rank)}, or some of that state would be lost."
                )
            self.hooks.load_state_dicts(by_rank[self.distributed.rank % len(by_rank)])
            log.info("Resuming after update %d of %d.", self.progress.step, self.total)
        precision, used = self.distributed.precision, self.progress.precisions
        if not used or used[-1][1] != precision:
            used.append((self.progress.step, precision))
        self.progress.emulated = not has_precision(precision)
        self.hooks.state_dicts()  # a state that cannot be saved should not wait for the first checkpoint
        # Lines logged after the checkpoint are about to be logged again.
        self.distributed.on_main(lambda: write_text(self.folder.metrics_file, "".join(self.progress.log)))
        if self.tracker:
            self.tracker.start([json.loads(line) for line in self.progress.log])

    def _finish(self) -> None:
        """Put the weights to keep into the model: the best on dev, or else the last as an evaluation would see them."""
        best = self.progress.best_step
        if best is not None and not self._is_best_unsaved and (best != self.progress.step or self.hooks.methods):
            self.weights.restore(self.placement.read(lambda: self.checkpoints.best(best)))
        elif self.hooks.has("evaluating"):
            with self.hooks.evaluating():
                kept = {name: tensor.detach().clone() for name, tensor in self.weights.changed().items()}
            self.weights.restore(kept, is_placed=True)
        self._seed_all_processes_alike(_FINISH)
        self.hooks.call("finish")
        self._log()
        has_moved_on = best != self.progress.step or self.hooks.has("finish") or self.hooks.has("evaluating")
        if self.traits.may_do_anything and has_moved_on:
            self.best_evaluation = None  # more may have changed since than the weights that came back
