"""A finished run's predictions for its test split, the diagnostics set, or any file."""

from dataclasses import replace
from pathlib import Path

from clue_ft.catalog import load_diagnostics
from clue_ft.config import Config, DataConfig, TaskConfig
from clue_ft.data.splits import Split, load_split, read_split
from clue_ft.errors import UserError
from clue_ft.leaderboard.formats import format_predictions, save_test_predictions
from clue_ft.run_folder import RunFolder
from clue_ft.scoring.scores import Scores
from clue_ft.training.assembly import load_predictor
from clue_ft.training.world import World


def predict_file(folder: RunFolder, file: Path) -> str:
    config = folder.config()
    split = read_split(config.task, [file], labelled=False)
    return format_predictions(config.task, split.examples, _score(folder, config, split).answers())


def predict_test(folder: RunFolder, data_dir: str | None, version: str | None, diagnostics: bool) -> Path:
    """Predicts the whole set, whatever limit the run had, and files it in the run folder, where `submit` looks."""
    config = folder.config()
    task = _diagnostics(config.task) if diagnostics else config.task
    data = DataConfig(
        dir=data_dir or config.data.dir,
        test_version=version or config.data.test_version,
        test_file=None if data_dir or version or diagnostics else config.data.test_file,
    )
    split = load_split(task, data, "test")
    assert split is not None
    name = task.test_set(data.test_version).submission
    with folder.locked():
        save_test_predictions(folder, name, task, split, _score(folder, config, split))
    return folder.path / name


def _diagnostics(trained_on: TaskConfig) -> TaskConfig:
    task = load_diagnostics()
    if set(task.labels) != set(trained_on.labels):
        raise UserError(f"The diagnostics set needs a run of ocnli or cmnli, and this one is of {trained_on.name}.")
    return task


def _score(folder: RunFolder, config: Config, split: Split) -> Scores:
    if not folder.model.is_dir():
        raise UserError(f"{folder.path} no longer has its model/ folder.")
    # Whatever a run's config says, opening the run must not execute code that came with it.
    config.model = replace(config.model, path=str(folder.model), trust_remote_code=False)
    world = World("auto" if config.train.precision == "fp16" else config.train.precision)
    return load_predictor(config, folder.model, split.examples[0], world)(split.examples, "predict")
