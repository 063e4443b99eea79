"""Checking all of a sweep's jobs before the first one trains. Importing this module imports torch."""

import logging

from clue_ft.pipeline.build import load_head
from clue_ft.pipeline.inputs import Inputs
from clue_ft.pipeline.parts import prepare
from clue_ft.sweeps.survey import Draft, Invalid, Survey, quietly
from clue_ft.training.seeds import keeping_random_state
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.values import group_by

log = logging.getLogger(__name__)


def check_jobs(overrides: list[str]) -> None:
    """Raises UserError with every job that its settings, data, plug-ins or model would stop. Needs a Hydra session."""
    log.info("Checking every job before the first starts.")
    checker = _Checker()
    with quietly(logging.ERROR), keeping_random_state():  # each job gives its own warnings when it runs
        faults = [fault for job in Survey().jobs(overrides) if (fault := checker.fault_of(job))]
    if faults:
        causes = group_by(dict.fromkeys(faults), lambda fault: fault.cause)
        lines = [f"  {some(fault.name for fault in alike)}: {cause}" for cause, alike in causes.items()]
        raise UserError("No job was started, since these cannot run:\n" + "\n".join(lines))


class _Checker:
    def __init__(self) -> None:
        self._last: tuple[Inputs | None, str | None] = None, None  # a family's inputs, and its fault
        self._masked_models: set[str] = set()

    def fault_of(self, job: Draft | Invalid) -> Invalid | None:
        if isinstance(job, Invalid):
            return job
        if job.folder and job.folder.finished:
            return None
        if job.inputs is not self._last[0]:
            self._last = job.inputs, self._try(job)
        cause = self._last[1]
        return Invalid(job.name, cause) if cause else None

    def _try(self, job: Draft) -> str | None:
        """Loads no weights, but for a pretrained masked-LM head, whose lack only they can show."""
        config, inputs = job.config, job.inputs
        try:
            prepare(config, inputs)
            head = load_head(config, inputs.checkpoint, inputs.example, inputs.plugins)
            if inputs.head_traits.needs == "masked_lm" and (model := repr(config.model)) not in self._masked_models:
                head.build(head.backbone)
                self._masked_models.add(model)
        except UserError as error:
            return str(error)
        return None
