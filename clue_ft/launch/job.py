"""A job: one run and the first stages that it needs. Commands, sweeps, searches and `finetune` all train through it."""

import logging
import signal
import time
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from filelock import FileLock

from clue_ft.config.schema import Config
from clue_ft.data.splits import load_split
from clue_ft.launch.gpus import Pool, allocate
from clue_ft.launch.processes import supervise
from clue_ft.launch.stages import check_stages, stage_objects, through_stages
from clue_ft.pipeline.inputs import Inputs, SplitLoader, load_inputs
from clue_ft.pipeline.run_folder import choose_folder
from clue_ft.plugins.plugin import Plugins
from clue_ft.results.folder import RunFolder
from clue_ft.training.signals import requeue_signal
from clue_ft.utils.environment import OUT_OF_TIME, is_main_process, world_size
from clue_ft.utils.errors import Busy, GpuFull, Interrupted
from clue_ft.utils.files import cannot_write, digest, remove

if TYPE_CHECKING:
    from clue_ft.heads.base import Head
    from clue_ft.training.trainer import Pruner

_POLL_SECONDS = 0.5
_LONGEST_PAUSE = 60
_REQUEUE_SECONDS = 5

log = logging.getLogger(__name__)


class Draft(NamedTuple):
    """One of a job's runs, as it would be trained."""

    name: str  # what it is to the job: empty for the job's own run
    config: Config
    inputs: Inputs
    folder: RunFolder | None  # None until its first stages have finished, since a run's name covers its weights
    is_stage: bool = False

    @property
    def is_done(self) -> bool:
        """Whether nothing is left to train. A first stage must also still have its weights."""
        if self.folder is None or not self.folder.finished:
            return False
        return not self.is_stage or self.folder.model.is_dir()


@dataclass(frozen=True)
class Job:
    config: Config
    objects: Plugins = field(default_factory=dict)  # the plug-ins that were passed to `finetune`
    pruner: "Pruner | None" = None  # asked after each evaluation of the job's own run
    isolated: bool = False  # train in new processes, whose crash this one survives
    gpu_pool: Pool | None = None  # the GPUs that a parallel sweep shares out; it implies `isolated`
    waits: bool = False  # for another command that is training the same run, in place of raising Busy

    def run(self) -> RunFolder:
        """Train the first stages and then the job's own run. Each is skipped if finished, and resumed if begun."""
        if self.config.train.tapt or self.config.train.transfer:  # a fault should not wait for the stages before it
            check_stages(self.config, self.objects)
            check_run(self.config, load_inputs(self.config, self.objects))
        config = through_stages(self.config, self._train_stage, self.objects)
        return replace(self, config=config)._train()

    def drafts(self, load: SplitLoader = load_split) -> list[Draft]:
        """List the runs that `run` would train, the job's own last. Nothing is trained or written."""
        drafts: list[Draft] = []

        def add(name: str, config: Config, is_stage: bool = False) -> Draft:
            inputs = load_inputs(config, stage_objects(config, self.objects) if is_stage else self.objects, load)
            has_weights = all(draft.is_done for draft in drafts if draft.is_stage)
            drafts.append(Draft(name, config, inputs, choose_folder(config, inputs) if has_weights else None, is_stage))
            return drafts[-1]

        def add_stage(stage: Config, name: str) -> RunFolder | None:
            draft = add(f"first stage {name}", stage, is_stage=True)
            return draft.folder if draft.is_done else None

        config = through_stages(self.config, add_stage, self.objects)
        if config.data.train_on_dev and config.data.limit_dev != 0 and config.train.stop_at is None:
            # A final fit first trains its recipe without dev, to see where to stop.
            add("with dev held out", replace(config, data=replace(config.data, train_on_dev=False)))
        add("", config)
        return drafts

    def _train_stage(self, stage: Config, name: str) -> RunFolder:
        log.info("First stage: %s.", name)
        job = replace(self, config=stage, objects=stage_objects(stage, self.objects), pruner=None)
        with _stage_lock(stage) if is_main_process() else nullcontext():
            folder = job._train()
            if folder.model.is_dir():
                return folder
            log.warning("Training %s again, since its weights were removed and are needed now.", folder.path)
            if is_main_process():
                with folder.locked():
                    remove(folder.result_file)
            return job._train()

    def _train(self) -> RunFolder:
        """Train this config as it stands, and try again after whatever only delays it."""
        pause = _POLL_SECONDS
        while True:
            try:
                return RunFolder(self._start())
            except Interrupted as stop:  # by now the run has saved its state
                _requeue_or_go_on(stop)
            except GpuFull:
                log.warning("Out of memory beside other jobs. Waiting for a whole GPU, to go on from the last save.")
                return replace(self, gpu_pool=self.gpu_pool and self.gpu_pool._replace(whole=True))._train()
            except Busy:
                if not self.waits or world_size() > 1:
                    raise
                self._wait_for_other_command(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)  # the lock may be that of a run which this one needs

    def _start(self) -> Path:
        with allocate(self.config.train.processes, self.isolated, self.gpu_pool) as workers:
            if workers:
                return supervise(self.config, workers, self.pruner, self.objects)
        from clue_ft.pipeline.run import run  # which imports torch

        return run(self.config, self.pruner, self.objects)

    def _wait_for_other_command(self, pause: float) -> None:
        """Its result is ours too, and if it dies we take over."""
        log.info("Waiting for another command, which is training the same run.")
        folder = choose_folder(self.config, load_inputs(self.config, self.objects))
        time.sleep(pause)
        while folder.is_locked():
            time.sleep(_POLL_SECONDS)


def check_run(config: Config, inputs: Inputs) -> "Head":
    """Raise any fault in a run's data, plug-ins or head that shows without loading weights. Returns the head."""
    from clue_ft.pipeline.build import load_head  # which imports torch
    from clue_ft.pipeline.other_tasks import about_auxiliary, serving
    from clue_ft.pipeline.parts import prepare
    from clue_ft.training.seeds import keeping_random_state

    with keeping_random_state():
        prepare(config, inputs)
        for name, other in inputs.auxiliary.items():
            with about_auxiliary(name):
                load_head(serving(config, other.config), inputs.checkpoint, other.example, other.plugins)
        return load_head(config, inputs.checkpoint, inputs.example, inputs.plugins)


def _stage_lock(stage: Config) -> FileLock:
    """Of parallel jobs that need the same stage, one trains it. The others wait, and then find it finished."""
    key = digest([stage.task.name, stage.head["name"], stage.data.split, stage.model.name])
    file = Path(stage.output_dir) / ".sweep" / f"stage-{key}.lock"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(file, error) from error
    return FileLock(file)


def _requeue_or_go_on(stop: Interrupted) -> None:
    """Return if training should go on. Outside submitit's jobs, every signal ends the job."""
    requeue = requeue_signal()
    if requeue is None or stop.signal_number in (signal.SIGINT, OUT_OF_TIME):
        raise stop
    if stop.signal_number == requeue:
        signal.raise_signal(requeue)  # now for submitit's handler, which queues the job again and exits
        if not is_main_process():
            time.sleep(_REQUEUE_SECONDS)  # Slurm may end all tasks when one fails, before the first has requeued
        raise stop
    # Slurm sends SIGTERM ahead of a preemption. A job that ended now would never be queued again.
    log.info("Going on after SIGTERM, as submitit's jobs do.")
