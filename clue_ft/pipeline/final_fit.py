"""A final fit trains on dev too, so what dev would choose for it comes from the same recipe with dev held out."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from clue_ft.answers.base import Decoding
from clue_ft.answers.registry import answer_type_of
from clue_ft.config.schema import Config
from clue_ft.plugins.traits import HeadTraits
from clue_ft.results.folder import RunFolder
from clue_ft.results.result import read_result
from clue_ft.training.distributed import Processes
from clue_ft.utils.errors import Busy

_SECONDS_BETWEEN_TRIES = 30

log = logging.getLogger(__name__)


class DevChoice(NamedTuple):
    stop_at: float | None  # a share of the updates
    decoding: Decoding
    run: str | None = None  # the name of the run whose dev set chose them


def choice_of_dev(
    config: Config, traits: HeadTraits, run: Callable[[Config], Path], processes: Processes, is_begun: bool
) -> DevChoice:
    """For a final fit, this finds or trains its twin: the run that differs in `data.train_on_dev` alone.

    One that `is_begun` by an earlier release may be past its twin's best step, and so trains to the end.
    """
    stop_at = 1 if is_begun else config.train.stop_at
    undecided = [key for key in answer_type_of(config.task).decoding_keys if key not in config.head]
    has_dev = config.data.limit_dev != 0 and traits.predicts
    if not (config.data.train_on_dev and has_dev and (stop_at is None or undecided)):
        return DevChoice(stop_at, {})
    log.info("First the same recipe with dev held out, to see where to stop. train.stop_at=1 trains to the end.")
    twin = _finish(replace(config, data=replace(config.data, train_on_dev=False)), run)
    result = processes.on_main(lambda: read_result(twin))
    if stop_at is None and result.best_step:
        stop_at = result.best_step / result.steps
    return DevChoice(stop_at, result.decoding, twin.path.name)


def _finish(twin: Config, run: Callable[[Config], Path]) -> RunFolder:
    """Another job of the same sweep may be training it."""
    while True:
        try:
            return RunFolder(run(twin))
        except Busy:
            log.info("Waiting for the command that is training it.")
            time.sleep(_SECONDS_BETWEEN_TRIES)
