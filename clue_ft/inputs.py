"""What a run reads: its splits and its checkpoint, each with a hash of its content."""

import logging
from pathlib import Path
from typing import NamedTuple

from clue_ft.config import Config
from clue_ft.data.splits import SPLITS, Split, load_split
from clue_ft.encoders import checkpoint as checkpoints
from clue_ft.errors import UserError
from clue_ft.files import digest
from clue_ft.finished import FinishedRun, read_runs
from clue_ft.run_folder import RunFolder

log = logging.getLogger(__name__)


class Inputs(NamedTuple):
    splits: dict[str, Split]
    checkpoint: Path
    fingerprints: dict[str, str]  # of each split, of the "model", and of any "teacher"
    teachers: list[RunFolder]


def load_inputs(config: Config) -> Inputs:
    """Data first, so that a fault in it does not wait for a model's download."""
    names = ["train"] if config.head["name"] == "mlm" else SPLITS  # pretraining sees no other text
    splits = {name: split for name in names if (split := _load(config, name))}
    if not splits:
        raise UserError("All splits are skipped, so there is nothing to do.")
    teachers = _find_teachers(config, Path(config.train.teacher), splits.get("train")) if config.train.teacher else []
    checkpoint = checkpoints.locate(config.model)
    fingerprints = {name: split.fingerprint for name, split in splits.items()}
    fingerprints["model"] = checkpoints.fingerprint(checkpoint)
    if teachers:
        fingerprints["teacher"] = digest(
            [(checkpoints.fingerprint(t.weights()), FinishedRun(t).settings) for t in teachers]
        )
    return Inputs(splits, checkpoint, fingerprints, teachers)


def _find_teachers(config: Config, place: Path, train: Split | None) -> list[RunFolder]:
    """A run, or the task's runs below a folder. Students among those are left out, or each would teach itself."""
    runs = read_runs([place])
    own = [run for run in runs if run.task == config.task.name and run.result["head"] != "mlm"]
    own = [run for run in own if run.split == config.data.split and (len(runs) == 1 or not run.config["train.teacher"])]
    if len(runs) > 1 and train and not config.task.source.archive:  # all of a user's tasks may be called custom
        own = [run for run in own if run.fingerprint("train") == train.fingerprint]
    if not own or config.head["name"] == "mlm":
        raise UserError(
            f"train.teacher={place} holds no run that can teach this one. It needs the same task and split."
        )
    for run in own:
        kind = run.config["task.labels"], run.config["task.answer"], "task.fields.pair" in run.config
        if kind != (config.task.labels, config.task.answer, "pair" in config.task.fields):
            raise UserError(f"The teacher {run.folder.path} has other labels or other inputs than this run.")
    return [run.folder for run in own]


def _load(config: Config, name: str) -> Split | None:
    split = load_split(config.task, config.data, name)
    if split:
        repairs = "".join(f"; {what}: {count:,}" for what, count in split.repairs.items())
        log.info("%s %s: %s examples%s", config.task.name, name, f"{len(split.examples):,}", repairs)
    return split
