"""A finished run's labelled examples and scores. The folder holds no data, so the examples are read again."""

from contextlib import suppress
from dataclasses import replace

from clue_ft.answers.scores import Scores
from clue_ft.config import catalog
from clue_ft.config.schema import TARGET
from clue_ft.data.examples import Answer, Example
from clue_ft.data.splits import load_split, read_as
from clue_ft.plugins.loading import NO_OBJECTS
from clue_ft.plugins.plugin import Plugins
from clue_ft.results.finished import DEV, PUBLIC, FinishedRun
from clue_ft.results.trust import Trust, trust_reader
from clue_ft.utils.errors import MissingData, UserError

_NAME_FIELDS = ("label_desc", "label_des")  # TNEWS's and IFLYTEK's


def dev_examples(
    run: FinishedRun, data_dir: str | None = None, trust: Trust | None = None, objects: Plugins = NO_OBJECTS
) -> list[Example]:
    """A reader of the user's is imported only with `trust`."""
    if run.score is None:
        raise MissingData(f"{run.folder.path} skipped dev.")
    return scored_examples(run, DEV, data_dir, trust, objects)


def scored_examples(
    run: FinishedRun, split: str, data_dir: str | None, trust: Trust | None = None, objects: Plugins = NO_OBJECTS
) -> list[Example]:
    """From the first place that has the very examples that the run was scored on. Nothing is downloaded."""
    return [example for part in run.parts for example in _find(part, split, data_dir, trust, objects)]


def _find(run: FinishedRun, name: str, data_dir: str | None, trust: Trust | None, objects: Plugins) -> list[Example]:
    try:
        config = run.folder.config()
        has_reader = read_as(config.task, config.data, name) in config.task.reader_plugin.splits
        is_edited = has_reader and trust is not None and trust_reader(config.task, trust, objects)
    except UserError as error:
        raise MissingData(str(error)) from error
    if has_reader and trust is None:
        raise MissingData(
            f"The {name} set of {run.folder.path.name} is read by its own code, "
            f"{config.task.reader_plugin.section[TARGET]}, which this command does not import. "
            "In Python, load(RUN, trust_code=True).dev() does."
        )
    task = replace(config.task, slices=slices_of(run))
    for folder in dict.fromkeys([data_dir or config.data.dir, config.data.dir, None]):
        with suppress(UserError):
            split = load_split(task, replace(config.data, dir=folder), name, download=False)
            if split and split.fingerprint == run.fingerprint(name):
                return split.examples
    is_own = config.data.own_files(read_as(config.task, config.data, name))
    cure = "Put it back" if is_own else "Name the folder that holds it with --data-dir"
    if is_edited:
        cure = f"Its reader has been edited since. Restore {config.task.reader_plugin.section[TARGET]}, or train again"
    raise MissingData(
        f"The {name} set of {run.folder.path.name}, {run.splits[name].source}, is gone or changed. {cure}."
    )


def label_names(run: FinishedRun, data_dir: str | None = None) -> dict[str, str]:
    """What the data calls each label, such as `news_world` for TNEWS's 113. Empty if it does not say."""
    config = run.folder.config()
    if not config.task.labels or config.task.reader != "texts" or config.task.reader_plugin.section:
        return {}
    task = replace(config.task, slices={field: field for field in _NAME_FIELDS})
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
