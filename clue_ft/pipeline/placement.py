"""The folder that a run's config and inputs lead to."""

from pathlib import Path

from clue_ft.backbones.checkpoint import code_fingerprint
from clue_ft.config.schema import Config
from clue_ft.config.serialization import read_flat
from clue_ft.pipeline.inputs import Inputs
from clue_ft.results.folder import RunFolder
from clue_ft.results.naming import presentation_settings, run_name
from clue_ft.utils.files import digest
from clue_ft.utils.values import flatten


def choose_folder(config: Config, inputs: Inputs) -> RunFolder:
    """The name leaves out how the data was presented, and any code of the checkpoint, as released names do.

    So where the usual name is taken by a run that differs in those, they are hashed as well.
    """
    wanted = presentation_settings(flatten(vars(config)))
    usual, exact = (
        RunFolder(Path(config.output_dir) / run_name(config, inputs.fingerprints | extra))
        for extra in ({}, {"presentation": digest([wanted, inputs.model_code])})
    )
    if exact.config_file.is_file() or not usual.config_file.is_file():
        return exact if exact.config_file.is_file() else usual
    saved = read_flat(usual.config_file)
    ran_code = bool(saved.get("model.trust_remote_code") and code_fingerprint(inputs.checkpoint))
    code = (usual.result().get("model_code") if usual.finished else None) or inputs.model_code
    same_code = ran_code == bool(inputs.model_code) and code == inputs.model_code
    return usual if same_code and presentation_settings(saved) == wanted else exact
