"""Writing a config as YAML, and reading one back without interpolating or running anything in it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from clue_ft.config.schema import Config
from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.values import flatten

Schema = TypeVar("Schema")


_SAFE_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the C one keeps `check` quick


def to_yaml(config: Config) -> str:
    return yaml.safe_dump(asdict(config), allow_unicode=True, sort_keys=False)


def from_yaml(schema: type[Schema], path: Path, section: str | None = None) -> Schema:
    with _reading(path) as text:
        return deepcopy(_validated(cast(type, schema), text, section))


def read_flat(path: Path) -> dict[str, Any]:
    """A saved config, unchecked. A study's configs share most of their sections, so each is parsed once."""
    with _reading(path) as text:
        try:
            sections = re.split(r"^(?=\w+:)", text, flags=re.MULTILINE)
            return {key: value for section in sections for key, value in _flat_section(section).items()}
        except (ValueError, AttributeError, yaml.YAMLError):  # damaged, or edited into another layout
            return flatten(_settings(text))


@cache
def structured(schema: type) -> DictConfig:
    """Shared, so not to be changed."""
    return OmegaConf.structured(schema)


@contextmanager
def _reading(path: Path) -> Iterator[str]:
    try:
        yield path.read_text(encoding="utf-8")
    except (OSError, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"Cannot read {path}: {first_line(error)}") from error


def _settings(text: str) -> dict[str, Any]:
    """Nothing in the text is interpolated or run."""
    if not isinstance(values := yaml.load(text, _SAFE_LOADER), dict):
        raise ValueError("it holds no settings.")
    return values


@lru_cache(maxsize=128)
def _validated(schema: type, text: str, section: str | None) -> Any:
    """OmegaConf takes tens of milliseconds for a task, and one command may ask for a board's tasks many times."""
    values = _settings(text)
    return OmegaConf.to_object(OmegaConf.merge(structured(schema), as_literal(values[section] if section else values)))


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
