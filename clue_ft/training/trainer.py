"""The training loop: update, log, evaluate and save, until the steps or the patience run out."""

import json
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from clue_ft.config.schema import Config
from clue_ft.methods.base import Method, State
from clue_ft.results.folder import RunFolder
from clue_ft.training.batching import BatchSampler, FixedCut, Prefetcher, TokenBudget, is_out_of_memory
from clue_ft.training.checkpoints import Checkpoint, Checkpoints, TrainerProgress, gather_distinct
from clue_ft.training.coupling import couples_examples
from clue_ft.training.gradients import GradientComputer
from clue_ft.training.hooks import Hooks
from clue_ft.training.optimizer import Optimizer, OptimizerFactory, default_groups
from clue_ft.training.precision import has_precision
from clue_ft.training.predictor import Diverged, Evaluation, Evaluator, Predictor
from clue_ft.training.schedule import evaluation_interval, make_schedule, total_updates
from clue_ft.training.seeds import seed_everything, seed_from
from clue_ft.training.sharding import Replicated, Sharded
from clue_ft.training.state_dicts import Tensors
from clue_ft.training.tracking import Tracker
from clue_ft.utils.errors import Interrupted, Pruned, UserError
from clue_ft.utils.files import cannot_write, write_text
from clue_ft.utils.progress import progress_bar

Pruner = Callable[[float, float], bool]  # the share of updates done, and the dev score there -> whether to give up

log = logging.getLogger(__name__)

# Updates in a row with a gradient that is not finite. Under fp16 the loss scale needs some to find its level.
_OVERFLOWS_ALLOWED = {"fp32": 3, "bf16": 3, "fp16": 25}
# In a seed's key, in place of the rank: hooks that run in every process must draw the same numbers in each.
_BEFORE_BATCH, _BEFORE_STEP, _AFTER_EVALUATION, _FINISH = range(2**31, 2**31 + 4)


@dataclass
class Components:
    """What the trainer is given besides the model and the data."""

    methods: dict[str, Method] = field(default_factory=dict)
    optimizer: OptimizerFactory | None = None
    schedule: Callable[[int, int], Any] | None = None
    # Whether a user's code can reach the model. It may call it in any way, and change or unfreeze any weight.
    has_user_code: bool = False
    stop_at: float | None = None  # a share of the updates
    before_save: Callable[[], None] = lambda: None  # in the main process, for records that a resumed run needs


class Trainer:
    """Every process makes the same decisions from the same numbers, so none is left waiting for another."""

    def __init__(
        self,
        config: Config,
        predictor: Predictor,
        sampler: BatchSampler,
        components: Components,
        folder: RunFolder,
        dev: Evaluator | None = None,
        tracker: Tracker | None = None,
        pruner: Pruner | None = None,
    ) -> None:
        self.config, self.settings, self.sampler, self.folder = config, config.train, sampler, folder
        self.model, self.distributed, self.stop = predictor.model, predictor.distributed, predictor.stop
        self.dev, self.tracker, self.pruner = dev, tracker, pruner
        self.total = total_updates(self.settings, sampler.per_epoch)
        self.last = min(self.total, max(1, round(self.total * (components.stop_at or 1))))
        self._before_save = components.before_save
        self.schedule = make_schedule(self.settings, self.total, components.schedule)

        module, self._has_user_code = self.model.module, components.has_user_code
        self.state = State(module, self.model.head, self.model.backbone, self.total, self.distributed.is_main)
        self.hooks = Hooks(components.methods, self.state)
        for method in components.methods.values():
            seed_everything(config.seed)
            method.setup(self.state)
        # With any modules that a method has added, and before the optimizer, which would else hold stale weights.
        self.placement = (Sharded if predictor.is_sharded else Replicated)(self.distributed)
        self.placement.place_model(module, self.model.backbone.config.num_hidden_layers)
        self._parameters = {name: p for name, p in module.named_parameters() if p.requires_grad or self._has_user_code}
        groups = self.hooks.param_groups(default_groups(self._parameters.values(), self.settings))
        scaler = self.distributed.accelerator.scaler
        self.optimizer = Optimizer(self._parameters, groups, self.settings, scaler, components.optimizer)
        self.state.optimizer = self.optimizer.inner

        budget = self._budget(predictor)
        self.gradients = GradientComputer(predictor, self.hooks, sampler, budget, use_ddp=not self._has_user_code)
        ahead = not (self._has_user_code and (self.hooks.has("transform") or self.hooks.has("extend_batch")))
        self.batches = Prefetcher(
            sampler, budget, self.distributed, self.hooks.extend_batch, ahead, predictor.is_sharded
        )
        self.checkpoints = Checkpoints(folder.checkpoints, in_background=self.distributed.device.type == "cuda")
        self.progress = TrainerProgress()
        self.best_evaluation: Evaluation | None = None  # unknown if it came before a resume
        self.earlier_seconds, self._started = 0.0, time.perf_counter()  # the former is what came before a resume
        self._unchecked: list[Tensor] = []  # whether each recent update overflowed, still on the device

    def _budget(self, predictor: Predictor) -> TokenBudget:
        """How a batch is cut into micro-batches."""
        if size := self.settings.micro_batch_size:
            return FixedCut(size)
        if not (self._has_user_code and self.total and self.settings.batch_size > 1):
            return predictor.budget
        users = {key: method for key, method in self.hooks.methods.items() if not key.startswith("train.")}
        if not self.distributed.all_reduce_max(couples_examples(predictor, self.sampler, users, self.state)):
            return predictor.budget
        log.info(
            "Your loss depends on which examples share a pass, so each batch goes through whole%s.",
            ", in one process" if self.distributed.world_size > 1 else "",
        )
        return FixedCut(None)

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
                    self._log({"loss": mean if math.isfinite(mean) else None, "lr": lr})
                    self._check_overflows()
                else:
                    self._log()
                progress.seconds += time.perf_counter() - started
                if logged:
                    bar.set_postfix_str(f"{progress.tokens / progress.seconds:,.0f} tok/s, loss {mean:.3f}", False)
                bar.update()
                self._obey_stop_request()
                self._evaluate_if_due()
                if progress.step % settings.save_every == 0 or self._finished():
                    self._save()
        self.distributed.on_main(self.checkpoints.wait)  # so that every process hears of a failed write
        self._obey_stop_request()

    def update(self) -> tuple[Tensor, float]:
        """One optimizer step. Returns this process's part of the mean loss, still on the device, and the rate."""
        step, share, loss = self.progress.step, self.schedule(self.progress.step), None
        while loss is None:
            self._seed_all_processes_alike(_BEFORE_BATCH)
            batch = self.batches[step]
            seed_from(self.config.seed, step, self.distributed.rank)
            loss = self.gradients.accumulate(batch, self.optimizer.parameters)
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
        self.progress.step = self.state.step = step + 1
        self.hooks.call("after_step")
        return loss, self.optimizer.peak_lr * share

    def _seed_all_processes_alike(self, moment: int) -> None:
        if self._has_user_code:
            seed_from(self.config.seed, self.progress.step, moment)

    def _evaluate_if_due(self) -> None:
        progress, every = self.progress, evaluation_interval(self.settings, self.sampler.per_epoch, self.total)
        due = progress.step > 0 and (progress.step % every == 0 or progress.step == self.last)
        if self.dev is None or not due or progress.evaluated_step == progress.step:
            return
        self._check_overflows()
        with self.hooks.evaluating():
            evaluation = self.dev.evaluate()
            score = evaluation.metrics[self.config.task.metric]
            progress.evaluated_step = progress.step
            progress.stale_evaluations += 1
            if progress.best_score is None or score > progress.best_score:
                weights = self.placement.gather(self._weights())
                self.distributed.on_main(lambda: self.checkpoints.save_best(progress.step, weights))
                progress.best_step, progress.best_score, progress.stale_evaluations = progress.step, score, 0
                self.best_evaluation = evaluation
        progress.metrics, self.state.metrics = evaluation.metrics, dict(evaluation.metrics)
        self._seed_all_processes_alike(_AFTER_EVALUATION)
        self.hooks.call("after_evaluation")
        self._log({"dev": evaluation.metrics})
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
        entries = [*self.state.entries, *([{"step": self.progress.step, **values}] if values else [])]
        self.state.entries.clear()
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

    def _save(self) -> None:
        self._check_overflows()
        self._log()
        scaler = self.distributed.accelerator.scaler
        self.progress.scaler = {} if scaler is None else scaler.state_dict()
        self.progress.elapsed = self.earlier_seconds + time.perf_counter() - self._started
        methods = self.hooks.state_dicts()
        components = {
            "optimizer": None if self._finished() else self.optimizer.state_dict(),
            # A user's method may hold another state in each process.
            "methods": gather_distinct(methods, self.distributed) if self._has_user_code else [methods],
            "frozen": [name for name, parameter in self._parameters.items() if not parameter.requires_grad],
        }
        checkpoint = Checkpoint(self.progress, *self.placement.gather((self._weights(), components)))
        self.distributed.on_main(self._before_save)
        self.distributed.on_main(lambda: self.checkpoints.save(checkpoint))

    def _resume(self) -> None:
        if saved := self.placement.read(self.checkpoints.newest):
            self.progress, weights, components = saved
            self.state.step, self.state.metrics = self.progress.step, dict(self.progress.metrics)
            self.earlier_seconds = self.progress.elapsed or self.progress.seconds  # 2f7c066 saved the latter alone
            self.state.entries.clear()  # what `setup` logged is in the saved log
            self._set_weights(weights)
            for name, parameter in self._parameters.items() if self._has_user_code else ():
                parameter.requires_grad_(name not in components["frozen"])
            if components["optimizer"]:
                self.optimizer.load_state_dict(components["optimizer"], self.placement.place)
            if (scaler := self.distributed.accelerator.scaler) is not None and self.progress.scaler:
                scaler.load_state_dict(self.progress.scaler)
            by_rank = tree_map_only(Tensor, lambda tensor: self.placement.place(tensor, None), components["methods"])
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
        if best is not None and (best != self.progress.step or self.hooks.methods):
            self._set_weights(self.placement.read(lambda: self.checkpoints.best(best)))
        elif self.hooks.has("evaluating"):
            with self.hooks.evaluating():
                kept = {name: tensor.detach().clone() for name, tensor in self._weights().items()}
            self._set_weights(kept, is_placed=True)
        self._seed_all_processes_alike(_FINISH)
        self.hooks.call("finish")
        self._log()
        has_moved_on = best != self.progress.step or self.hooks.has("finish") or self.hooks.has("evaluating")
        if self._has_user_code and has_moved_on:
            self.best_evaluation = None  # a user's code may have changed more since than the weights that came back

    def _weights(self) -> Tensors:
        """All that training may change: the parameters, and buffers such as a batch norm's."""
        persistent = self.model.module.state_dict().keys()
        return self._parameters | {
            name: buffer for name, buffer in self.model.module.named_buffers() if name in persistent
        }

    @torch.no_grad()
    def _set_weights(self, saved: Tensors, is_placed: bool = False) -> None:
        for name, tensor in self._weights().items():
            if name in self._parameters or name in saved:  # release 2f7c066 saved no buffers
                tensor.copy_(saved[name] if is_placed else self.placement.place(saved[name], tensor))
