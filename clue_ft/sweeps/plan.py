"""A dry run of a training command: its jobs, what has become of each, and what the rest will cost."""

import logging
from dataclasses import dataclass
from statistics import median

from clue_ft.config.overrides import hydra_session
from clue_ft.results.folder import RunFolder
from clue_ft.results.result import read_result
from clue_ft.results.status import saved_step, status_of
from clue_ft.sweeps.cost import Cost, Workload
from clue_ft.sweeps.survey import Draft, Invalid, Survey, quietly
from clue_ft.training.precision import device_type, resolve_precision
from clue_ft.utils.errors import UserError

_LONG_ENOUGH = 5  # seconds of training, for a finished run to tell the speed


@dataclass
class Job:
    name: str
    state: str  # as `status` has it; or new, waiting (for a first stage) or invalid
    folder: RunFolder | None = None
    cost: Cost | None = None
    left: float = 1  # the share that is still to do
    slowness: float | None = None  # of a finished run on this kind of device: its time over the estimate
    cause: str = ""

    def seconds(self, slowness: float) -> float:
        if self.cost is None or not self.left:
            return 0
        return (self.cost.train_seconds * self.left + self.cost.other_seconds) * slowness


def plan(overrides: list[str]) -> list[Job]:
    jobs: dict[object, Job] = {}  # by folder where that is known, since several may lead to one
    inputs = workload = None  # of the last family of jobs
    with quietly(logging.WARNING), hydra_session():
        for draft in Survey().jobs(overrides):
            if isinstance(draft, Invalid):
                jobs[len(jobs)] = Job(draft.name, "invalid", cause=draft.cause)
                continue
            try:
                if workload is None or draft.inputs is not inputs:
                    workload = Workload(draft.config, draft.inputs)
                    inputs = draft.inputs
                job = _job(draft, workload)
            except UserError as error:
                job = Job(draft.name, "invalid", cause=str(error))
            waiting = repr(draft.config) if draft.is_stage else len(jobs)
            jobs.setdefault(job.folder.path if job.folder else waiting, job)
    return list(jobs.values())


def measured_slowness(jobs: list[Job]) -> tuple[float, int]:
    """The factor by which finished jobs correct the estimates, and their number."""
    factors = [job.slowness for job in jobs if job.slowness]
    return median(factors or [1.0]), len(factors)


def _job(draft: Draft, workload: Workload) -> Job:
    name, config, folder = draft.name, draft.config, draft.folder
    cost = workload.cost(config.train)
    if folder is None:
        return Job(name, "waiting", cost=cost)
    if draft.is_stage and folder.finished and not folder.model.is_dir():
        return Job(name, "new", folder, cost, cause="its weights were removed")
    if not folder.config_file.is_file():
        return Job(name, "new", folder, cost)
    status = status_of(folder)
    job = Job(name, status.state, folder, cost, cause=status.cause)
    if status.state == "finished":
        result = read_result(folder)
        job.left = 0
        same_kind = (result.device == "cpu", result.precision) == (
            device_type() == "cpu",
            resolve_precision(config.train.precision),
        )
        if same_kind and result.tokens_per_second and result.train_seconds >= _LONG_ENOUGH:
            job.slowness = cost.tokens / result.tokens_per_second / cost.train_seconds
    elif status.total:
        job.left = max(1e-9, 1 - (status.step or 0 if status.state == "running" else saved_step(folder)) / status.total)
    return job
