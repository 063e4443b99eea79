"""The tasks, boards and experiments that ship with the package, read without starting Hydra."""

from pathlib import Path
from typing import Any, Literal

import yaml

from clue_ft.config.schema import Board, Published, PublishedRow, TaskConfig
from clue_ft.config.serialization import from_yaml
from clue_ft.utils.errors import unknown


def _shipped(name: str) -> Path:
    """A wheel holds conf/ and experiments/ inside the package; a checkout holds them beside it."""
    package = Path(__file__).resolve().parents[1]
    return package / f"_{name}" if (package / f"_{name}").is_dir() else package.parent / name


CONF = _shipped("conf")
EXPERIMENTS = _shipped("experiments")


def options(group: str) -> list[str]:
    folder = EXPERIMENTS if group == "experiment" else CONF / group
    return sorted(file.relative_to(folder).as_posix().removesuffix(".yaml") for file in folder.rglob("*.yaml"))


def load_task(name: str) -> TaskConfig:
    return from_yaml(TaskConfig, _file("task", name), section="task")


def load_head_settings(name: str) -> dict[str, Any]:
    return yaml.safe_load(_file("head", name).read_text(encoding="utf-8"))


def load_board(name: str) -> Board:
    return from_yaml(Board, _file("board", name))


def load_diagnostics() -> TaskConfig:
    return from_yaml(TaskConfig, CONF / "diagnostics.yaml")


def load_scores(kind: Literal["published", "reference"]) -> list[PublishedRow]:
    """Other people's test scores, or this library's own on dev."""
    return from_yaml(Published, CONF / f"{kind}.yaml").rows


def _file(group: str, name: str) -> Path:
    if name not in options(group):
        raise unknown(group, name, options(group))
    return CONF / group / f"{name}.yaml"
