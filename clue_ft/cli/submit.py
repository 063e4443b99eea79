"""Pack each task's best config, or an ensemble, into a zip for cluebenchmarks.com, and check it."""

import argparse

from clue_ft.cli.options import add_board, add_data_dir, add_runs, path
from clue_ft.config.catalog import load_board
from clue_ft.config.schema import SELECTIONS
from clue_ft.leaderboard.submit import submit
from clue_ft.results.folder import find_runs
from clue_ft.utils.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    add_runs(parser)
    add_board(parser)
    parser.add_argument("--output", type=path, default="submit.zip", metavar="FILE", help="(%(default)s)")
    parser.add_argument(
        "--select",
        choices=SELECTIONS,
        default="best",
        help="best (the default): a run of the config with the best mean over seeds. ensemble: the average of each "
        "model's best config. weighted: all configs, by weights fitted on dev. final: the runs of data.train_on_dev",
    )
    parser.add_argument("--every-config", action="store_true", help="let a model's other configs into the ensemble")
    parser.add_argument("--unofficial", action="store_true", help="accept predictions made on other test files")
    add_data_dir(parser, default="the runs' own; an ensemble's dev score needs it")


def main(arguments: argparse.Namespace) -> int:
    if arguments.every_config and arguments.select not in ("ensemble", "weighted"):
        raise UserError("--every-config needs --select ensemble.")
    options = {name: getattr(arguments, name) for name in ("select", "every_config", "data_dir", "unofficial")}
    print(submit(find_runs(arguments.runs), load_board(arguments.board), arguments.output, **options))
    return 0
