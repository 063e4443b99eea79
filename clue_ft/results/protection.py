"""What an output may replace: an unchanged earlier output of its kind, unless it is a run's part or data."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from clue_ft.config.serialization import read_flat
from clue_ft.data.splits import FILES
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder, is_run
from clue_ft.results.neighbours import known_runs, places_of
from clue_ft.results.outputs import is_figure, is_predictions, is_report
from clue_ft.results.result import read_result
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import real_path, reporting_write_errors


def check_output(
    output: Path,
    runs: Iterable[FinishedRun],
    inputs: Iterable[Path] = (),
    replaces: Iterable[Callable[[Path], bool]] = (is_predictions, is_report, is_figure),
) -> None:
    """Refuse a file to write that is not the command's to replace.

    `runs` and `inputs` are what the command reads, and `replaces` recognises its earlier outputs.
    """
    with reporting_write_errors(output):
        if output.is_dir():
            raise UserError(f"{output} is a folder. Name a file to write.")
        check_outside_runs(output)
        if not output.is_file():
            return
        if what := _what_it_is(output, [run.folder for run in runs], inputs):
            raise UserError(f"The output would overwrite {what}, {output}. Choose another file.")
        if output.stat().st_size and not any(_passes(test, output) for test in replaces):
            raise UserError(
                f"The output would overwrite {output}, which is not an earlier output of this command, or has "
                "been changed or moved since. Choose another file, or delete that one first."
            )


def check_outside_runs(output: Path) -> None:
    """Refuse a place that is a run's own, whether or not anything is there yet."""
    for path in (Path(os.path.abspath(output)), real_path(output)):  # noqa: PTH100 (which must not follow links)
        for entry in (path, *path.parents):
            if RunFolder(entry.parent).owns(entry.name) and is_run(entry.parent):
                verb = "overwrite" if path.is_file() else "lie in"
                raise UserError(
                    f"The output would {verb} a part of the run {entry.parent.name}, {output}. Choose another place."
                )


def _passes(test: Callable[[Path], bool], file: Path) -> bool:
    with suppress(Exception):  # the file may hold anything, and each parser fails in its own way
        return test(file)
    return False


def _what_it_is(file: Path, runs: list[RunFolder], inputs: Iterable[Path]) -> str | None:
    """Why a file must stay even if it is an output, such as predictions that a run has then trained on."""
    if any(path.exists() and file.samefile(path) for path in inputs):
        return "the input"
    if not file.stat().st_mode & 0o222:
        return "a write-protected file"
    nearby = known_runs([file, *(run.path.parent for run in runs)])  # data often lies beside an output_dir
    for run in runs + nearby:
        places = (place for name in _files_read(run) for place in places_of(name, run))
        if any(map(file.samefile, places)):
            return f"data of {run.path.name}"
    return None


def _files_read(run: RunFolder) -> set[str]:
    """The paths in a run's config, and those of the data that it found by itself."""
    names: set[str] = set()
    with suppress(UserError):
        config = read_flat(run.config_file)
        keys = [f"data.{split}_file" for split in FILES] + ["model.tokenizer"]
        keys += [key for key in config if key.startswith(("head.", "loss.", "methods.", "metrics.", "per_task."))]
        for value in map(config.get, keys):
            names.update(item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str))
    with suppress(UserError):  # unfinished, or damaged
        for split in read_result(run).data.values():
            for source in map(Path, split.source.split(" and ")):
                names.add(str(source))
                names.update(str(above) for above in source.parents if above.suffix == ".zip")
    gone = [Path(name).parts for name in names if not os.path.exists(name)]  # noqa: PTH110 (any text)
    # The project may have moved, with its runs and its data, so any end of such a path counts.
    return names | {str(Path(*parts[start:])) for parts in gone for start in range(1, len(parts))}
