"""A dry run of a training command: its runs, what has become of each, and what the rest will cost."""

import gc
import logging
from dataclasses import dataclass

from clue_ft.config.overrides import hydra_session
from clue_ft.launch.job import Draft
from clue_ft.results.folder import RunFolder
from clue_ft.results.status import saved_step, status_of
from clue_ft.sweeps.cost import Cost, Measurement, measure
from clue_ft.sweeps.survey import Invalid, Survey, settings_without
from clue_ft.training.schedule import total_updates
from clue_ft.training.seeds import keeping_random_state
from clue_ft.utils.console import quietly
from clue_ft.utils.errors import UserError

# Runs that differ in these keys alone share one measurement. A model counts by its config.json, and not by its weights.
_SAME_SHAPE = {
    *("seed", "variant", "data.fold", "model.name", "model.path", "model.revision"),
    *("train.lr", "train.head_lr", "train.warmup", "train.weight_decay", "train.adam_epsilon", "train.label_smoothing"),
    *("train.epochs", "train.max_steps", "train.stop_at", "train.patience", "train.tapt", "train.transfer"),
    *("train.eval_every", "train.min_evaluations", "train.save_every", "train.save_minutes", "train.log_every"),
}

log = logging.getLogger(__name__)


@dataclass
class PlannedRun:
    name: str
    state: str  # as `status` has it; or new, waiting (for a first stage) or invalid
    folder: RunFolder | None = None
    left: float = 1  # the share of its updates that is still to do
    cost: Cost | None = None  # of the whole run, if some of it is left and one process can hold its model
    cause: str = ""  # why it is invalid

    @property
    def seconds_left(self) -> float:
        return self.cost.train_seconds * self.left + self.cost.other_seconds if self.cost else 0


def plan(overrides: list[str]) -> list[PlannedRun]:
    runs: dict[object, PlannedRun] = {}
    planner = Planner()
    with quietly(logging.WARNING, log), keeping_random_state(), hydra_session():
        for draft in Survey().runs(overrides):
            if isinstance(draft, Invalid):
                runs[draft] = PlannedRun(draft.name, "invalid", left=0, cause=draft.cause)
                continue
            identity = draft.folder.path if draft.folder else repr(draft.config)  # several jobs may lead to one run
            if identity not in runs:
                runs[identity] = planner.planned(draft)
    return list(runs.values())


class Planner:
    """Measures each shape of run once."""

    def __init__(self) -> None:
        self._measured: dict[object, Measurement | UserError] = {}

    def planned(self, draft: Draft) -> PlannedRun:
        run = _without_cost(draft)
        if not run.left or draft.config.train.shard:
            return run
        try:
            run.cost = self.measurement(draft).cost(draft.config.train, draft.inputs, draft.config.data.reserve)
        except UserError as error:
            return PlannedRun(run.name, "invalid", left=0, cause=str(error))
        return run

    def measurement(self, draft: Draft) -> Measurement:
        if (shape := _shape(draft)) not in self._measured:
            log.info("Timing %s.", draft.name)
            try:
                self._measured[shape] = measure(draft.config, draft.inputs)
            except UserError as error:
                self._measured[shape] = UserError(str(error))  # without the frames, which hold a model
            gc.collect()  # so that one model is in memory at a time
        if isinstance(found := self._measured[shape], UserError):
            raise found
        return found


def _without_cost(draft: Draft) -> PlannedRun:
    folder = draft.folder
    if folder is None:
        return PlannedRun(draft.name, "waiting")
    has_lost_weights = folder.finished and not draft.is_done
    if has_lost_weights or not folder.config_file.is_file():
        return PlannedRun(draft.name, "new", folder)
    status = status_of(folder)
    run = PlannedRun(draft.name, status.state, folder)
    if status.state == "finished":
        run.left = 0
    elif status.total:
        step = status.step if status.state == "running" else saved_step(folder)
        run.left = max(1e-9, 1 - (step or 0) / status.total)  # after its last update, it has yet to predict
    return run


def _shape(draft: Draft) -> object:
    file = draft.inputs.checkpoint / "config.json"
    model = file.read_bytes() if file.is_file() else file
    updates = min(total_updates(draft.config.train, per_epoch=1000), 2)  # none, or one, cannot time a longer run
    return settings_without(draft.config, _SAME_SHAPE), model, updates
