"""Writing a split's predictions and scores into a run folder."""

from clue_ft.answers.scores import Scores
from clue_ft.answers.submission import format_predictions
from clue_ft.config.schema import TaskConfig
from clue_ft.data.splits import Split
from clue_ft.results.folder import RunFolder
from clue_ft.utils.files import write_text


def save_predictions(folder: RunFolder, part: str, task: TaskConfig, split: Split, scores: Scores) -> None:
    """For a labelled split: dev or test_public."""
    scores.save(folder.scores_file(part))
    write_text(folder.predictions_file(part), format_predictions(task, split.examples, scores))


def save_test_predictions(folder: RunFolder, name: str, task: TaskConfig, split: Split, scores: Scores) -> None:
    scores.save(folder.test_scores_file(name))
    write_text(folder.path / name, format_predictions(task, split.examples, scores))
    folder.record_provenance(name, split.fingerprint, len(split.examples), split.unofficial)
