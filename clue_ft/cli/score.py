"""Print the official metrics of a submission-format file as one JSON object."""

import argparse
import json
import logging
from dataclasses import replace

from clue_ft.answers.base import compute_metrics
from clue_ft.answers.registry import answer_type_of
from clue_ft.cli.options import add_data_dir, add_encoding, path
from clue_ft.config.catalog import load_task
from clue_ft.config.schema import AUTO, LATEST_RULES, DataConfig, TaskConfig
from clue_ft.data.infer_task import infer_task, with_columns
from clue_ft.data.io.text import Dialect
from clue_ft.data.splits import Split, load_split
from clue_ft.leaderboard.gold import answers_for
from clue_ft.results.finished import FinishedRun, show_share
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import UserError

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task")
    parser.add_argument("predictions", type=path)
    against = parser.add_mutually_exclusive_group()
    against.add_argument("--split", help="test_public, or the FewCLUE split whose dev set is meant (0)")
    against.add_argument("--gold", metavar="FILE", help="a labelled file in the task's format (the dev split)")
    add_encoding(parser, "--gold")
    add_data_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    run = RunFolder(arguments.predictions.parent)
    task = _task(arguments, run)
    data = DataConfig(dev_file=arguments.gold, encoding=arguments.encoding, rules=LATEST_RULES)
    part = "dev"
    saved_parts = {run.predictions_file(name): name for name in ("dev", "test_public")}
    is_runs_own = arguments.predictions in saved_parts and run.finished and not arguments.gold
    if is_runs_own:
        data, part = run.config().data, saved_parts[arguments.predictions]  # it may have used a sample, or its own file
        task = with_columns(task, data.columns) if task.source.archive else task
        task = replace(task, metric=run.config().task.metric)
    if arguments.split == "test_public":
        part = arguments.split
    elif arguments.split:
        data = replace(data, split=arguments.split)
    gold = load_split(task, replace(data, dir=arguments.data_dir or data.dir), part)
    if gold is None:
        raise UserError(f"There is no {part} set to score {arguments.predictions} against. Name one with --gold.")
    if is_runs_own and not arguments.split:
        _check_run(FinishedRun(run), part, gold)
    answers = answers_for(gold, arguments.predictions, task)
    metrics = compute_metrics(answer_type_of(task).reported_metrics(), answers, gold.examples)
    print(json.dumps({name: round(value, 3) for name, value in metrics.items()}))
    return 0


def _check_run(run: FinishedRun, part: str, gold: Split) -> None:
    """Rows are paired by position, so another set of the same size would be scored without complaint."""
    if gold.fingerprint != run.fingerprint(part):
        raise UserError(
            f"{gold.source} is not the {part} set that {run.folder.path.name} predicted: it has changed since. "
            "To score against it all the same, name it with --gold."
        )
    if leak := run.leak_on(part):
        log.warning("These scores are leaked: the run trained on %s of %s.", show_share(leak), part)


def _task(arguments: argparse.Namespace, run: RunFolder) -> TaskConfig:
    """A user's own task is described by the run that made the file, or else by the gold file."""
    if (
        run.finished
        and run.config_file.is_file()
        and (saved := run.config().task).name == arguments.task
        and not saved.source.archive
    ):
        return saved
    task = load_task(arguments.task)
    if task.reader != AUTO:
        return task
    if not arguments.gold:
        raise UserError(f"Name the labelled file with --gold, or leave {arguments.predictions} in its run's folder.")
    return infer_task(task, [path(arguments.gold)], AUTO, Dialect(arguments.encoding))[0]
