"""A finished run's predictions for its test split, the diagnostics set, or any file."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from clue_ft.answers.base import Decoding
from clue_ft.answers.registry import answer_type_of
from clue_ft.answers.scores import Scores
from clue_ft.answers.submission import format_predictions
from clue_ft.config.catalog import load_diagnostics
from clue_ft.config.schema import DataConfig, TaskConfig
from clue_ft.data.examples import Example
from clue_ft.data.io.export import TABLE_ENDINGS, write_table
from clue_ft.data.io.tables import Sheet
from clue_ft.data.io.text import GUESSED, Dialect
from clue_ft.data.splits import Split, dialect_of, fingerprint, load_split, read_as, read_split, sample
from clue_ft.inference.presentation import as_dicts, as_table
from clue_ft.pipeline.build import load_predictor
from clue_ft.plugins.loading import NO_OBJECTS
from clue_ft.plugins.plugin import Plugins
from clue_ft.results.dev import scored_examples
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder
from clue_ft.results.predictions import save_test_predictions
from clue_ft.results.result import read_result
from clue_ft.results.stored_answers import check_edited_head
from clue_ft.results.trust import Trust, open_for_inference, trust_reader
from clue_ft.training.distributed import Distributed
from clue_ft.training.malloc import keeping_freed_memory
from clue_ft.training.precision import precision_or_fp32
from clue_ft.training.predictor import Predictor
from clue_ft.training.seeds import keeping_random_state
from clue_ft.utils.errors import MissingData, UserError
from clue_ft.utils.files import checksum, write_text

log = logging.getLogger(__name__)


class RunPredictor:
    """A finished run's model, loaded when it is first used."""

    def __init__(
        self, folder: RunFolder, trust: Trust, objects: Plugins = NO_OBJECTS, precision: str | None = None
    ) -> None:
        """By default in the precision that it trained in."""
        self.folder = folder
        self.config, self.plugins, self._is_edited = open_for_inference(folder, trust, objects)
        self.answer_type = answer_type_of(self.config.task)
        result = read_result(folder)
        self._precision = precision or precision_or_fp32(result.precision)
        self.decoding: Decoding = result.decoding
        self._loaded: Predictor | None = None
        self._trust = trust
        self._objects = objects

    def read(self, file: Path, dialect: Dialect = GUESSED) -> Split:
        """A file to predict, as the run's training file was read."""
        if self.config.task.reader_plugin.section and dialect != GUESSED:
            flag = next(name for name, value in dialect._asdict().items() if value is not None)
            raise UserError(f"--{flag} has no effect, since this run reads files with a function of its own.")
        self.load_reader()
        return read_split(self.config.task, [file], labelled=False, keep_records=True, dialect=dialect)

    def load_reader(self) -> None:
        """An edited reader must still yield what the run was given, or the model would see texts of another form."""
        task = self.config.task
        if task.reader_plugin.loaded or not trust_reader(task, self._trust, self._objects):
            return
        run = FinishedRun(self.folder)
        read = [name for name in run.splits if read_as(task, self.config.data, name) in task.reader_plugin.splits]
        try:
            if read:
                scored_examples(run, "dev" if "dev" in read else read[0], None, self._trust, self._objects)
        except MissingData:
            task.reader_plugin.loaded = None
            raise

    def __call__(self, examples: Sequence[Example]) -> Scores:
        # Made anew each time, since a run in between may have left Accelerate in another precision.
        distributed = Distributed(self._precision)
        if self._loaded is None:
            with keeping_random_state():
                self._loaded = load_predictor(
                    self.config, self.folder.model, examples[0], distributed, self.plugins, trained=True
                )
        predictor = Predictor(self._loaded.model, distributed, self.config.train.max_tokens)
        if self._is_edited:
            check_edited_head(FinishedRun(self.folder), lambda some: predictor(some, "check"))
            self._is_edited = False
        with keeping_freed_memory(distributed.device):
            scores = predictor(examples, "predict")
        return self.answer_type.with_decoding(scores, self.decoding)


def predict_file(
    predictor: RunPredictor, file: Path, output: Path | None, probabilities: bool, top_k: int | None, dialect: Dialect
) -> str:
    """Writes `output`, if there is one. Returns the text, which is empty for a table."""
    task, answer_type = predictor.config.task, predictor.answer_type
    split = predictor.read(file, dialect)
    for what, count in split.repairs.items():
        log.warning("%s: %s: %d", file, what, count)
    examples, scores = split.examples, predictor(split.examples)
    if output and output.suffix.lower() in TABLE_ENDINGS:
        write_table(output, *as_table(answer_type, examples, scores, split.records, top_k))
        return ""
    # A known task's own kind of file gets the leaderboard's format, which has no room for more.
    is_json = split.records and not isinstance(split.records[0].document, Sheet)
    if task.source.archive and is_json and not (probabilities or top_k):
        text = format_predictions(task, examples, scores)
    else:
        rows = as_dicts(answer_type, examples, scores, top_k)
        text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    if output:
        write_text(output, text)
    return text


def predict_test(
    predictor: RunPredictor, data_dir: str | None, version: str | None, diagnostics: bool, output: Path | None = None
) -> Path:
    """Predicts the whole set, whatever limit the run had, and files it in the run folder, where `submit` looks.

    It also goes to `output`, and there alone if the run has other predictions under its name. Returns the file to show.
    """
    folder, config = predictor.folder, predictor.config
    task = _diagnostics(config.task) if diagnostics else config.task
    data = DataConfig(
        dir=data_dir or config.data.dir,
        test_version=version or config.data.test_version,
        test_file=None if data_dir or version or diagnostics else config.data.test_file,
    )
    if data.test_file:
        data = replace(data, **dialect_of(config.data, "test")._asdict())
    if config.data.test_file and not data.test_file:  # the official file takes the place of the user's
        task = task.without_plugin()
    if "test" in task.reader_plugin.splits and (data.test_file or task.source.archive):
        predictor.load_reader()
    split = load_split(task, data, "test")
    if split is None:
        raise UserError(f"{folder.path} has no test set. Name a file with --input.")
    file = folder.path / task.test_set(data.test_version).submission
    with folder.locked():
        loss = _lost_by_replacing(folder, file, split)
        if loss and not output:
            raise UserError(
                f"{file} {loss}, and would be lost. Name another file with --output, or give the test file as --input. "
                "To put the new predictions into the run, where `submit` looks, move that file away first."
            )
        scores = predictor(split.examples)
        if loss:
            log.info("Keeping %s, which %s.", file, loss)
        else:
            save_test_predictions(folder, file.name, task, split, scores)
    if output:
        write_text(output, format_predictions(task, split.examples, scores))
    return output or file


def _lost_by_replacing(folder: RunFolder, file: Path, split: Split) -> str | None:
    """A run's predictions give way only to those for the same examples, or for the set that they are a sample of."""
    if not file.is_file():
        return None
    if provenance := folder.provenance().get(file.name):
        if checksum(file) != provenance.sha256:
            return "has been changed since it was predicted"
        is_same = fingerprint(sample(split.examples, provenance.rows)) == provenance.fingerprint
    else:
        own = read_result(folder).data.get("test")
        is_same = own is not None and fingerprint(sample(split.examples, own.examples)) == own.fingerprint
    return None if is_same else f"holds predictions for other examples than those now in {split.source}"


def _diagnostics(trained_on: TaskConfig) -> TaskConfig:
    task = load_diagnostics()
    if set(task.labels) != set(trained_on.labels):
        raise UserError(f"The diagnostics set needs a run of ocnli or cmnli, and this one is of {trained_on.name}.")
    return task
