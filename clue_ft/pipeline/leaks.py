"""All that a run learns from, earlier stages and teachers included. The record travels with its weights."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from clue_ft.config.schema import Config
from clue_ft.data.examples import Example
from clue_ft.data.leaks import Leak, content_hashes, measure_leak
from clue_ft.pipeline.inputs import Inputs
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.files import atomic

_RECORD = "trained_on.npy"

log = logging.getLogger(__name__)


class TrainingRecord:
    def __init__(self, config: Config, inputs: Inputs, shown: Sequence[Example]) -> None:
        """`shown` are the demonstrations in its prompts."""
        train, dev = inputs.splits.get("train"), inputs.splits.get("dev")
        trains = train and config.train.epochs and config.train.max_steps != 0
        own = content_hashes(train.examples if train and trains else shown)
        earlier = map(_load, [inputs.checkpoint, *(teacher.model for teacher in inputs.teachers)])
        self._hashes = np.unique(np.concatenate([own, *earlier]))
        self.leak: Leak | None = measure_leak(config.task, train, dev, self._hashes) if dev else None

    def save(self, model: Path) -> None:
        with atomic(model / _RECORD) as scratch, scratch.open("wb") as file:
            np.save(file, self._hashes)


def _load(model: Path) -> np.ndarray:
    try:
        return np.load(model / _RECORD, allow_pickle=False).astype("<u8", casting="safe")
    except FileNotFoundError:
        if RunFolder(model.parent).finished:
            log.warning("%s did not record what it trained on, so a leak of dev there would go unseen.", model.parent)
        return content_hashes([])
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise UserError(f"{model / _RECORD} is damaged ({first_line(error)}). Delete it to go on without.") from error
