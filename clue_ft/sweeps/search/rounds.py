"""Training a round of a search's attempts: here, one after another, or side by side through a Hydra launcher."""

import logging
import os
import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig

from clue_ft.config.overrides import hydra_session
from clue_ft.launch.gpus import Pool, free_gpus
from clue_ft.launch.job import Draft, Job
from clue_ft.sweeps.search.ledger import TRIAL, Attempt
from clue_ft.sweeps.search.request import Request, key_of, merged
from clue_ft.sweeps.search.trials import Trials
from clue_ft.sweeps.sharing import gpu_pool
from clue_ft.sweeps.sweep import enter_job, refuse_sharing
from clue_ft.training.devices import list_cards
from clue_ft.utils.environment import OUT_OF_TIME, until
from clue_ft.utils.errors import Interrupted, UserError, cause_of, first_line

_MOST_QUEUED = 16  # on a cluster, so that a round's results can still guide the next

log = logging.getLogger(__name__)


class Launcher:
    """With several free GPUs, or several jobs for each, it is joblib unless the command names another."""

    def __init__(self, request: Request, drafts: Sequence[Draft]) -> None:
        self._request = request
        self.name = request.launcher
        if request.jobs_per_gpu != 1:
            refuse_sharing(request.jobs_per_gpu, self.name)
        if self.name == "basic" and list_cards() and len(free_gpus(needed=1)) > (request.jobs_per_gpu == 1):
            self.name = "joblib"
        self.pool = gpu_pool(request.jobs_per_gpu, lambda: drafts) if self.name == "joblib" else None
        self.jobs = 1  # at a time
        self.slowdown = 1  # of a job, by those on the same device
        if self.pool:
            asked = request.launcher_settings["n_jobs"] or -1
            self.jobs = asked if asked > 0 else max(1, self.pool.jobs // (drafts[-1].config.train.processes or 1))
            self.slowdown = self.pool.jobs_per_gpu if self.pool.gpus else self.jobs
        elif not self.is_local:
            self.jobs = min(request.launcher_settings["array_parallelism"] or _MOST_QUEUED, _MOST_QUEUED)

    @property
    def is_local(self) -> bool:
        """Whether this machine's speed is that of the jobs."""
        return self.name in ("basic", "joblib", "submitit_local")

    def train(self, orders: Sequence["Order"]) -> list[Attempt]:
        """Returns each attempt as it has ended."""
        worker = _Worker(self._request, orders, self.name, self.pool, os.getpid())
        if self.name == "basic":
            return list(map(worker.train, orders))
        words = [text for text in self._request.pinned if key_of(text) != "task"]
        words += [f"hydra/launcher={self.name}", *([f"hydra.launcher.n_jobs={self.jobs}"] if self.pool else [])]
        # Hydra launches the values of a sweep, so the jobs' numbers are swept.
        sweep = ["hydra.mode=MULTIRUN", "hydra.sweeper.params=null", f"+order=range({len(orders)})"]
        with hydra_session():
            hydra: Any = GlobalHydra.instance().hydra
            try:
                batches = hydra.multirun("config", worker, [*self._request.spelled(merged(words)), *sweep], False)
            except RuntimeError as error:
                cure = "The same command goes on with the search."
                raise UserError(f"{self.name} has refused or lost a job: {first_line(error)} {cure}") from error
        return [returned.return_value for batch in batches for returned in batch]


@dataclass
class Order:
    attempt: Attempt
    words: list[str]  # that pick its task
    search: str  # its name
    number: int  # among the search's attempts
    deadline: float | None  # by `time.time`, at which it saves and stops


@dataclass
class _Worker:
    """What Hydra calls for each order. Launchers pickle it, and call it in other processes."""

    request: Request
    orders: Sequence[Order]
    launcher: str
    pool: Pool | None
    search_pid: int

    def __call__(self, composed: DictConfig) -> Attempt:
        return self.train(self.orders[composed.order])

    def train(self, order: Order) -> Attempt:
        started = time.monotonic()
        ended = order.attempt
        try:
            enter_job(self.launcher, self.search_pid)
            with until(order.deadline):
                ended = self._train(order)
        except Interrupted as stop:
            if stop.signal_number != OUT_OF_TIME:
                raise
        except Exception as error:
            ended = replace(ended, state="failed", cause=cause_of(error))
            log.warning("%s", ended.cause if isinstance(error, UserError) else traceback.format_exc())
        return replace(ended, seconds=ended.seconds + time.monotonic() - started)

    def _train(self, order: Order) -> Attempt:
        attempt, request = order.attempt, self.request
        job = Job(
            request.configure(merged(order.words, attempt.recipe, [f"seed={attempt.seed}"])),
            isolated=self.launcher != "basic",
            gpu_pool=self.pool,
            waits=True,
        )
        job.config.tracker.group = job.config.tracker.group or order.search
        if attempt.move != TRIAL:
            return replace(attempt, state="finished", run=job.run().path.name)
        with hydra_session():
            trials = Trials.around(request, order.words, attempt.recipe, job)
            values, folder = trials.one(order.search, order.number)
        attempt = replace(attempt, recipe=merged(attempt.recipe, values))
        return replace(attempt, state="finished", run=folder.path.name) if folder else replace(attempt, state="pruned")
