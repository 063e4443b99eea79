"""Weights that another run needs: as its start, its tokenizer, its teacher or a plug-in's argument.

Even a finished run needs them: its name comes from their content, so without them its command cannot find it.
A run keeps a file in `.needs/` for each, named by that content, so that either side may be moved or renamed.
"""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from clue_ft.config.schema import Config
from clue_ft.config.serialization import read_flat
from clue_ft.results.folder import RunFolder, find_folders, is_run
from clue_ft.results.naming import chosen_settings
from clue_ft.results.neighbours import known_runs, places_of, register
from clue_ft.results.origin import is_export
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import digest, real_path, reporting_write_errors, write_text
from clue_ft.utils.values import flatten

_KEYS_WITH_PATHS = ("model.tokenizer", "head.", "loss.", "methods.", "metrics.", "optimizer.", "schedule.")
_SAMPLED_BLOCKS = 64
_BLOCK_BYTES = 4096


def record_needs(folder: RunFolder, config: Config, checkpoint: Path, teachers: Sequence[RunFolder]) -> None:
    """Note, before a run trains, which runs and exports it reads."""
    settings = flatten(vars(config))
    named = [value for key, value in settings.items() if key.startswith(_KEYS_WITH_PATHS) and isinstance(value, str)]
    paths = [checkpoint, *checkpoint.glob("*.safetensors"), *(teacher.model for teacher in teachers)]
    paths += [Path(name) for name in map(os.path.expanduser, named) if os.path.exists(name)]  # noqa: PTH110 (any text)
    with reporting_write_errors(folder.needs):
        folder.needs.mkdir(exist_ok=True)
    for model in set(filter(None, map(_model_at, paths))):
        note = folder.needs / _mark(model)
        if not note.exists():
            write_text(note, str(folder.path.absolute()))
        if not is_export(model):
            _tie(note, RunFolder(model.parent))
        register(folder.path.parent)


def needed_runs(folders: Sequence[RunFolder], roots: Sequence[Path] = ()) -> dict[RunFolder, str]:
    """Those of the folders whose weights are needed, each with the reason. `roots` are further places to search."""
    holders = {real_path(folder.model): folder for folder in folders if folder.model.is_dir()}
    if not holders:
        return {}
    others = known_runs(real_path(folder.path).parent for folder in folders)
    others += find_folders(roots, nested=True)
    needed = {folder: reason for folder in holders.values() if (reason := _tied_to(folder))}
    for model, dependent in _dependents(list(holders), others):
        is_itself = real_path(dependent.path) == real_path(holders[model].path)
        if not is_itself and not _starts_from_a_twin(dependent, model):
            needed[holders[model]] = f"{dependent.path} needs it"
    return needed


def started_from(export: Path, output_dir: Path) -> RunFolder | None:
    """A run that needs the weights of this export."""
    mark = _mark(real_path(export))
    return next((run for run in known_runs([output_dir]) if (run.needs / mark).exists()), None)


def _dependents(models: list[Path], runs: list[RunFolder]) -> Iterator[tuple[Path, RunFolder]]:
    """Each of the `model/` folders with each of the runs that needs it."""
    marks = {model: _mark(model) for model in models}
    unrecorded = []
    for run in runs:
        with suppress(PermissionError):
            if not run.needs.is_dir():
                unrecorded.append(run)
            noted = {note.name for note in run.needs.glob("*")}
            links = [path for path in (run.model, *run.model.glob("*")) if path.is_symlink()]
            linked = set(map(_model_at, links))
            if noted or linked:
                yield from ((model, run) for model in models if marks[model] in noted or model in linked)
    if unrecorded:
        from clue_ft.results.inferred_needs import infer_needs  # which imports the hub's client

        yield from infer_needs(unrecorded, models, runs)


def _starts_from_a_twin(run: RunFolder, model: Path) -> bool:
    """Two studies may each have trained the same first stage, and then each needs only its own."""
    twin = real_path(run.path).parent / model.parent.name / "model"
    with suppress(UserError):
        starts = set(map(_model_at, places_of(str(read_flat(run.config_file).get("model.path")), run)))
        return twin != model and starts == {twin} and _mark(twin) == _mark(model)
    return False


def _model_at(path: Path) -> Path | None:
    """The run's `model/`, or the export, that a path names or lies in."""
    place = real_path(path)
    folder = place if place.is_dir() else place.parent
    if is_export(folder) or (folder.name == "model" and is_run(folder.parent)):
        return folder
    return real_path(folder / "model") if place.is_dir() and is_run(folder) else None


def _mark(model: Path) -> str:
    """Identify weights by blocks from all over them, since `clean` cannot wait to hash a terabyte.

    A run's settings count too, which tells a run that trained nothing from its start.
    """
    settings = None
    with suppress(UserError):
        settings = chosen_settings(read_flat(RunFolder(model.parent).config_file)) if not is_export(model) else None
    blocks = []
    for file in sorted(model.glob("*.safetensors")):
        with suppress(OSError), file.open("rb") as handle:
            last = max(0, file.stat().st_size - _BLOCK_BYTES)
            for number in range(_SAMPLED_BLOCKS + 1):
                handle.seek(last * number // _SAMPLED_BLOCKS)
                blocks.append(handle.read(_BLOCK_BYTES).hex())
    return digest([settings, blocks])


def _tie(note: Path, source: RunFolder) -> None:
    """Hard-link the note into the needed run, whose count of links then tells if the note still exists anywhere."""
    with suppress(OSError):  # on another file system, or in a read-only run, `known_runs` has to find the note
        if note.stat().st_nlink == 1:
            source.needed_by.mkdir(exist_ok=True)
            (source.needed_by / uuid.uuid4().hex[:8]).hardlink_to(note)


def _tied_to(folder: RunFolder) -> str | None:
    for tie in sorted(folder.needed_by.glob("*")):
        with suppress(OSError, ValueError):
            if tie.stat().st_nlink > 1:
                return f"the run that began as {tie.read_text(encoding='utf-8')} needs it. If not, delete {tie}"
    return None
