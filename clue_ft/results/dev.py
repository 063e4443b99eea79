"""A finished run's labelled examples and scores. The folder holds no data, so the examples are read again."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from clue_ft.answers.scores import Scores
from clue_ft.config import catalog
from clue_ft.config.schema import TARGET, DataConfig, TaskConfig
from clue_ft.data.examples import Answer, Example
from clue_ft.data.splits import SPLITS, Split, find_files, load_split, read_as, read_files
from clue_ft.plugins.loading import NO_OBJECTS
from clue_ft.plugins.plugin import Plugins
from clue_ft.results.finished import DEV, PUBLIC, FinishedRun
from clue_ft.results.trust import Trust, trust_reader
from clue_ft.utils.errors import MissingData, UserError
from clue_ft.utils.values import group_by

_NAME_FIELDS = ("label_desc", "label_des")  # TNEWS's and IFLYTEK's


@dataclass
class SourceRows:
    """The rows of a file that has one for each example, with all their columns. Empty for any other."""

    cells: list[dict[str, Any]]
    examples: list[Example | None]  # None for a row that was skipped
    faults: Sequence[str] = ()  # of those, and of any that were too broken to have cells

    def places_of(self, examples: Sequence[Example]) -> list[int]:
        """The row of each. Copies with one id and one answer take the rows in turn."""
        rows = group_by(range(len(self.examples)), lambda row: _identity(self.examples[row]))
        turns = {key: iter(own) for key, own in rows.items()}
        return [next(turns[_identity(example)]) for example in examples]

    def cells_of(self, examples: Sequence[Example]) -> list[dict[str, Any]]:
        return [self.cells[row] for row in self.places_of(examples)] if self.cells else []


@dataclass
class DataAccess:
    """Finds the very examples that a run had. Nothing is downloaded, and a user's reader needs `trust`."""

    data_dir: str | None = None
    trust: Trust | None = None
    objects: Plugins = field(default_factory=dict)

    def examples(self, run: FinishedRun, split: str) -> list[Example]:
        return [example for part in run.parts for example in self._find(part, split)[2].examples]

    def rows(self, run: FinishedRun, split: str) -> SourceRows:
        """Of the file that the split came from, also those that it does not hold."""
        task, data, _ = self._find(run, split)
        whole = read_as(task, data, split)
        if whole in task.reader_plugin.splits:
            return SourceRows([], [])
        files = find_files(task, data, whole, download=False)
        read = read_files(files, task.without_plugin(), data, whole, keep_records=True)
        fates = read.fates
        if not all(
            isinstance(getattr(row, "value", None), dict) and isinstance(made, Example | None) for row, made in fates
        ):
            return SourceRows([], [])
        return SourceRows([row.value for row, _ in fates], [made for _, made in fates], read.skipped)

    def trust_reader(self, run: FinishedRun, task: TaskConfig) -> bool:
        """Import the task's reader, if it has one. Returns whether its code has changed since the run."""
        if task.reader_plugin.section and self.trust is None:
            raise MissingData(
                f"The data of {run.folder.path.name} is read by its own code, {task.reader_plugin.section[TARGET]}, "
                "which this command does not import. `clue-ft analyze RUN --trust-code` does, and so does "
                "load(RUN, trust_code=True).dev() in Python."
            )
        try:
            return self.trust is not None and trust_reader(task, self.trust, self.objects)
        except UserError as error:
            raise MissingData(str(error)) from error

    def relocated(self, file: str) -> Path:
        """A user's own file, or its namesake in `data_dir`."""
        moved = Path(self.data_dir or "").expanduser() / Path(file).name
        return moved if self.data_dir and moved.is_file() else Path(file)

    def _find(self, run: FinishedRun, name: str) -> tuple[TaskConfig, DataConfig, Split]:
        try:
            config = run.folder.config()
        except UserError as error:
            raise MissingData(str(error)) from error
        has_reader = read_as(config.task, config.data, name) in config.task.reader_plugin.splits
        is_edited = has_reader and self.trust_reader(run, config.task)
        task = replace(config.task, slices=slices_of(run))
        for data in self._places(config.data):
            with suppress(UserError):
                split = load_split(task, data, name, download=False)
                if split and split.fingerprint == run.fingerprint(name):
                    return task, data, split
        is_own = config.data.own_files(read_as(config.task, config.data, name))
        cure = f"{'Put it back, or name' if is_own else 'Name'} the folder that holds it with --data-dir"
        if is_edited:
            cure = f"Its reader has been edited since. Restore {task.reader_plugin.section[TARGET]}, or train again"
        raise MissingData(
            f"The {name} set of {run.folder.path.name}, {run.splits[name].source}, is gone or changed. {cure}."
        )

    def _places(self, data: DataConfig) -> Iterator[DataConfig]:
        if self.data_dir:
            files = {f"{name}_file": [str(self.relocated(file)) for file in data.own_files(name)] for name in SPLITS}
            moved: dict[str, Any] = {key: own if own[1:] else own[0] for key, own in files.items() if own}
            yield replace(data, dir=self.data_dir, **moved)
        yield data
        if data.dir is not None:
            yield replace(data, dir=None)


def dev_examples(
    run: FinishedRun, data_dir: str | None = None, trust: Trust | None = None, objects: Plugins = NO_OBJECTS
) -> list[Example]:
    if run.score is None:
        raise MissingData(f"{run.folder.path} skipped dev.")
    return scored_examples(run, DEV, data_dir, trust, objects)


def scored_examples(
    run: FinishedRun, split: str, data_dir: str | None, trust: Trust | None = None, objects: Plugins = NO_OBJECTS
) -> list[Example]:
    return DataAccess(data_dir, trust, objects).examples(run, split)


def _identity(example: Example | None) -> Hashable:
    return example and (example.id, example.texts, example.gold)


def label_names(run: FinishedRun, data_dir: str | None = None) -> dict[str, str]:
    """What the data calls each label, such as `news_world` for TNEWS's 113. Empty if it does not say."""
    config = run.folder.config()
    if not config.task.labels or config.task.reader != "texts" or config.task.reader_plugin.section:
        return {}
    task = replace(config.task, slices={name: name for name in _NAME_FIELDS})
    for folder in dict.fromkeys([data_dir or config.data.dir, config.data.dir, None]):
        with suppress(UserError):
            split = load_split(task, replace(config.data, dir=folder, limit_dev=None), "dev", download=False)
            examples = split.examples if split else []
            return {e.gold: name for e in examples for name in getattr(e, "slices", ()) if name}
    return {}


def slices_of(run: FinishedRun) -> dict[str, str]:
    """A run's config may be older than its task's slices."""
    saved = {
        key.removeprefix("task.slices."): name for key, name in run.config.items() if key.startswith("task.slices.")
    }
    return saved or (catalog.load_task(run.task).slices if run.task in catalog.options("task") else {})


def dev_answers(run: FinishedRun) -> list[Answer]:
    return run.answer_type.decode(dev_scores(run))


def dev_scores(run: FinishedRun) -> Scores:
    return saved_scores(run, DEV)


def saved_scores(run: FinishedRun, split: str) -> Scores:
    return Scores.concatenate([Scores.load(part.folder.scores_file(split), part.size(split)) for part in run.parts])


def check_scores(run: FinishedRun) -> None:
    """Raises UserError if the saved scores of a labelled split cannot be read."""
    for split in (DEV, PUBLIC):
        if run.score_on(split) is not None:
            saved_scores(run, split)
