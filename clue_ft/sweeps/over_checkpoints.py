"""Watching pretraining: a sweep over a folder of checkpoints, in the order of their steps."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from clue_ft.backbones.checkpoint import fingerprint, has_weights
from clue_ft.config.overrides import parse, quoted
from clue_ft.config.serialization import as_literal
from clue_ft.results.finished import FinishedRun, sound_runs
from clue_ft.results.folder import RunFolder, find_folders
from clue_ft.sweeps.lineage import Lineage
from clue_ft.sweeps.steps import read_steps
from clue_ft.sweeps.sweep import Done
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.files import digest

_STAGE_KEYS = ("train.tapt", "train.tapt_lr", "train.transfer")

log = logging.getLogger(__name__)


def find_checkpoints(folder: Path) -> dict[int, Path]:
    """By step, in order."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Name the one that holds checkpoint-500, checkpoint-1000 and so on.")
    whole = []
    for child in sorted(folder.absolute().iterdir()):
        if not child.is_dir() or child.name.startswith((".", "tmp-")):
            continue
        if (child / "config.json").is_file() and has_weights(child):
            whole.append(child)
        elif any(map(str.isdigit, child.name)):
            log.warning("Leaving out %s: it has no model yet.", child)
    steps: dict[int, Path] = {}
    for child, step in zip(whole, read_steps([child.name for child in whole]), strict=True):
        if step is None:
            log.warning("Leaving out %s: its name has no step.", child)
        elif steps.setdefault(step, child) != child:
            raise UserError(f"{some((steps[step], child))} both look like step {step:,}. Rename or move one.")
    if not steps:
        raise UserError(f"{folder} has no folder such as checkpoint-500, with a config.json and weights.")
    return dict(sorted(steps.items()))


def over_checkpoints(checkpoints: Mapping[int, Path], overrides: list[str]) -> list[str]:
    if any(override.key_or_group == "model.path" for override in parse(overrides)):
        raise UserError("The checkpoints are the models, so leave model.path out.")
    paths = ",".join(quoted(as_literal(str(path))) for path in checkpoints.values())
    return [f"model.path={paths}", *overrides]  # Hydra varies the first key last


class Curve:
    """The runs of one pretraining, also on the checkpoints that its trainer has since deleted."""

    def __init__(self, folder: Path, output_dir: Path, is_one_pretraining: bool) -> None:
        """Looks at the folder now, since pretraining may go on while the sweep runs."""
        self.checkpoints = find_checkpoints(folder)
        self._weights = {step: fingerprint(path) for step, path in self.checkpoints.items()}
        self._output_dir = output_dir
        self._lineage = Lineage(folder, output_dir)
        self._adopt_runs(folder)
        self._lineage.observe(self._weights, is_one_pretraining)

    def runs_by_step(self, done: list[Done]) -> dict[FinishedRun, int]:
        """`done` are this command's jobs. A deleted checkpoint has the earlier runs of the same recipes."""
        steps = {path: step for step, path in self.checkpoints.items()}
        scored = {FinishedRun(job.folder): steps[Path(job.config.model.path)] for job in done}
        for run, step in scored.items():
            self._lineage.add_run(step, self._weights[step], run.folder.path.name)
        self._lineage.save()

        curve = self._lineage.curve()
        recipes = set(map(_recipe, scored))
        deleted = {name: step for step, seen in curve.items() if step not in self.checkpoints for name in seen.runs}
        folders = [run.folder for run in scored] + [RunFolder(self._output_dir / name) for name in deleted]
        for run in sound_runs(folder for folder in folders if folder.finished):
            if run.folder.path.name in deleted and _recipe(run) in recipes:
                scored[run] = deleted[run.folder.path.name]
        return {run: step for run, step in scored.items() if step in curve}

    def notes(self) -> list[str]:
        if not (steps := self._lineage.left_out()):
            return []
        return [
            f"Steps left out, since they may be of an earlier pretraining in this folder: {some(steps, 10)}. "
            "If they are of this one, add --same-pretraining."
        ]

    def _adopt_runs(self, folder: Path) -> None:
        """Runs on deleted checkpoints that no command has noted. Nothing vouches for them."""
        noted = {name for seen in self._lineage.sightings for name in seen.runs}
        beside = find_folders([self._output_dir]) if self._output_dir.is_dir() else []
        for other in sorted((f for f in beside if f.finished), key=lambda f: f.result_file.stat().st_mtime):
            with suppress(UserError):  # another study's damaged run, or a name without a step
                if other.path.name not in noted and other.path.parent == self._output_dir:
                    run = FinishedRun(other)
                    path = Path(run.config["model.path"])
                    if path.parent == folder.absolute() and not path.exists():
                        for step in filter(None, read_steps([path.name])):
                            self._lineage.add_run(step, run.model_fingerprint, other.path.name)


def _recipe(run: FinishedRun) -> str:
    return digest([run.data_key, run.settings, run.seed, [run.config[key] for key in _STAGE_KEYS]])
