"""The step of pretraining in a checkpoint's name. A name that could mean two steps is refused."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from clue_ft.utils.errors import UserError

_NUMBER = re.compile(r"\d{1,3}(,\d{3})+(?!\d)|\d(\.\d+)?e[-+]?\d+|\d+(\.\d+)?")
_WORD_BEFORE = re.compile(r"([a-z]*)[-_=:. ]?$")
_STEP = r"(global|train)?(step|iter|iteration|update)"
_CALLED_STEP = re.compile(rf"{_STEP}s?")
_STEPS_AFTER = re.compile(rf"[kmw]?[-_ ]?{_STEP}(s\b|s_|$)")
_QUANTITY = r"e|ep|epochs?|(val|eval|train)?(loss|acc)|ppl|lr|bs|seed|tokens?|samples|v|run|rank"
_DATE = re.compile(r"(?<!\d)20\d\d([-_]?)(0[1-9]|1[0-2])\1(0[1-9]|[12]\d|3[01])(?!\d)")
_FACTORS = {"k": 1e3, "w": 1e4, "m": 1e6}  # w is 万


class _Number(NamedTuple):
    value: int
    is_called_step: bool


def read_steps(names: Sequence[str]) -> list[int | None]:
    """For sibling folders. None for a name without any digit, such as `final`.

    The step is the number that is called one, or else the only number that could be one. Among several, those that
    all the names share, as a model's size, are passed over.
    """
    candidates = [_candidates(name) for name in names]
    numbered = [values for values in candidates if values]
    shared = set.intersection(*map(set, numbered)) if len(numbered) > 1 else set()

    def step(name: str, values: list[int]) -> int | None:
        if not re.search(r"\d", name):
            return None
        if len(values) > 1:
            values = [value for value in values if value not in shared]
        if len(values) != 1:
            raise UserError(f"Cannot tell the step of pretraining from {name}. Put it in the name, as in step500.")
        return values[0]

    return list(map(step, names, candidates))


def _candidates(name: str) -> list[int]:
    numbers = _numbers(_DATE.sub("", name.lower()))
    return [number.value for number in [each for each in numbers if each.is_called_step] or numbers]


def _numbers(name: str) -> list[_Number]:
    """The whole numbers that are not plainly of something else."""
    numbers = []
    for match in _NUMBER.finditer(name):
        before = _WORD_BEFORE.findall(name[: match.start()])[0]
        after = name[match.end() :]
        unit = re.findall("^[a-z]*", after)[0]
        value = round(float(match[0].replace(",", "")) * _FACTORS.get(unit, 1), 6)
        is_step = bool(_CALLED_STEP.fullmatch(before))
        if not is_step and (re.fullmatch(_QUANTITY, before) or _is_other_unit(unit)):
            continue
        if value.is_integer():
            numbers.append(_Number(int(value), is_step or bool(_STEPS_AFTER.match(after))))
    return numbers


def _is_other_unit(unit: str) -> bool:
    """As in 12L, 2B or 3epochs."""
    return unit not in _FACTORS and bool(re.fullmatch(f"[a-z]|{_QUANTITY}", unit))
