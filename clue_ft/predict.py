"""A finished run's predictions for its test split, the diagnostics set, or any file."""

import logging
from collections.abc import Sequence
from pathlib import Path

from clue_ft.catalog import load_diagnostics
from clue_ft.config import DataConfig, TaskConfig
from clue_ft.data.examples import Example
from clue_ft.data.export import TABLE_ENDINGS, write_table
from clue_ft.data.splits import load_split, read_split
from clue_ft.data.tables import is_table
from clue_ft.errors import UserError
from clue_ft.files import write_text
from clue_ft.leaderboard.formats import format_predictions, save_test_predictions
from clue_ft.presentation import as_lines, as_table
from clue_ft.run_folder import RunFolder
from clue_ft.scoring.scores import Scores
from clue_ft.training.assembly import load_predictor, reopened
from clue_ft.training.heap import keeping_freed_memory
from clue_ft.training.predictor import Predictor
from clue_ft.training.world import World

log = logging.getLogger(__name__)


class Scorer:
    """A finished run's model, loaded when it is first used."""

    def __init__(self, folder: RunFolder) -> None:
        self.config, self._weights = reopened(folder), folder.model
        self._loaded: Predictor | None = None

    def __call__(self, examples: Sequence[Example]) -> Scores:
        settings = self.config.train
        # Made anew each time, since a run in between may have left Accelerate in another precision.
        world = World("auto" if settings.precision == "fp16" else settings.precision)
        loaded = self._loaded = self._loaded or load_predictor(self.config, self._weights, examples[0], world)
        with keeping_freed_memory(world.device):
            return Predictor(loaded.encoder, loaded.head, world, settings.max_tokens)(examples, "predict")


def predict_file(folder: RunFolder, file: Path, output: Path | None, probabilities: bool) -> str:
    """Writes `output`, if there is one. Returns the text, which is empty for a table."""
    scorer = Scorer(folder)
    task = scorer.config.task
    split = read_split(task, [file], labelled=False, keep_records=True)
    for what, count in split.repairs.items():
        log.warning("%s: %s: %d", file, what, count)
    examples, scores = split.examples, scorer(split.examples)
    if output and output.suffix.lower() in TABLE_ENDINGS:
        write_table(output, *as_table(task, examples, scores, split.records))
        return ""
    if output and output.suffix.lower() in (".xls", ".xlsm", ".ods"):
        log.warning("%s gets JSON lines. For a spreadsheet, end its name with .xlsx.", output)
    # A known task's own kind of file gets the leaderboard's format, which has no room for more.
    is_plain = task.source.archive and not is_table(file) and not probabilities
    text = format_predictions(task, examples, scores.answers()) if is_plain else as_lines(task, examples, scores)
    if output:
        write_text(output, text)
    return text


def predict_test(folder: RunFolder, data_dir: str | None, version: str | None, diagnostics: bool) -> Path:
    """Predicts the whole set, whatever limit the run had, and files it in the run folder, where `submit` looks."""
    scorer = Scorer(folder)
    config = scorer.config
    task = _diagnostics(config.task) if diagnostics else config.task
    data = DataConfig(
        dir=data_dir or config.data.dir,
        test_version=version or config.data.test_version,
        test_file=None if data_dir or version or diagnostics else config.data.test_file,
    )
    split = load_split(task, data, "test")
    if split is None:
        raise UserError(f"{folder.path} has no test set. Name a file with --input.")
    name = task.test_set(data.test_version).submission
    with folder.locked():
        save_test_predictions(folder, name, task, split, scorer(split.examples))
    return folder.path / name


def _diagnostics(trained_on: TaskConfig) -> TaskConfig:
    task = load_diagnostics()
    if set(task.labels) != set(trained_on.labels):
        raise UserError(f"The diagnostics set needs a run of ocnli or cmnli, and this one is of {trained_on.name}.")
    return task
