"""Checking all of a sweep's jobs before the first one trains."""

import logging

from clue_ft.launch.job import Draft
from clue_ft.sweeps.survey import Invalid, Survey
from clue_ft.utils.console import quietly
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.values import group_by

log = logging.getLogger(__name__)


def check_jobs(overrides: list[str]) -> None:
    """Raise UserError with every job that its settings, data, plug-ins or model would stop. Needs a Hydra session."""
    log.info("Checking every job before the first starts.")
    with quietly(logging.ERROR):  # each job gives its own warnings when it runs
        faults = [run for run in Survey().runs(overrides) if isinstance(run, Invalid)]
    if faults:
        causes = group_by(dict.fromkeys(faults), lambda fault: fault.cause)
        lines = [f"  {some(fault.name for fault in alike)}: {cause}" for cause, alike in causes.items()]
        raise UserError("No job was started, since these cannot run:\n" + "\n".join(lines))


def valid_runs(overrides: list[str]) -> list[Draft]:
    with quietly(logging.ERROR):
        return [run for run in Survey().runs(overrides) if isinstance(run, Draft)]
