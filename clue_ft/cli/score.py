"""Print the official metrics of a submission-format file as one JSON object."""

import argparse
import json
import logging
from contextlib import suppress
from dataclasses import replace

from clue_ft.answers.base import compute_metrics
from clue_ft.answers.registry import answer_type_of
from clue_ft.cli.options import add_data_dir, add_encoding, path
from clue_ft.config.catalog import load_task
from clue_ft.config.schema import AUTO, LATEST_RULES, DataConfig, TaskConfig
from clue_ft.data.splits import Split, load_split, read_as
from clue_ft.leaderboard.gold import answers_for
from clue_ft.results.finished import FinishedRun, show_share
from clue_ft.results.folder import RunFolder
from clue_ft.results.trust import Trust, trust_reader
from clue_ft.utils.errors import UserError

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task")
    parser.add_argument("predictions", type=path)
    against = parser.add_mutually_exclusive_group()
    against.add_argument("--split", help="test_public, or the FewCLUE split whose dev set is meant (0)")
    against.add_argument("--gold", metavar="FILE", help="a labelled file in the task's format (the dev split)")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="how to read --gold, as for training")
    parser.add_argument("--trust-code", action="store_true", help="let the run import the reader that it names")
    add_encoding(parser, "--gold")
    add_data_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    run = RunFolder(arguments.predictions.parent)
    task, data = _task_and_data(arguments, run)
    part = "dev"
    saved_parts = {run.predictions_file(name): name for name in ("dev", "test_public")}
    is_runs_own = arguments.predictions in saved_parts and run.finished and not arguments.gold
    if is_runs_own:
        data, part = run.config().data, saved_parts[arguments.predictions]  # it may have used a sample, or its own file
        task = task.with_columns(data.columns) if task.source.archive else task
        task = replace(task, metric=run.config().task.metric)
    if task.source.archive and run.finished and (is_runs_own or arguments.gold):
        saved = run.config().task
        task = replace(task, reader_plugin=saved.reader_plugin) if saved.name == task.name else task
    if arguments.split == "test_public":
        part = arguments.split
    elif arguments.split:
        data = replace(data, split=arguments.split)
    if read_as(task, data, part) in task.reader_plugin.splits and not task.reader_plugin.loaded:
        trust_reader(task, Trust(arguments.trust_code, "--trust-code"))
    gold = load_split(task, replace(data, dir=arguments.data_dir or data.dir), part)
    if gold is None:
        raise UserError(f"There is no {part} set to score {arguments.predictions} against. Name one with --gold.")
    if is_runs_own and not arguments.split:
        _check_run(FinishedRun(run), part, gold)
    if arguments.gold and not answer_type_of(task).keyed and not task.reader_plugin.section:
        gold = _with_ids_of_predict(gold, task, data)
    answers = answers_for(gold, arguments.predictions, task)
    metrics = compute_metrics(answer_type_of(task).reported_metrics(), answers, gold.examples)
    print(json.dumps({name: round(value, 3) for name, value in metrics.items()}))
    return 0


def _with_ids_of_predict(gold: Split, task: TaskConfig, data: DataConfig) -> Split:
    """`predict` takes ids from the index that pandas saved, where a labelled file's rows go by their positions."""
    with suppress(UserError):
        inputs = load_split(task, replace(data, test_file=data.dev_file), "test")
        if inputs and [each.texts for each in inputs.examples] == [each.texts for each in gold.examples]:
            examples = [own._replace(id=other.id) for own, other in zip(gold.examples, inputs.examples, strict=True)]
            return replace(gold, examples=examples)
    return gold


def _check_run(run: FinishedRun, part: str, gold: Split) -> None:
    """Rows are paired by position, so another set of the same size would be scored without complaint."""
    if gold.fingerprint != run.fingerprint(part):
        raise UserError(
            f"{gold.source} is not the {part} set that {run.folder.path.name} predicted: it has changed since. "
            "To score against it all the same, name it with --gold."
        )
    if leak := run.leak_on(part):
        cause = "the run trained on" if part == "dev" or run.public_leak == leak else "dev holds"
        log.warning("These scores are leaked: %s %s of %s.", cause, show_share(leak), part)


def _task_and_data(arguments: argparse.Namespace, run: RunFolder) -> tuple[TaskConfig, DataConfig]:
    """A user's own task is described by the run that made the file, or else by the gold file."""
    data = DataConfig(dev_file=arguments.gold, encoding=arguments.encoding, rules=LATEST_RULES)
    if not arguments.overrides:
        saved = run.config().task if run.finished and run.config_file.is_file() else None
        if saved and saved.name == arguments.task and not saved.source.archive:
            return saved, data
        if (task := load_task(arguments.task)).reader != AUTO:
            return task, data
    if not arguments.gold:
        raise UserError(f"Name the labelled file with --gold, or leave {arguments.predictions} in its run's folder.")
    from clue_ft.pipeline.configure import configure_data  # which is slow to import

    files = {"train_file": arguments.gold, "dev_file": arguments.gold}
    encoding = {"encoding": arguments.encoding} if arguments.encoding else {}
    config = configure_data(f"task={arguments.task}", *arguments.overrides, settings=[{"data": files | encoding}])
    return config.task, config.data
