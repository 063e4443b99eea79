"""Print the official metrics of a submission-format file as one JSON object."""

import argparse
import json
from dataclasses import replace

from clue_ft.catalog import load_task
from clue_ft.cli.options import add_data_dir, path
from clue_ft.config import AUTO, DataConfig
from clue_ft.data.own import describe
from clue_ft.data.splits import load_split
from clue_ft.errors import UserError
from clue_ft.leaderboard.gold import answers_for
from clue_ft.run_folder import RunFolder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task")
    parser.add_argument("predictions", type=path)
    against = parser.add_mutually_exclusive_group()
    against.add_argument("--split", help="test_public, or the FewCLUE split whose dev set is meant (0)")
    against.add_argument("--gold", metavar="FILE", help="a labelled file in the task's format (the dev split)")
    add_data_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    run, data, part = RunFolder(arguments.predictions.parent), DataConfig(dev_file=arguments.gold), "dev"
    config = run.config() if run.finished and run.config_file.is_file() else None
    if config and config.task.name == arguments.task and not config.task.source.archive:
        task = config.task  # a user's own is described nowhere else
    elif (task := load_task(arguments.task)).reader == AUTO:
        if not arguments.gold:
            raise UserError(
                f"Name the labelled file with --gold, or leave {arguments.predictions} in its run's folder."
            )
        task = describe(task, path(arguments.gold), AUTO)[0]
    if config and not arguments.gold:
        for own in ("dev", "test_public"):
            if arguments.predictions == run.predictions_file(own):
                data, part = config.data, own  # the run may have used a sample, or a file of its own
                task = replace(task, fields=task.fields | config.task.fields)
    if arguments.split:
        data, part = (
            (data, "test_public") if arguments.split == "test_public" else (replace(data, split=arguments.split), part)
        )
    gold = load_split(task, replace(data, dir=arguments.data_dir or data.dir), part)
    if gold is None:
        raise UserError(f"There is no {part} set to score {arguments.predictions} against. Name one with --gold.")
    answers = answers_for(gold, arguments.predictions, task)
    from clue_ft.scoring.metrics import measure  # slow, so mistakes are reported first

    print(json.dumps({name: round(value, 3) for name, value in measure(answers, gold.examples).items()}))
    return 0
