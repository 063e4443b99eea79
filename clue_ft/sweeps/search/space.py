"""A search space, written in Hydra's sweep syntax, as Optuna's distributions."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from hydra.core.override_parser.types import Override, RangeSweep
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException, ValidationError
from optuna import Trial
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from clue_ft.config.overrides import as_overrides, parse
from clue_ft.config.schema import Config
from clue_ft.config.validation import MOST_JOBS
from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.values import flatten, show_value

Space = dict[str, BaseDistribution]

_PREFIX = "tune.space."
_FIXED = ("task", "seed", "experiment", "task.metric", "data.dev_file", "data.limit_dev", "data.folds", "data.fold")
_FORMS = "Write interval(0, 0.2), tag(log, interval(1e-5, 1e-4)), range(2, 6) or choice(16, 32)."


class NothingToSearch(UserError):
    pass


def build_space(configured: dict[str, Any], overrides: Sequence[Override]) -> Space:
    """On the command line a sweep adds or replaces a dimension, and a single value pins it."""
    dimensions = {key: _parse(key, values) for key, values in flatten(configured).items() if values is not None}
    for override in overrides:
        key = override.key_or_group.removeprefix(_PREFIX)
        if override.is_sweep_override():
            dimensions[key] = override
        elif key == override.key_or_group:
            dimensions.pop(key, None)
    if fixed := [key for key in dimensions if key in _FIXED]:
        raise UserError(f"tune cannot search over {fixed[0]}, since trials must be comparable. Give it one value.")
    if not dimensions:
        raise NothingToSearch(
            "There is nothing to search. Add a range, such as 'train.lr=tag(log, interval(1e-5, 1e-4))'."
        )
    return {key: _distribution(key, dimensions[key]) for key in sorted(dimensions)}


def suggest(trial: Trial, space: Space) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, among in space.items():
        if isinstance(among, FloatDistribution):
            values[key] = trial.suggest_float(key, among.low, among.high, log=among.log)
        elif isinstance(among, IntDistribution):
            values[key] = trial.suggest_int(key, among.low, among.high, step=among.step, log=among.log)
        elif isinstance(among, CategoricalDistribution):
            values[key] = trial.suggest_categorical(key, among.choices)
    return values


def point_overrides(values: dict[str, Any]) -> list[str]:
    """Three digits of a rate are plenty, and make a command that can be read."""
    return [f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in values.items()]


def describe(space: Space) -> dict[str, list[Any]]:
    """As plain values, which a study's name and database can hold whatever Optuna's release."""
    return {
        key: [getattr(among, name, None) for name in ("low", "high", "step", "log")]
        + list(getattr(among, "choices", ()))
        for key, among in space.items()
    }


def corners(space: Space) -> list[dict[str, Any]]:
    """A few points that between them hold every choice, and both ends of every range."""
    ends: dict[str, Sequence[Any]] = {}
    for key, among in space.items():
        assert isinstance(among, CategoricalDistribution | FloatDistribution | IntDistribution)
        ends[key] = among.choices if isinstance(among, CategoricalDistribution) else (among.low, among.high)
    count = max(map(len, ends.values()))
    return [{key: values[place % len(values)] for key, values in ends.items()} for place in range(count)]


def _parse(key: str, values: Any) -> Override:
    if isinstance(values, list):
        return parse(as_overrides([f"{key}={','.join(map(show_value, values))}"]))[0]
    try:
        return parse([f"{key}={show_value(values)}"])[0]
    except HydraException as error:
        raise UserError(f"Cannot read {_PREFIX}{key}: {first_line(error)}. {_FORMS}") from error


def _takes_whole_numbers(key: str) -> bool:
    try:
        OmegaConf.update(OmegaConf.structured(Config), key, 0.5)
    except OmegaConfBaseException as error:  # an unknown key is reported when a trial's config is made
        return isinstance(error, ValidationError)
    return False


def _distribution(key: str, override: Override) -> BaseDistribution:
    sweep: Any = override.value()
    if not override.is_sweep_override():
        return CategoricalDistribution([override.get_value_element_as_str()])
    try:
        if override.is_interval_sweep():
            if isinstance(sweep.start, int) or _takes_whole_numbers(key):  # the first from int(interval(2, 8))
                return IntDistribution(int(sweep.start), int(sweep.end), log="log" in sweep.tags)
            return FloatDistribution(sweep.start, sweep.end, log="log" in sweep.tags)
        if isinstance(sweep, RangeSweep) and isinstance(steps := sweep.range(), range) and steps.step > 0 and steps:
            return IntDistribution(steps[0], steps[-1], step=steps.step)
        choices = list(islice(override.sweep_string_iterator(), MOST_JOBS + 1))
        if len(choices) > MOST_JOBS:
            raise ValueError(f"it has over {MOST_JOBS:,} values.")
        return CategoricalDistribution(choices)
    except (ValueError, HydraException) as error:
        raise UserError(f"Cannot search {override.input_line}: {first_line(error)} {_FORMS}") from error
