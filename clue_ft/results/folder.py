"""A run's folder: its file names, its lock, and reading it back. docs/runs.md describes the format."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from clue_ft.config.schema import Config
from clue_ft.config.serialization import from_yaml, read_flat
from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.files import PARTIAL, cannot_write, checksum, remove, write_json
from clue_ft.utils.values import group_by

FORMAT = 1


@dataclass(frozen=True)
class Provenance:
    """What a file of test predictions was made from."""

    sha256: str  # of the predictions, so that a file that was replaced is noticed
    fingerprint: str
    rows: int
    unofficial: str | None  # why the input was not the official test file


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / "config.yaml"
        self.result_file = path / "result.json"
        self.metrics_file = path / "metrics.jsonl"
        self.status_file = path / "status.json"
        self._lock_file = path / ".lock"
        self.provenance_file = path / "provenance.json"
        self.dev_predictions = self.predictions_file("dev")
        self.resampled_file = path / "scores" / "dev_resampled.npy"
        self.model = path / "model"
        self.checkpoints = path / "checkpoints"

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        """The finished run at `path`, or the only one below it."""
        runs = find_runs([path])
        if len(runs) > 1:
            raise UserError(f"{path} holds {len(runs)} runs. Name one of them, such as {runs[0].path}.")
        runs[0].result()
        return runs[0]

    @property
    def finished(self) -> bool:
        return self.result_file.is_file()

    def predictions_file(self, split: str) -> Path:
        return self.path / f"{split}_predictions.json"

    def scores_file(self, name: str) -> Path:
        return self.path / "scores" / f"{name}.npz"

    def test_scores_file(self, submission: str) -> Path:
        return self.scores_file(submission.removesuffix("_predict.json"))

    def weights(self) -> Path:
        if not self.model.is_dir():
            raise UserError(
                f"{self.path} no longer has its model/ folder, which sweep.keep_weights or `clean` may have removed. "
                "To get it back, delete the run's folder and run its command again."
            )
        return self.model

    def discard(self, part: Path) -> None:
        """Removes `model/` or `checkpoints/`, so that it is never seen half deleted."""
        remove(part.rename(self.path / f".{part.name}-{uuid.uuid4().hex[:8]}{PARTIAL}"))

    def log(self) -> list[dict[str, Any]]:
        try:
            return [json.loads(line) for line in self.metrics_file.read_text(encoding="utf-8").splitlines()]
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot read {self.metrics_file}: {first_line(error)}") from error

    def config(self) -> Config:
        return from_yaml(Config, self.config_file)

    def result(self) -> dict[str, Any]:
        result = _read_object(self.result_file)
        check_format(result.get("format"), self.result_file)
        return result

    def provenance(self) -> dict[str, Provenance]:
        entries = _read_object(self.provenance_file) if self.provenance_file.is_file() else {}
        try:
            return {name: Provenance(**entry) for name, entry in entries.items()}
        except TypeError as error:
            raise UserError(
                f"{self.provenance_file} is damaged. Delete it, and run `clue-ft predict` again."
            ) from error

    def record_provenance(self, name: str, fingerprint: str, rows: int, unofficial: str | None) -> None:
        entries = self.provenance() | {name: Provenance(checksum(self.path / name), fingerprint, rows, unofficial)}
        write_json(self.provenance_file, {name: asdict(entry) for name, entry in entries.items()})

    def is_locked(self) -> bool:
        """Whether a command is writing here. Unknown, and so false, without the right to write."""
        from filelock import FileLock, Timeout

        try:
            with FileLock(self._lock_file, timeout=0) if self._lock_file.is_file() else nullcontext():
                return False
        except OSError as error:
            return isinstance(error, Timeout)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other commands out. The system drops the lock when its process ends, however it ends."""
        from filelock import FileLock, Timeout  # slow to import, and readers need no lock

        lock = FileLock(self._lock_file, timeout=0.5)  # `is_locked` holds it for a moment
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise UserError(
                f"Another command is writing {self.path}. Wait for it, or set another output_dir."
            ) from None
        except OSError as error:
            raise cannot_write(self.path, error) from error
        try:
            for leftover in list(self.path.rglob(f".*{PARTIAL}")):
                remove(leftover)
            yield
        finally:
            lock.release()


def check_format(number: object, file: Path) -> None:
    if not isinstance(number, int):
        raise UserError(f"{file} has no format number, so clue_ft did not write it.")
    if number > FORMAT:
        raise UserError(f"{file} has format {number}, and this clue_ft reads up to {FORMAT}. Upgrade clue_ft.")


def find_runs(roots: Iterable[Path]) -> list[RunFolder]:
    """Every finished run at or below the roots, once each."""
    runs: list[RunFolder] = []
    for root in roots:
        if not (finished := [folder for folder in find_folders([root]) if folder.finished]):
            raise UserError(
                f"There is no finished run in {root}. An unfinished one resumes when its command is run again."
            )
        runs += finished
    return _distinct(runs)


def find_folders(roots: Iterable[Path]) -> list[RunFolder]:
    """The same, with the unfinished runs."""
    found = []
    for root in roots:
        if not root.is_dir():
            raise UserError(f"{root} is not a folder. Name a run folder, or a folder above some.")
        for folder, children, files in os.walk(root, followlinks=True):
            children[:] = sorted(child for child in children if not child.startswith("."))
            if "config.yaml" in files and ("result.json" in files or _is_unfinished_run(Path(folder), files)):
                found.append(RunFolder(Path(folder)))
                children.clear()
    return _distinct(found)


def _is_unfinished_run(folder: Path, files: list[str]) -> bool:
    """Other programs' folders also hold a config.yaml, a log and checkpoints, and `clean` must leave those alone."""
    if not {"metrics.jsonl", "status.json", ".lock"} & set(files):
        return False
    with suppress(UserError):
        return {"task.reader", "model.path"} <= read_flat(folder / "config.yaml").keys()
    return False


def _distinct(folders: Iterable[RunFolder]) -> list[RunFolder]:
    return [alike[0] for alike in group_by(folders, lambda folder: folder.path.resolve()).values()]


def _read_object(file: Path) -> dict[str, Any]:
    try:
        value = json.loads(file.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise UserError(
            f"{file} is damaged ({first_line(error)}). Delete it and run the run's command again."
        ) from error
    if not isinstance(value, dict):
        raise UserError(f"{file} does not hold a JSON object, so clue_ft did not write it.")
    return value
