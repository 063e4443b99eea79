"""Runs whose weights another run needs, as its first stage or its teacher.

Even a finished run needs them: its name comes from their content, so without them its command cannot find it.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from clue_ft.config.schema import Config
from clue_ft.config.serialization import read_flat
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import digest, write_text


def note_dependencies(config: Config) -> None:
    """A run's dependents are looked for beside it. So an `output_dir` that uses runs elsewhere makes itself known."""
    output_dir, start = Path(config.output_dir).resolve(), _run_of(Path(config.model.path))
    is_elsewhere = RunFolder(start).finished and start.resolve().parent != output_dir
    if is_elsewhere or config.train.teacher:
        with suppress(UserError):
            write_text(_register() / digest(str(output_dir)), str(output_dir))


def needed_runs(folders: Sequence[RunFolder]) -> dict[RunFolder, Path]:
    """Those of the folders that are needed, each with a run that needs it."""
    places = {folder.path.resolve().parent for folder in folders}
    places |= {Path(file.read_text(encoding="utf-8")) for file in _register().glob("[!.]*")}
    configs = dict(_configs(places))
    # By name, which ends in a hash, so that this still holds after a study has been moved.
    starts = {_run_of(Path(config["model.path"])).name: path for path, config in configs.items()}
    students = {path: config for path, config in configs.items() if config.get("train.teacher")}
    teachers = {(Path(config["train.teacher"]), config["task.name"]): path for path, config in students.items()}
    teachers = {(place.resolve(), task): path for (place, task), path in teachers.items()}
    starts |= {place.name: path for (place, _), path in teachers.items()}

    def dependent(path: Path) -> Path | None:
        if path.name in starts or path in students or path not in configs:
            return starts.get(path.name)
        return next(filter(None, (teachers.get((above, configs[path]["task.name"])) for above in path.parents)), None)

    return {folder: found for folder in folders if (found := dependent(folder.path.resolve()))}


def _configs(places: set[Path]) -> Iterator[tuple[Path, dict[str, Any]]]:
    for file in (file for place in places for file in place.glob("*/config.yaml")):
        with suppress(UserError):
            if {"model.path", "task.name"} <= (config := read_flat(file)).keys():
                yield file.parent, config


def _run_of(checkpoint: Path) -> Path:
    return checkpoint.parent if checkpoint.name == "model" else checkpoint


def _register() -> Path:
    return platformdirs.user_state_path("clue_ft") / "output_dirs"
