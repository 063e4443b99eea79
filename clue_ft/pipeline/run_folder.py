"""The folder that a command leads to. It holds an earlier run only if that run answers the same question."""

import glob
import itertools
import logging
from collections.abc import Iterable
from pathlib import Path

from clue_ft.backbones.checkpoint import code_fingerprint
from clue_ft.backbones.generation import generation_fingerprint
from clue_ft.config.schema import Config
from clue_ft.config.serialization import read_flat
from clue_ft.pipeline.inputs import Inputs
from clue_ft.results.folder import RunFolder
from clue_ft.results.migrations import methods_given_zeros
from clue_ft.results.naming import presentation_settings, run_name
from clue_ft.results.result import read_result
from clue_ft.results.sources import Sources, library_code
from clue_ft.results.status import saved_step
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.files import digest
from clue_ft.utils.values import flatten
from clue_ft.utils.version import __version__

log = logging.getLogger(__name__)


def choose_folder(config: Config, inputs: Inputs) -> RunFolder:
    """The run of this name whose plug-ins had their present files and settings, and whose clue_ft is this one."""
    named = _named_folder(config, inputs)
    changed: dict[str, str | None] = {}
    of_other_code: dict[RunFolder, Sources | None] = {}
    in_doubt: dict[RunFolder, list[str]] = {}
    for folder in _begun(named):
        sources = Sources.read(folder)
        changes = _changed_inputs(config, inputs, folder, sources)
        ambient = sources.changed_ambient(inputs.plugins) if sources else {}
        if changes or ambient:
            changed |= changes | ambient
            if not changes and not folder.finished and saved_step(folder):
                in_doubt[folder] = list(ambient)
        elif sources and not sources.edited_modules():
            return folder
        else:
            of_other_code[folder] = sources
    if of_other_code and config.if_stale != "retrain":
        latest = _latest(of_other_code)
        if config.if_stale == "stop":
            _refuse_if_stale(config, inputs, latest, of_other_code[latest])
        return latest
    if in_doubt and config.if_stale != "retrain":
        latest = _latest(in_doubt)
        _settle_doubt(config, latest, in_doubt[latest])
        return latest
    if changed and not of_other_code:
        log.info("This is a new run, after a change to %s.", _listed(changed))
    return _free_folder(named, digest([changed, library_code()]))


def _changed_inputs(
    config: Config, inputs: Inputs, folder: RunFolder, sources: Sources | None
) -> dict[str, str | None]:
    """What the name leaves out, and differs from what this run had."""
    changed: dict[str, str | None] = {}
    generation = inputs.generation
    if sources:
        changed |= sources.changed_files(inputs.plugins)
        generation = sources.generation
    elif folder.model.is_dir() and generation:  # an earlier release recorded none, but saved the files
        generation = generation_fingerprint(config.head, inputs.head_traits, folder.model)
    if generation != inputs.generation:
        changed["the chat template or a generation setting"] = inputs.generation
    return changed


def _settle_doubt(config: Config, folder: RunFolder, names: list[str]) -> None:
    """Only the user can tell a setting from a switch, such as one that stopped the run or made it print more."""
    fact = f"{_listed(names)}, which a plug-in may read, has changed since {folder.path} was saved."
    if config.if_stale == "stop":
        raise UserError(
            f"{fact} Undo the change to resume that run, or add if_stale=keep if it cannot affect the result. "
            "Add if_stale=retrain to train a new run beside it."
        )
    log.warning("%s Resuming it, since if_stale=keep.", fact)


def _refuse_if_stale(config: Config, inputs: Inputs, folder: RunFolder, sources: Sources | None) -> None:
    """An upgrade keeps earlier runs, unless it has fixed their result. Other code under the same version is an edit."""
    if sources is None:
        methods = methods_given_zeros(config, inputs.plugins, inputs.head_traits, inputs.checkpoint)
        if methods and (not folder.finished or read_result(folder).unpadded):
            raise UserError(
                f"{folder.path} was trained by clue_ft 0.1.0, and {some(methods)} may call the encoder itself. That "
                "version gave such a call zeros at all positions but [CLS], or the masks. Add if_stale=retrain to "
                "train it again beside that run, or if_stale=keep if the method reads no other position."
            )
    elif sources.version == __version__:
        raise UserError(
            f"clue_ft's own code has changed since {folder.path} began, in {some(sources.edited_modules())}. "
            "Add if_stale=retrain to train it again beside that run, or if_stale=keep if the edit cannot affect it."
        )


def _listed(names: Iterable[str]) -> str:
    return some(name.removeprefix("./") for name in names)


def _latest(folders: Iterable[RunFolder]) -> RunFolder:
    return max(folders, key=lambda folder: folder.config_file.stat().st_mtime)


def _begun(named: RunFolder) -> list[RunFolder]:
    later = sorted(named.path.parent.glob(f"{glob.escape(named.path.name)}-{'[0-9a-f]' * 6}"))
    return [folder for folder in (named, *map(RunFolder, later)) if folder.config_file.is_file()]


def _free_folder(named: RunFolder, reason: str) -> RunFolder:
    """The name itself, or that with a hash of what has changed."""
    later = (RunFolder(Path(f"{named.path}-{digest([reason, attempt])[:6]}")) for attempt in itertools.count())
    return next(folder for folder in itertools.chain([named], later) if not folder.config_file.is_file())


def _named_folder(config: Config, inputs: Inputs) -> RunFolder:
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
    code = (read_result(usual).model_code if usual.finished else None) or inputs.model_code
    same_code = ran_code == bool(inputs.model_code) and code == inputs.model_code
    return usual if same_code and presentation_settings(saved) == wanted else exact
