"""Finding a task's files in a data folder: in official zips, in unpacked folders, or by download."""

import io
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from clue_ft.config.schema import TaskConfig
from clue_ft.data.io.text import ZIP_ERRORS, File, read_bytes
from clue_ft.data.sources.hub_copy import hub_copy_name
from clue_ft.utils.errors import MissingData, UserError, first_line

BUNDLED = "bundled:samples"
_MAX_DEPTH = 4  # of folders and zips inside a task's own


def data_folder(setting: str | None) -> Path:
    if setting == BUNDLED:
        return Path(__file__).parents[1] / "samples"
    chosen = setting or os.environ.get("CLUE_DATA_DIR")
    return Path(chosen).expanduser() if chosen else cache_folder()


def cache_folder() -> Path:
    return platformdirs.user_cache_path("clue_ft")


def find_file(task: TaskConfig, folder: Path, name: str, download: bool = True) -> File:
    """The task's file `name`. Only a task with no data of its own in `folder` is downloaded."""
    homes = _homes(task, folder)
    if not homes and folder.is_dir() and (folder / name).is_file():
        return folder / name
    if task.source.sha256 is None:
        file = _search(homes, name, task.source.folder)
        if file is None:
            raise MissingData(
                f"{homes[0] if homes else folder} has no {name} for {task.name}, which is not downloaded. "
                f"Get {task.source.origin}, and put it in {folder / task.source.archive}."
            )
        return file
    if not homes and _is_unpacked_here(task, folder):
        raise MissingData(f"{folder} has no {name}. Unpack all of {task.source.archive}.zip there.")
    # Downloads for a read-only data folder go to the user's cache.
    target = folder if os.access(folder, os.W_OK) or not folder.exists() else cache_folder()
    homes = homes or _homes(task, target)
    file = _search(homes, name)
    if file is None and download and all(home.name == hub_copy_name(task) for home in homes):
        from clue_ft.data.sources.download import download_task  # `requests` is slow to import

        download_task(task, target, needed=name, shown_folder=folder)
        homes = _homes(task, target)
        file = _search(homes, name)
    if file is None:
        place = homes[0] if homes else folder
        raise MissingData(f"{place} has no {name}. Put the official {task.source.archive}.zip in {folder}.")
    return file


def is_present(task: TaskConfig, folder: Path) -> bool:
    return bool(task.source.archive) and folder.is_dir() and bool(_homes(task, folder))


def open_zip(file: File, cure: str = "Get a fresh copy.") -> zipfile.Path:
    try:
        archive = zipfile.ZipFile(file if isinstance(file, Path) else io.BytesIO(read_bytes(file)))
    except (OSError, *ZIP_ERRORS) as error:
        raise UserError(f"Cannot open {file} as a zip: {first_line(error)}. {cure}") from error
    archive.filename = str(file)
    return zipfile.Path(archive)


def _homes(task: TaskConfig, folder: Path) -> list[Path]:
    """The folders and zips that hold this task's data, in order of preference."""
    if folder.is_file():
        return [folder]
    archive = task.source.archive
    names = [archive, f"{archive}.zip", archive.removesuffix("_public"), task.name, hub_copy_name(task)]
    if own := task.source.folder:
        # CLUE's folder tnews/ is not FewCLUE's, though both hold a test.json.
        names = [*names[:2], *(name for name in (f"datasets/{own}", own) if _is_unpacked_here(task, folder / name))]
    return [folder / name for name in dict.fromkeys(names) if (folder / name).exists()]


def _is_unpacked_here(task: TaskConfig, folder: Path) -> bool:
    return any((folder / name).is_file() for name in (*task.files("train"), *task.files("dev")))


def _search(homes: list[Path], name: str, inside: str | None = None) -> File | None:
    for home in homes:
        matches = [file for file in _walk(home, _MAX_DEPTH) if file.name == name]
        if inside:  # a repository may hold further copies beside its baselines
            paths = {Path(str(file)): file for file in matches}
            own = sorted((path for path in paths if path.parent.name == inside), key=lambda path: len(path.parts))
            matches = [paths[path] for path in own[:1]]
        if len(matches) > 1:
            raise UserError(f"{home} holds {name} twice: {matches[0]} and {matches[1]}. Remove one.")
        if matches:
            return matches[0]
    return None


def _walk(place: File, depth: int) -> Iterator[File]:
    entries: list[File] = list((place if place.is_dir() else open_zip(place)).iterdir())
    names = {entry.name for entry in entries}
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        # A zip that lies beside its own unpacked content would make every file ambiguous.
        unpacked = entry.stem in names or any(name.endswith(".json") for name in names)
        if entry.is_dir() or (entry.suffix == ".zip" and not unpacked):
            yield from _walk(entry, depth - 1) if depth else ()
        else:
            yield entry
