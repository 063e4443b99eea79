"""One run: read its inputs, find its folder, and then skip it, resume it or begin it."""

import logging
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path

from clue_ft.backbones.checkpoint import code_fingerprint
from clue_ft.backbones.checks import doubt
from clue_ft.backbones.linear import matmul_library
from clue_ft.config.schema import Config
from clue_ft.data.splits import load_split
from clue_ft.pipeline.build import load_predictors
from clue_ft.pipeline.execution import Execution
from clue_ft.pipeline.final_fit import choice_of_dev
from clue_ft.pipeline.inputs import Inputs, SplitLoader, load_inputs
from clue_ft.pipeline.parts import prepare
from clue_ft.pipeline.run_folder import choose_folder
from clue_ft.plugins.loading import NO_OBJECTS
from clue_ft.plugins.plugin import Plugins
from clue_ft.plugins.readings import watching
from clue_ft.results.folder import RunFolder, is_run
from clue_ft.results.naming import run_name
from clue_ft.results.result import read_result
from clue_ft.results.sources import SourceRecorder
from clue_ft.results.status import StatusFile
from clue_ft.training.checkpoints import Checkpoints
from clue_ft.training.devices import check_device
from clue_ft.training.distributed import Distributed, Processes
from clue_ft.training.malloc import keeping_freed_memory
from clue_ft.training.precision import precision_for_training
from clue_ft.training.seeds import keeping_random_state
from clue_ft.training.tracking import Tracker
from clue_ft.training.trainer import Pruner
from clue_ft.utils.errors import Pruned, UserError
from clue_ft.utils.memo import remembering

log = logging.getLogger(__name__)


@remembering()
def run(
    config: Config, pruner: Pruner | None = None, objects: Plugins = NO_OBJECTS, load: SplitLoader = load_split
) -> Path:
    """Skips a finished run and resumes an unfinished one. Returns the run's folder."""
    inputs = load_inputs(config, objects, load)
    processes = Processes()
    with processes.reporting_lost_processes(), keeping_random_state(), ExitStack() as held:
        if len(set(processes.gather((run_name(config, inputs.fingerprints), inputs.generation)))) > 1:
            raise UserError("The processes differ in their settings, data, model or code. Give every node the same.")
        folder = processes.on_main(lambda: choose_folder(config, inputs))
        if processes.on_main(lambda: folder.finished):
            processes.on_main(lambda: _check_processes(folder, processes.world_size))
            log.info("%s is finished already.", folder.path)
            return folder.path
        sources = SourceRecorder(folder, inputs.plugins, inputs.generation, processes.on_main)
        run_twin = partial(run, objects=objects, load=load)
        choice = choice_of_dev(config, inputs.head_traits, run_twin, processes, sources.is_of_earlier_release)
        distributed = _on_device(config, folder, processes)

        held.enter_context(watching() if inputs.plugins else nullcontext())
        parts = prepare(config, inputs)
        _check_checkpoint_code(config, inputs)
        predictors = load_predictors(config, inputs, distributed)
        execution = Execution(config, inputs, parts, predictors, folder, sources, choice)
        distributed.on_main(lambda: held.enter_context(folder.locked()))
        if distributed.on_main(lambda: folder.finished):  # another command has got there meanwhile
            return folder.path
        status = StatusFile(folder, distributed.is_main)
        tracker = Tracker(config, folder, distributed.is_main)
        try:
            with status, tracker, keeping_freed_memory(distributed.device):
                execution.run(status, tracker, pruner)
        except Pruned:
            distributed.on_main(lambda: folder.discard(folder.checkpoints))
            raise
    return folder.path


def _check_processes(folder: RunFolder, count: int) -> None:
    """The name leaves out the number of processes, which holds only as long as they keep one state between them."""
    result = read_result(folder)
    if result.state_per_process and result.processes != count:
        raise UserError(
            f"A method of {folder.path} kept another state in each of its {result.processes} processes, so with "
            f"{count} the result may differ. Set train.processes={result.processes} for that run, or name a variant "
            "to train another."
        )


def _on_device(config: Config, folder: RunFolder, processes: Processes) -> Distributed:
    """An unfinished run goes on in the precision that it had."""
    earlier = Checkpoints(folder.checkpoints).precision
    precision = processes.on_main(lambda: precision_for_training(config.train.precision, *earlier()))
    distributed = Distributed(precision)
    device = check_device(distributed.device)
    library = matmul_library(distributed.device, precision)
    log.info("Using %s in %s, with %s's matrix products.", device, precision, library)
    return distributed


def _check_checkpoint_code(config: Config, inputs: Inputs) -> None:
    has_own_code = code_fingerprint(inputs.checkpoint) and not is_run(inputs.checkpoint.parent)
    if has_own_code and not (config.model.trust_remote_code or config.model.as_is):
        raise doubt(
            f"{config.model.path} has Python code of its own, without which its weights may compute something else. "
            "If you trust it, set model.trust_remote_code=true."
        )
