"""Writing a config as YAML, and reading one back without interpolating or running anything in it."""

import re
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from omegaconf import MISSING, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from clue_ft.config.schema import Config
from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.values import flatten

Schema = TypeVar("Schema")


_SAFE_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the C one keeps `check` quick


def to_yaml(config: Config) -> str:
    return yaml.safe_dump(asdict(config), allow_unicode=True, sort_keys=False)


def _read_yaml(path: Path) -> dict[str, Any]:
    """Nothing in the file is interpolated or run."""
    try:
        values = yaml.load(path.read_text(encoding="utf-8"), _SAFE_LOADER)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read {path}: {first_line(error)}") from error
    if not isinstance(values, dict):
        raise UserError(f"Cannot read {path}: it holds no settings.")
    return values


def from_yaml(schema: type[Schema], path: Path, section: str | None = None) -> Schema:
    values = _read_yaml(path)
    try:
        literal = as_literal(values[section] if section else values)
        return cast(Schema, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), literal)))
    except (ValueError, OmegaConfBaseException) as error:
        raise UserError(f"Cannot read {path}: {first_line(error)}") from error


def read_flat(path: Path) -> dict[str, Any]:
    """A saved config, unchecked. A study's configs share most of their sections, so each is parsed once."""
    try:
        sections = re.split(r"^(?=\w+:)", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
        return {key: value for section in sections for key, value in _flat_section(section).items()}
    except (OSError, ValueError, AttributeError, yaml.YAMLError):  # damaged, or edited into another layout
        return flatten(_read_yaml(path))


@lru_cache(maxsize=1024)
def _flat_section(text: str) -> dict[str, Any]:
    return flatten(yaml.load(text, _SAFE_LOADER) or {})


def as_literal(value: Any) -> Any:
    """Keeps OmegaConf from reading ${...} in text as an interpolation, and ??? as a missing value."""
    if value == MISSING:
        return "?${oc.decode:'\"?\"'}?"
    if isinstance(value, dict):
        return {key: as_literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
