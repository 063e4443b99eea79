"""The `tune` command, and `plan tune`."""

import time
from pathlib import Path

from clue_ft.config.overrides import hydra_session
from clue_ft.launch.series import series_of_jobs
from clue_ft.sweeps.plan import PlannedRun
from clue_ft.sweeps.search.request import Request
from clue_ft.sweeps.search.search import Search
from clue_ft.sweeps.search.trials import Trials
from clue_ft.utils.environment import adopt_launcher, world_size
from clue_ft.utils.errors import UserError


def tune(overrides: list[str], config_dir: Path | None, started: float) -> str:
    """Returns the account to show. A budget counts from `started`, by `time.monotonic`."""
    adopt_launcher()
    if world_size() > 1:
        raise UserError("Start one copy of tune, with train.processes for a trial on several GPUs.")
    request = Request(overrides, config_dir)
    with series_of_jobs():
        if not request.is_plain:
            return Search(request, started).run()
        with hydra_session():
            return Trials(overrides, config_dir).run()


def plan_search(overrides: list[str], config_dir: Path | None) -> list[PlannedRun]:
    request = Request(overrides, config_dir)
    if request.is_plain:
        raise UserError(
            "tune draws its trials as it goes. Plan one trial and multiply by tune.trials, or set tune.budget."
        )
    return Search(request, time.monotonic()).plan()
