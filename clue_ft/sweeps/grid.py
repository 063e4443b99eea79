"""The jobs that a command stands for: Hydra's product of values, each task's own grid, and every fold."""

import math
from itertools import islice
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from clue_ft.config.overrides import as_overrides, parse
from clue_ft.config.validation import MOST_JOBS, check_ranges
from clue_ft.utils.errors import UserError
from clue_ft.utils.values import flatten, group_by, show_value


def compose_sweep(overrides: list[str]) -> DictConfig:
    """Needs a Hydra session. What is swept is left at its default."""
    hydra: Any = GlobalHydra.instance().hydra
    return hydra.compose_config("config", overrides, RunMode.MULTIRUN)


def has_every_fold(composed: DictConfig) -> bool:
    return bool(composed.data.folds) and composed.data.fold is None


def products(whole: DictConfig, overrides: list[str]) -> list[list[str]]:
    """The overrides of each of Hydra's sweeps, which between them hold all the jobs."""
    swept = {override.key_or_group for override in parse([*_params(whole), *overrides])}
    if has_every_fold(whole) and "data.fold" not in swept:
        check_ranges({"data.folds": whole.data.folds})
        overrides = [*overrides, f"data.fold=range({whole.data.folds})"]
    parts = _by_grid(whole, overrides)
    if count_jobs(whole, parts) > MOST_JOBS:
        raise UserError(f"This sweep has over {MOST_JOBS:,} jobs, which is the limit. Split it, or use `clue-ft tune`.")
    return parts


def count_jobs(whole: DictConfig, parts: list[list[str]]) -> int:
    """Exact up to the limit. Beyond it, a range is not counted to its end."""
    return sum(math.prod(map(len, dimensions(whole, part).values())) for part in parts)


def dimensions(whole: DictConfig, product: list[str]) -> dict[str, list[str]]:
    """For each key of a product, the words of which every job takes one."""
    parser, found = OverridesParser.create(GlobalHydra.instance().config_loader()), {}
    for override in parser.parse_overrides([*_params(whole), *product]):
        if override.is_sweep_override() and not override.is_discrete_sweep():
            raise UserError(f"{override.input_line} is a range for `clue-ft tune`. A sweep takes a list of values.")
        values = islice(override.sweep_string_iterator(), MOST_JOBS + 1) if override.is_sweep_override() else None
        words = [f"{override.get_key_element()}={value}" for value in values] if values else [str(override.input_line)]
        found[override.key_or_group] = words
    return found


def _params(whole: DictConfig) -> list[str]:
    return [f"{key}={value}" for key, value in (whole.hydra.sweeper.params or {}).items()]


def _by_grid(whole: DictConfig, overrides: list[str]) -> list[list[str]]:
    """Hydra sweeps one product of values, so tasks with a grid of their own need a sweep of their own."""
    grids: Any = OmegaConf.to_container(whole.sweep.grid)
    if not grids:
        return [overrides]
    chosen = whole.hydra.runtime.choices["task"]
    words = [f"task={chosen or ','.join(grids)}", *_params(whole), *overrides]
    *_, named = (override for override in parse(words) if override.key_or_group == "task")
    tasks = list(named.sweep_string_iterator()) if named.is_sweep_override() else [str(named.value())]
    keys = [override.key_or_group for override in parse(overrides)]
    others = [word for word, key in zip(overrides, keys, strict=True) if key != "task"]

    def grid(task: str) -> tuple[str, ...]:
        values = flatten(grids.get(task) or {})
        lists = {key: value if isinstance(value, list) else [value] for key, value in values.items() if key not in keys}
        return tuple(as_overrides([f"{key}={','.join(map(show_value, swept))}" for key, swept in lists.items()]))

    return [[f"task={','.join(alike)}", *swept, *others] for swept, alike in group_by(tasks, grid).items()]
