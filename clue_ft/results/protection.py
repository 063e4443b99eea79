"""Keeping a command's output from replacing a run's data, or the run itself."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from clue_ft.data.splits import SPLITS
from clue_ft.results.finished import FinishedRun
from clue_ft.utils.errors import UserError

_RUN_FILES = (
    "config.yaml",
    "result.json",
    "provenance.json",
    "metrics.jsonl",
    "*_predict*.json",
    "model/*",
    "scores/*",
)


def check_output(output: Path, runs: Iterable[FinishedRun], inputs: Iterable[Path] = ()) -> None:
    if output.is_dir():
        raise UserError(f"{output} is a folder. Name a file to write.")
    if not output.exists():
        return
    protected: dict[Path, str] = {}
    for run in runs:
        protected |= dict.fromkeys(_data_files(run), f"data of {run.folder.path.name}")
        if output.resolve().is_relative_to(run.folder.path.resolve()):
            own = (run.folder.path.glob(pattern) for pattern in _RUN_FILES)
            protected |= {file: "a part of the run" for files in own for file in files}
    for file, what in (protected | dict.fromkeys(inputs, "the input")).items():
        if file.exists() and output.samefile(file):
            raise UserError(f"The output would overwrite {what}, {output}. Choose another file.")


def _data_files(run: FinishedRun) -> Iterator[Path]:
    for split in SPLITS:
        own = run.config[f"data.{split}_file"] or []
        yield from map(Path, own if isinstance(own, list) else [own])
        for source in run.splits.get(split, {}).get("source", "").split(" and "):
            yield from (Path(source), *Path(source).parents)  # it may lie in a zip
