"""What a `tune` command asks for: its tasks, its encoders, what it pins and what it leaves to the search."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from hydra import compose
from omegaconf import OmegaConf

from clue_ft.config.keys import PER_TASK
from clue_ft.config.overrides import as_overrides, hydra_session, parse
from clue_ft.config.schema import Config, TuneConfig
from clue_ft.config.validation import check_ranges
from clue_ft.pipeline.configure import to_config, tune_settings
from clue_ft.sweeps.grid import compose_sweep, dimensions
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.values import flatten

_ENCODER_KEYS = ("model", "model.path")
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d+\.?\d*|\.\d+)([hms])"

log = logging.getLogger(__name__)


class Request:
    """Overrides are kept as they were typed. Nothing here needs a Hydra session, and it can be pickled."""

    def __init__(self, overrides: list[str], config_dir: Path | None) -> None:
        self.config_dir = config_dir
        typed = dict(zip(overrides, parse(as_overrides(overrides)), strict=True))
        self.keys = {override.key_or_group for override in typed.values()}
        self.pinned = [text for text, override in typed.items() if not override.is_sweep_override()]
        swept = {text: override.key_or_group for text, override in typed.items() if override.is_sweep_override()}
        if fixed := [key for key in swept.values() if is_search_key(key) and not key.startswith("tune.space.")]:
            raise UserError(f"{fixed[0]} is a setting of the search itself, so give it one value.")
        self.ranges = [text for text, key in swept.items() if key not in ("task", *_ENCODER_KEYS)]
        listed = [text for text in swept if text not in self.ranges]
        with hydra_session():
            whole = compose_sweep(self.spelled(self.pinned))
            per_task = flatten({"per_task": OmegaConf.to_container(whole.per_task)})
            self.settings = cast(TuneConfig, OmegaConf.to_object(whole.tune))
            self.jobs_per_gpu = whole.sweep.jobs_per_gpu
            self.keep_weights = whole.sweep.keep_weights
            check_ranges({"sweep.keep_weights": self.keep_weights})
            self.launcher = whole.hydra.runtime.choices["hydra/launcher"]
            self.launcher_settings = {key: whole.hydra.launcher.get(key) for key in ("n_jobs", "array_parallelism")}
            self.budget = None if self.settings.budget is None else parse_duration(self.settings.budget)
            is_listed = self.budget is not None or "task" not in self.keys or "task" in swept.values()
            self._choices = dimensions(whole, as_overrides([*self.pinned, *listed])) if is_listed else {}
        self.tasks = self._choices.get("task", [])
        self._check_limits([*self.keys, *per_task])

    def _check_limits(self, keys: Sequence[str]) -> None:
        """`keys` are those that were typed, and those under `per_task`, wherever they were set."""
        for key in keys:
            if key != "tune.budget" and PER_TASK.sub("", key) == "tune.budget":
                raise UserError(f"{key}: all tasks share one budget. Set tune.budget.")
            if self.budget is not None and PER_TASK.sub("", key) == "tune.trials":
                raise UserError(f"tune.budget replaces {key}. Keep one.")

    @property
    def is_plain(self) -> bool:
        """Whether it asks for a number of trials on one task, and for nothing else."""
        return self.budget is None and len(self.tasks) < 2

    @property
    def encoders(self) -> list[str]:
        """The overrides that name them, if there are several. The first is the default."""
        named = [values for key in _ENCODER_KEYS if len(values := self._choices.get(key, [])) > 1]
        if len(named) > 1:
            raise UserError("Name the encoders in model or in model.path, and not in both.")
        return [re.sub(r"='([\w./-]+)'$", r"=\1", text) for values in named for text in values]  # as one would type it

    def warn_of_unused_sweeps(self) -> None:
        if unused := [k for k, values in self._choices.items() if values[1:] and k not in ("task", *_ENCODER_KEYS)]:
            log.warning("tune does not run the experiment's sweep over %s. It chooses its own runs.", some(unused))

    def of_one_run(self, words: Sequence[str]) -> list[str]:
        """The overrides of the command that trains one of the search's runs."""
        kept = [
            text for text in self.pinned if not is_search_key(key_of(text)) and not key_of(text).startswith("hydra")
        ]
        return merged(kept, words)

    def configure(self, words: Sequence[str]) -> Config:
        with hydra_session():
            return to_config(compose("config", self.spelled(self.of_one_run(words))))

    def settings_for(self, words: Sequence[str]) -> TuneConfig:
        """With the task's own space and ideas."""
        with hydra_session():
            return tune_settings(compose("config", self.spelled(merged(self.pinned, words))))

    def spelled(self, words: Sequence[str]) -> list[str]:
        return as_overrides(words, self.config_dir)


def is_search_key(key: str) -> bool:
    """Whether it steers the search, and so has no place in the command of one run."""
    return PER_TASK.sub("", key).startswith(("tune.", "sweep."))


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+")


def merged(*parts: Sequence[str]) -> list[str]:
    """Each key once, with its last value."""
    return list({key_of(override): override for part in parts for override in part}.values())


def parse_duration(text: str) -> float:
    """In seconds."""
    if not re.fullmatch(f"({_AMOUNT})+", text):
        raise UserError(f"tune.budget={text} is no time. Write it with s, m or h, as in 90m, 8h or 1h30m.")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_AMOUNT, text))
