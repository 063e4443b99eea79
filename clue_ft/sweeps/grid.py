"""The jobs that a command stands for: Hydra's product of values, each task's own grid, and every fold."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import fields
from functools import cache
from typing import Any

from hydra import compose
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, ValidationError

from clue_ft.config.overrides import as_overrides, parse
from clue_ft.config.schema import TrainConfig
from clue_ft.config.validation import MOST_JOBS, check_ranges
from clue_ft.launch.command import has_every_fold
from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.values import flatten, group_by, show_value

# Keys that hold a plain value, as opposed to those that choose a config file.
PLAIN_KEYS = {"seed", "variant", *(f"train.{field.name}" for field in fields(TrainConfig))} - {"train.task_weights"}


def compose_sweep(overrides: list[str]) -> DictConfig:
    """Needs a Hydra session. What is swept is left at its default."""
    hydra: Any = GlobalHydra.instance().hydra
    return hydra.compose_config("config", overrides, RunMode.MULTIRUN)


def composed_jobs(overrides: list[str]) -> Iterator[tuple[str, DictConfig]]:
    """Yield each job's swept overrides and its config, which the next job may overwrite. Needs a Hydra session.

    Hydra takes a tenth of a second to compose a config, so the seed and the `train` keys are set in place.
    """
    whole = compose_sweep(overrides)
    for part in products(whole, overrides):
        choices = dimensions(whole, part)
        swept = [key for key, values in choices.items() if len(values) > 1 or key == "task"]
        inner = [key for key in swept if key in PLAIN_KEYS]
        outer = [key for key in choices if key not in inner]
        for fixed in itertools.product(*(choices[key] for key in outer)):
            composed = compose("config", list(fixed))
            for varied in itertools.product(*(choices[key] for key in inner)):
                for override in varied:
                    _set(composed, override)
                named = [override for key, override in zip(outer, fixed, strict=True) if key in swept]
                yield " ".join(override.lstrip("+") for override in [*named, *varied]), composed


def _set(composed: DictConfig, override: str) -> None:
    parsed = _parsed(override)
    try:
        OmegaConf.update(composed, parsed.key_or_group, parsed.value())
    except ValidationError as error:
        raise UserError(f"{override}: {first_line(error)}.") from error


@cache
def _parsed(override: str) -> Override:
    return parse([override])[0]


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
    """For each key of a product, the overrides of which every job takes one."""
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    found = {}
    for override in parser.parse_overrides([*_params(whole), *product]):
        if not override.is_sweep_override():
            found[override.key_or_group] = [str(override.input_line)]
        elif override.is_discrete_sweep():
            values = itertools.islice(override.sweep_string_iterator(), MOST_JOBS + 1)
            found[override.key_or_group] = [f"{override.get_key_element()}={value}" for value in values]
        else:
            raise UserError(f"{override.input_line} is a range for `clue-ft tune`. A sweep takes a list of values.")
    return found


def _params(whole: DictConfig) -> list[str]:
    return [f"{key}={value}" for key, value in (whole.hydra.sweeper.params or {}).items()]


def _by_grid(whole: DictConfig, overrides: list[str]) -> list[list[str]]:
    """Hydra sweeps one product of values, so tasks with a grid of their own need a sweep of their own."""
    grids: Any = OmegaConf.to_container(whole.sweep.grid)
    if not grids:
        return [overrides]
    chosen = whole.hydra.runtime.choices["task"]
    given = [f"task={chosen or ','.join(grids)}", *_params(whole), *overrides]
    *_, named = (override for override in parse(given) if override.key_or_group == "task")
    tasks = list(named.sweep_string_iterator()) if named.is_sweep_override() else [str(named.value())]
    keys = [override.key_or_group for override in parse(overrides)]
    others = [override for override, key in zip(overrides, keys, strict=True) if key != "task"]

    def grid(task: str) -> tuple[str, ...]:
        values = flatten(grids.get(task) or {})
        lists = {key: value if isinstance(value, list) else [value] for key, value in values.items() if key not in keys}
        return tuple(as_overrides([f"{key}={','.join(map(show_value, swept))}" for key, swept in lists.items()]))

    return [[f"task={','.join(alike)}", *swept, *others] for swept, alike in group_by(tasks, grid).items()]
