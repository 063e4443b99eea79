"""A Hydra sweep under any launcher, in which no job's failure stops another."""

import logging
import os
import threading
import time
import traceback
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig

from clue_ft.config.schema import Config
from clue_ft.config.validation import check_jobs_per_gpu
from clue_ft.launch.gpus import Pool, free_gpus
from clue_ft.launch.job import Job
from clue_ft.launch.packing import noting_earlier_zip, submit_if_asked
from clue_ft.launch.series import free_last_job, series_of_jobs
from clue_ft.pipeline.configure import to_config
from clue_ft.reports.summary import compare, summarize
from clue_ft.results.folder import RunFolder
from clue_ft.results.status import record_job
from clue_ft.sweeps.grid import compose_sweep, count_jobs, products
from clue_ft.sweeps.preflight import check_jobs, valid_runs
from clue_ft.sweeps.sharing import gpu_pool
from clue_ft.sweeps.weights import WeightKeeper
from clue_ft.utils.console import set_up_console
from clue_ft.utils.environment import adopt_launcher, is_main_process, world_size
from clue_ft.utils.errors import UserError, cause_of, first_line
from clue_ft.utils.files import cannot_write, digest

log = logging.getLogger(__name__)


class Done(NamedTuple):
    config: Config
    folder: RunFolder


class Failed(NamedTuple):
    overrides: list[str]
    cause: str


def run_sweep(overrides: list[str]) -> None:
    """Train every job, print a table of the runs, and pack them if that was asked for. Needs a Hydra session."""
    outcomes = sweep(overrides)
    done = [outcome for outcome in outcomes if isinstance(outcome, Done)]
    if not done:
        raise_failures(outcomes)
        return
    folders = list(dict.fromkeys(job.folder for job in done))
    if is_main_process() and len(folders) > 1:
        print(compare(folders))
    with noting_earlier_zip(done[0].config):
        raise_failures(outcomes)
        if is_main_process():
            submit_if_asked(done[0].config, folders)


def sweep(overrides: list[str]) -> list[Done | Failed]:
    """Needs a Hydra session. `hydra.main` would take over the command line and the reporting of errors."""
    hydra: Any = GlobalHydra.instance().hydra
    whole = compose_sweep(overrides)
    if whole.sweep.jobs_per_gpu != 1 and whole.hydra.runtime.choices["hydra/launcher"] != "joblib":
        overrides = _with_joblib(whole, overrides)
        whole = compose_sweep(overrides)
    choices = whole.hydra.runtime.choices
    launcher = choices["hydra/launcher"]
    extra = ["hydra.mode=MULTIRUN"]
    if launcher != "basic" and world_size() > 1:
        raise UserError(f"hydra/launcher={launcher} starts its own processes. Start one copy of the command.")
    pool = gpu_pool(whole.sweep.jobs_per_gpu, lambda: valid_runs(overrides)) if launcher == "joblib" else None
    if pool and whole.hydra.launcher.n_jobs == -1:
        extra.append(f"hydra.launcher.n_jobs={pool.jobs}")

    # The same command gives the same name, so the jobs of a resumed sweep join their group.
    group = os.environ.get("WANDB_RUN_GROUP") or f"{choices['experiment'] or 'sweep'}-{digest(sorted(overrides))[:6]}"
    outcomes: list[Done | Failed] = []
    parts = products(whole, overrides)
    if count_jobs(whole, parts) > 1:
        check_jobs(overrides)
    in_this_process = series_of_jobs() if launcher == "basic" else nullcontext()
    with WeightKeeper(Path(whole.hydra.sweep.dir)) as keeper, in_this_process:
        task = _Task(launcher, os.getpid(), group, pool, keeper)
        for part in parts:
            try:
                batches = hydra.multirun("config", task, [*part, *extra], False)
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


def _with_joblib(whole: DictConfig, overrides: list[str]) -> list[str]:
    """Jobs that share a GPU are parallel jobs. Without a GPU the key changes nothing."""
    refuse_sharing(whole.sweep.jobs_per_gpu, whole.hydra.runtime.choices["hydra/launcher"])
    return [*overrides, "hydra/launcher=joblib"] if free_gpus() else overrides


def refuse_sharing(jobs_per_gpu: Any, launcher: str) -> None:
    """Raise if this `sweep.jobs_per_gpu`, which is not 1, cannot be."""
    check_jobs_per_gpu(jobs_per_gpu)
    if launcher not in ("basic", "joblib"):
        raise UserError(f"sweep.jobs_per_gpu shares this machine's GPUs, so it cannot go with {launcher}.")


def _was_refused(error: RuntimeError) -> bool:
    """Whether submitit failed before it began to wait for results. The error's class is that of a lost job."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame.name for frame in frames if "submitit" in Path(frame.filename).parts]
    return bool(own) and "results" not in own


def raise_failures(outcomes: list[Done | Failed]) -> None:
    if failures := [f"  {' '.join(job.overrides)}: {job.cause}" for job in outcomes if isinstance(job, Failed)]:
        raise UserError(f"{len(failures)} of {len(outcomes)} jobs failed:\n" + "\n".join(failures))


@dataclass
class _Task:
    """What Hydra calls for each config. Launchers pickle it, and call it in other processes."""

    launcher: str
    sweep_pid: int
    group: str
    gpu_pool: Pool | None  # under joblib
    keeper: WeightKeeper

    def __call__(self, composed: DictConfig) -> Done | Failed:
        overrides = list(HydraConfig.get().overrides.task)
        record = partial(record_job, Path(HydraConfig.get().sweep.dir).parent, overrides)
        try:
            enter_job(self.launcher, self.sweep_pid)
            record(None)
            config = to_config(composed)
            config.tracker.group = config.tracker.group or self.group
            folder = Job(config, isolated=self.launcher != "basic", gpu_pool=self.gpu_pool, waits=True).run()
            if is_main_process():
                print(summarize(folder), flush=True)
                is_first_task = composed.train.transfer in (config.task.name, [config.task.name])
                may_be_first_stage = is_first_task and config.seed == Config.seed
                if not may_be_first_stage:
                    self.keeper.add(folder, config.sweep.keep_weights)
            return Done(config, folder)
        except Exception as error:
            expected = isinstance(error, UserError)
            if world_size() > 1:  # the other processes may be in the middle of this job, and cannot skip with us
                raise SystemExit(f"error: {error}") if expected else error from None
            cause = cause_of(error)
            record(cause)
            log.warning("%s", cause if expected else f"{cause}\n{traceback.format_exc()}")
            return Failed(overrides, cause)


def enter_job(launcher: str, sweep_pid: int) -> None:
    """Prepare the process in which the launcher has started a job."""
    if launcher == "basic":
        free_last_job()
        return
    adopt_launcher()
    set_up_console(quiet=not is_main_process())
    if launcher == "joblib":
        _die_with(sweep_pid)


@cache
def _die_with(parent: int) -> None:
    """joblib's workers would outlive a killed sweep, and keep its runs locked."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getpid() != parent:
        threading.Thread(target=watch, daemon=True).start()
