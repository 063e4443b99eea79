"""Print the official metrics of a submission-format file as one JSON object."""

import argparse
import json
from dataclasses import replace

from clue_ft.catalog import load_task
from clue_ft.cli.options import add_data_dir, path
from clue_ft.config import DataConfig
from clue_ft.data.splits import load_split
from clue_ft.errors import UserError
from clue_ft.leaderboard.gold import answers_for
from clue_ft.run_folder import RunFolder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task")
    parser.add_argument("predictions", type=path)
    parser.add_argument("--gold", metavar="FILE", help="a labelled file in the task's format (the dev split)")
    add_data_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    task, data = load_task(arguments.task), DataConfig(dev_file=arguments.gold)
    run = RunFolder(arguments.predictions.parent)
    if arguments.predictions == run.dev_predictions and run.finished and not arguments.gold:
        data = run.config().data  # the run may have used a sample of dev, or a file of its own
    gold = load_split(task, replace(data, dir=arguments.data_dir or data.dir), "dev")
    if gold is None:
        raise UserError(f"The run in {run.path} skipped dev. Name the labelled file with --gold.")
    answers = answers_for(gold, arguments.predictions, task)
    from clue_ft.scoring.metrics import measure  # slow, so mistakes are reported first

    print(json.dumps({name: round(value, 3) for name, value in measure(task.metric, answers, gold.examples).items()}))
    return 0
