"""Watching pretraining: a sweep over a folder of checkpoints, in the order of their steps."""

import logging
import re
from pathlib import Path

from clue_ft.backbones.checkpoint import has_weights
from clue_ft.config.overrides import parse, quoted
from clue_ft.config.serialization import as_literal
from clue_ft.results.finished import FinishedRun, sound_runs
from clue_ft.results.folder import RunFolder, find_folders
from clue_ft.sweeps.sweep import Done
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.files import digest

_NUMBER = r"(\d+(?:\.\d+(?=[km](?![a-z])))?)([km](?![a-z]))?"

log = logging.getLogger(__name__)


def step_of(name: str) -> int | None:
    """The number after `step`, or else the last one: checkpoint-500, step500-tokens2B, iter_0000500, ckpt-0.5k."""
    name = name.lower()
    found = re.findall(rf"steps?[-_= ]?{_NUMBER}", name) or re.findall(_NUMBER, name)
    return round(float(found[-1][0]) * {"": 1, "k": 1e3, "m": 1e6}[found[-1][1]]) if found else None


def find_checkpoints(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Name the one that holds checkpoint-500, checkpoint-1000 and so on.")
    steps: dict[int, Path] = {}
    for child in sorted(folder.absolute().iterdir()):
        step, is_whole = step_of(child.name), (child / "config.json").is_file() and has_weights(child)
        if not child.is_dir() or child.name.startswith((".", "tmp-")) or (step is None and not is_whole):
            continue
        if step is None or not is_whole:
            log.warning("Leaving out %s: %s.", child, "its name has no step" if is_whole else "it has no model yet")
        elif steps.setdefault(step, child) != child:
            raise UserError(f"{some((steps[step], child))} both look like step {step:,}. Rename or move one.")
    if not steps:
        raise UserError(f"{folder} has no folder such as checkpoint-500, with a config.json and weights.")
    return [steps[step] for step in sorted(steps)]


def over_checkpoints(folder: Path, overrides: list[str]) -> list[str]:
    if any(override.key_or_group == "model.path" for override in parse(overrides)):
        raise UserError("The checkpoints are the models, so leave model.path out.")
    paths = ",".join(quoted(as_literal(str(path))) for path in find_checkpoints(folder))
    return [f"model.path={paths}", *overrides]  # Hydra varies the first key last


def runs_by_step(folder: Path, done: list[Done]) -> dict[FinishedRun, int]:
    """With the runs of the same recipe on checkpoints that have since been deleted, as trainers do with old ones."""

    def recipe(run: FinishedRun) -> str:
        return digest([run.data_key, run.settings, run.seed])

    steps = {FinishedRun(RunFolder(job.folder)): step_of(Path(job.config.model.path).name) for job in done}
    recipes, scored = set(map(recipe, steps)), set(steps.values())
    beside = find_folders({job.folder.parent for job in done})
    for run in sound_runs(other for other in beside if other.finished):
        checkpoint = Path(run.config["model.path"])
        if checkpoint.parent == folder.absolute() and step_of(checkpoint.name) not in scored and recipe(run) in recipes:
            steps[run] = step_of(checkpoint.name)
    return {run: step for run, step in steps.items() if step is not None}
