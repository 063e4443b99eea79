"""What a run reads: its splits and its checkpoint, each with a hash of its content."""

import logging
from pathlib import Path
from typing import NamedTuple

from clue_ft.config import Config
from clue_ft.data.splits import SPLITS, Split, load_split
from clue_ft.encoders import checkpoint as checkpoints
from clue_ft.errors import UserError

log = logging.getLogger(__name__)


class Inputs(NamedTuple):
    splits: dict[str, Split]
    checkpoint: Path
    fingerprints: dict[str, str]  # of each split, and of the "model"


def load_inputs(config: Config) -> Inputs:
    """Data first, so that a fault in it does not wait for a model's download."""
    splits = {name: split for name in SPLITS if (split := _load(config, name))}
    if not splits:
        raise UserError("All splits are skipped, so there is nothing to do.")
    checkpoint = checkpoints.locate(config.model)
    fingerprints = {name: split.fingerprint for name, split in splits.items()}
    return Inputs(splits, checkpoint, fingerprints | {"model": checkpoints.fingerprint(checkpoint)})


def _load(config: Config, name: str) -> Split | None:
    split = load_split(config.task, config.data, name)
    if split:
        repairs = "".join(f"; {what}: {count:,}" for what, count in split.repairs.items())
        log.info("%s %s: %s examples%s", config.task.name, name, f"{len(split.examples):,}", repairs)
    return split
