"""A Hydra sweep under any launcher, in which no job's failure stops another."""

import logging
import os
import threading
import time
import traceback
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig

from clue_ft.config.schema import Config
from clue_ft.launch.gpus import claim, free_gpus
from clue_ft.launch.processes import launch, supervise
from clue_ft.launch.stages import after_stages
from clue_ft.pipeline.configure import to_config
from clue_ft.pipeline.inputs import load_inputs
from clue_ft.pipeline.run_folder import choose_folder
from clue_ft.reports.summary import summarize
from clue_ft.results.folder import RunFolder
from clue_ft.results.status import record_job
from clue_ft.sweeps.grid import compose_sweep, count_jobs, products
from clue_ft.sweeps.weights import WeightKeeper
from clue_ft.utils.console import set_up_console
from clue_ft.utils.environment import adopt_launcher, is_main_process, world_size
from clue_ft.utils.errors import Busy, UserError, cause_of, first_line
from clue_ft.utils.files import cannot_write, digest

log = logging.getLogger(__name__)

_JOBS_ON_A_CPU = 2  # joblib's own default is one for each core, and BERT-base takes gigabytes
_SECONDS_BETWEEN_LOOKS = 0.5
_LONGEST_PAUSE = 60


class Done(NamedTuple):
    config: Config
    folder: Path


class Failed(NamedTuple):
    overrides: list[str]
    cause: str


def sweep(overrides: list[str]) -> list[Done | Failed]:
    """Needs a Hydra session. `hydra.main` would take over the command line and the reporting of errors."""
    hydra: Any = GlobalHydra.instance().hydra
    whole = compose_sweep(overrides)
    choices = whole.hydra.runtime.choices
    launcher, gpus, extra = choices["hydra/launcher"], [], ["hydra.mode=MULTIRUN"]
    if launcher != "basic" and world_size() > 1:
        raise UserError(f"hydra/launcher={launcher} starts its own processes. Start one copy of the command.")
    if launcher == "joblib":
        gpus = free_gpus()
        if whole.hydra.launcher.n_jobs == -1:
            extra.append(f"hydra.launcher.n_jobs={len(gpus) or _JOBS_ON_A_CPU}")

    # The same command gives the same name, so the jobs of a resumed sweep join their group.
    group = os.environ.get("WANDB_RUN_GROUP") or f"{choices['experiment'] or 'sweep'}-{digest(sorted(overrides))[:6]}"
    outcomes: list[Done | Failed] = []
    parts = products(whole, overrides)
    if count_jobs(whole, parts) > 1:
        from clue_ft.sweeps.preflight import check_jobs  # which imports torch

        check_jobs(overrides)
    with WeightKeeper(Path(whole.hydra.sweep.dir)) as keeper:
        job = _Job(launcher, os.getpid(), group, gpus, keeper)
        for part in parts:
            try:
                batches = hydra.multirun("config", job, [*part, *extra], False)
            except HydraException:  # a missing config is an OSError too
                raise
            except OSError as error:  # in Hydra's record of the sweep, since a job catches its own
                raise cannot_write(Path(error.filename or whole.hydra.sweep.dir), error) from error
            except RuntimeError as error:
                if launcher != "basic" and _was_refused(error):
                    raise UserError(f"{launcher} could not queue the jobs: {str(error).strip()}") from error
                # A launcher gives up on all its results when a node fails or a job is cancelled.
                if launcher == "basic":
                    raise
                cure = "Its other jobs may still be running. Afterwards, the same command finishes the rest."
                outcomes.append(Failed(part, f"{launcher} lost a job: {first_line(error)} {cure}"))
            else:
                outcomes += [returned.return_value for batch in batches for returned in batch]
    return outcomes


def _was_refused(error: RuntimeError) -> bool:
    """Whether submitit failed before it began to wait for results. The error's class is that of a lost job."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame.name for frame in frames if "submitit" in Path(frame.filename).parts]
    return bool(own) and "results" not in own


def raise_failures(outcomes: list[Done | Failed]) -> None:
    if failures := [f"  {' '.join(job.overrides)}: {job.cause}" for job in outcomes if isinstance(job, Failed)]:
        raise UserError(f"{len(failures)} of {len(outcomes)} jobs failed:\n" + "\n".join(failures))


@dataclass
class _Job:
    """What Hydra calls for each config. Launchers pickle it, and call it in other processes."""

    launcher: str
    sweep_pid: int
    group: str
    gpus: list[str]  # those to share out, under joblib
    keeper: WeightKeeper

    def __call__(self, composed: DictConfig) -> Done | Failed:
        words = list(HydraConfig.get().overrides.task)
        record = partial(record_job, Path(HydraConfig.get().sweep.dir).parent, words)
        try:
            if self.launcher != "basic":
                adopt_launcher()
                set_up_console(quiet=not is_main_process())
            record(None)
            config = to_config(composed)
            config.tracker.group = config.tracker.group or self.group
            folder = self._launch(after_stages(config, self._launch))
            if is_main_process():
                print(summarize(RunFolder(folder)), flush=True)
                if (composed.train.transfer, Config.seed) != (config.task.name, config.seed):  # a likely first stage
                    self.keeper.add(RunFolder(folder), config.sweep.keep_weights)
            return Done(config, folder)
        except Exception as error:
            expected = isinstance(error, UserError)
            if world_size() > 1:  # the other processes may be in the middle of this job, and cannot skip with us
                raise SystemExit(f"error: {error}") if expected else error from None
            record(cause := cause_of(error))
            log.warning("%s", cause if expected else f"{cause}\n{traceback.format_exc()}")
            return Failed(words, cause)

    def _launch(self, config: Config) -> Path:
        """Another command may be training the same run. Its result is ours too, and if it dies we take over."""
        pause = _SECONDS_BETWEEN_LOOKS
        while True:
            try:
                return self._launch_once(config)
            except Busy:
                if world_size() > 1:
                    raise
            log.info("Waiting for another command, which is training the same run.")
            folder = choose_folder(config, load_inputs(config))
            time.sleep(pause)
            while folder.is_locked():
                time.sleep(_SECONDS_BETWEEN_LOOKS)
            pause = min(2 * pause, _LONGEST_PAUSE)  # the lock may be that of a run which this one needs

    def _launch_once(self, config: Config) -> Path:
        if self.launcher != "joblib":
            return launch(config, apart=self.launcher != "basic")
        # joblib reuses its workers, and a process cannot change its GPU. One worker's crash would also end them all.
        _die_with(self.sweep_pid)
        count = config.train.processes or 1
        with claim(self.gpus, count) as gpus:
            return supervise(config, count, gpus=gpus)


@cache
def _die_with(parent: int) -> None:
    """joblib's workers would outlive a killed sweep, and keep its runs locked."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getpid() != parent:
        threading.Thread(target=watch, daemon=True).start()
