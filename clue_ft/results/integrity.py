"""What a result.json must hold, so that a damaged one is named as it is read and not tripped over later."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from clue_ft.utils.errors import UserError

Check = Callable[[Any], bool]
_ABSENT = object()


def _is(kind: Any) -> Check:
    return lambda value: isinstance(value, kind)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _is_score(value: Any) -> bool:
    return _is_number(value) and math.isfinite(value)


def _or_null(check: Check) -> Check:
    return lambda value: value is None or check(value)


def _optional(check: Check) -> Check:
    """For a field that earlier releases did not write."""
    return lambda value: value is _ABSENT or check(value)


def _each(check: Check) -> Check:
    return lambda value: isinstance(value, dict) and all(map(check, value.values()))


def _record(**fields: Check) -> Check:
    return lambda value: isinstance(value, dict) and all(ok(value.get(name, _ABSENT)) for name, ok in fields.items())


_SPLIT = _record(
    unofficial=_is(str | None),
    source=_optional(_is(str)),
    examples=_optional(_is(int)),
    fingerprint=_optional(_is(str)),
)
_LEAK = _optional(_or_null(_record(share=_is_score, leaked=_is(bool))))
_FIELDS: dict[str, Check] = {
    **dict.fromkeys(("task", "model", "head", "metric", "model_fingerprint"), _is(str)),
    **dict.fromkeys(("seed", "steps"), _is(int)),
    **dict.fromkeys(("score", "majority"), _or_null(_is_score)),
    **dict.fromkeys(("test_public", "baselines"), _optional(_each(_is_number))),
    **dict.fromkeys(("dev_in_train", "test_public_in_train"), _LEAK),
    "dev": _each(_is_number),
    "data": _each(_SPLIT),
    "num_layers": _is(int | None),
    "variant": _optional(_is(str | None)),
    "plugins": _optional(_each(_is(str))),
    "sources": _optional(_each(_is(str | None))),
    "warnings": lambda value: isinstance(value, list) and all(map(_is(str), value)),
}


def check_result(result: dict[str, Any], file: Path) -> None:
    invalid = [key for key, is_valid in _FIELDS.items() if not is_valid(result.get(key, _ABSENT))]
    if not invalid and result["score"] is not None and "dev" not in result["data"]:
        invalid = ["data"]
    if invalid:
        raise UserError(f"{file} lacks a valid {invalid[0]!r}. Delete it and run the run's command again.")
