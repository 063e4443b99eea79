"""A run's folder: its file names, its lock, and reading it back. docs/runs.md describes the format."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from clue_ft.config.schema import Config
from clue_ft.config.serialization import from_yaml, read_flat
from clue_ft.results.migrations import upgrade_config
from clue_ft.utils.errors import Busy, UserError, first_line
from clue_ft.utils.files import checksum, is_scratch, real_path, remove, reporting_write_errors, write_json
from clue_ft.utils.values import group_by

FORMAT = 1

# The names that a run writes, in its folder and in its two large parts. Any other is the user's.
_OWN_ENTRIES = re.compile(
    r"config\.yaml|(result|status|provenance|sources|tuned|demonstrations|challenges)\.json|metrics\.jsonl"
    r"|(trained_on|chosen_on|read_unlabeled)\.npy"
    r"|(dev|test_public)_predictions\.json|model|checkpoints|scores|wandb|wandb-id|tensorboard"
    r"|\.lock|\.needs|\.needed-by"
)
_MODEL_ENTRIES = re.compile(
    r"(config|generation_config|tokenizer|tokenizer_config|special_tokens_map|added_tokens|vocab|origin)\.json"
    r"|(head|trained_layer|model(-\d+-of-\d+)?)\.safetensors|pytorch_model(-\d+-of-\d+)?\.bin|[\w.]+\.index\.json|trained_on\.npy"
    r"|(vocab|merges)\.txt|(spiece|sentencepiece\.bpe|spm|tokenizer)\.model|\w+\.tiktoken"
    r"|chat_template\.jinja|additional_chat_templates"
)
_CHECKPOINT_ENTRIES = re.compile(r"(step|best)-\d+\.safetensors|teacher(-unlabeled)?\.npz|transformed\.npy|trial")
_LITTER = ("__pycache__", ".DS_Store", "Thumbs.db")  # made by merely looking at a folder, or using it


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
        self.sources_file = path / "sources.json"
        self.trained_on = path / "trained_on.npy"
        self.chosen_on = path / "chosen_on.npy"
        self.read_unlabeled = path / "read_unlabeled.npy"
        self.challenges_file = path / "challenges.json"
        self.model = path / "model"
        self.checkpoints = path / "checkpoints"
        self.needs = path / ".needs"
        self.needed_by = path / ".needed-by"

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

    def owns(self, name: str) -> bool:
        """Whether the entry of this name in the run's folder is the run's, or would be taken for the run's."""
        is_prediction = name.endswith("_predict.json") and (self.path / name).exists()
        return is_prediction or bool(_OWN_ENTRIES.fullmatch(name.lower()))  # some file systems ignore case

    def additions(self, part: Path) -> list[Path]:
        """What the user has put into `model/` or `checkpoints/`."""
        is_own = is_model_file if part == self.model else lambda entry: _CHECKPOINT_ENTRIES.fullmatch(entry.name)
        return sorted(entry for entry in part.iterdir() if not (is_own(entry) or is_litter(entry)))

    def discard(self, part: Path) -> None:
        """Remove `model/` or `checkpoints/`, but for the user's additions. Of a link, only the link goes."""
        additions = self.additions(part) if part.is_dir() and not part.is_symlink() else []
        for path in set(part.iterdir()).difference(additions) if additions else [part]:
            remove(path)

    def leftovers(self) -> list[Path]:
        """The scratch files of commands that were killed here, and of any that is writing now."""
        places = (self.path, self.model, self.checkpoints, self.resampled_file.parent)
        return sorted(
            entry
            for place in places
            if place == self.path or not place.is_symlink()
            for entry in place.glob(".*")
            if is_scratch(entry)
        )

    def log(self) -> list[dict[str, Any]]:
        try:
            return [json.loads(line) for line in self.metrics_file.read_text(encoding="utf-8").splitlines()]
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot read {self.metrics_file}: {first_line(error)}") from error

    def config(self) -> Config:
        return upgrade_config(from_yaml(Config, self.config_file))

    def result(self) -> dict[str, Any]:
        """result.json as it is stored. `read_result` gives it checked and upgraded."""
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
        with reporting_write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise Busy(f"Another command is writing {self.path}. Wait for it, or set another output_dir.") from None
        try:
            for leftover in self.leftovers():
                remove(leftover)
            yield
        finally:
            lock.release()


def is_model_file(path: Path) -> bool:
    """Whether a checkpoint has a file of this name. A Python file counts if its settings or its other code name it."""
    if path.suffix != ".py":
        return bool(_MODEL_ENTRIES.fullmatch(path.name))
    mention = re.compile(rf'["-]{re.escape(path.stem)}\.\w+"|from \.{re.escape(path.stem)} import'.encode())
    sources = [*path.parent.glob("*config.json"), *path.parent.glob("*.py")]
    return any(mention.search(source.read_bytes()) for source in sources if source.is_file())


def is_litter(path: Path) -> bool:
    return path.name in _LITTER or is_scratch(path)


def check_format(number: object, file: Path, newest: int = FORMAT) -> None:
    if not isinstance(number, int):
        raise UserError(f"{file} has no format number, so clue_ft did not write it.")
    if number > newest:
        raise UserError(f"{file} has format {number}, and this clue_ft reads up to {newest}. Upgrade clue_ft.")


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


def find_folders(roots: Iterable[Path], nested: bool = False) -> list[RunFolder]:
    """The same, with the unfinished runs. `nested` also looks for runs inside the folders of others."""
    found: list[RunFolder] = []
    for root in roots:
        if not root.is_dir():
            raise UserError(f"{root} is not a folder. Name a run folder, or a folder above some.")
        found += _walk(root, nested)
    return _distinct(found)


def _walk(root: Path, nested: bool) -> Iterator[RunFolder]:
    """Follows links, but enters no folder twice, and none that lies above the root or above the link."""
    entered = set(real_path(root).parents)
    for folder, children, _ in os.walk(root, followlinks=True):
        place = real_path(Path(folder))
        if place in entered:
            children.clear()
            continue
        entered.add(place)
        children[:] = sorted(child for child in children if not child.startswith(".") and not _leads_up(place / child))
        if is_run(Path(folder)):
            yield (run := RunFolder(Path(folder)))
            children[:] = [child for child in children if nested and not run.owns(child)]


def _leads_up(path: Path) -> bool:
    return os.path.islink(path) and real_path(path) in path.parents  # noqa: PTH114 (Path raises without permission)


def is_run(folder: Path) -> bool:
    """Other programs' folders also hold a config.yaml, a log and checkpoints, and `clean` must leave those alone."""
    run = RunFolder(folder)
    with suppress(UserError, OSError):
        if not run.config_file.is_file():
            return False
        if run.finished:
            return True
        has_begun = any((folder / name).exists() for name in ("metrics.jsonl", "status.json", ".lock"))
        return has_begun and {"task.reader", "model.path"} <= read_flat(run.config_file).keys()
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
