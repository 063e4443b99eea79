"""List all that is wrong with a submission zip. Needs no data, and downloads none."""

import argparse

from clue_ft.cli.options import add_board, add_data_dir, path
from clue_ft.config.catalog import load_board
from clue_ft.data.sources.locate import data_folder
from clue_ft.leaderboard.check import check_zip
from clue_ft.utils.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("zip", type=path)
    add_board(parser)
    add_data_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    if arguments.data_dir and not data_folder(arguments.data_dir).exists():
        raise UserError(f"--data-dir {arguments.data_dir} does not exist.")
    report = check_zip(arguments.zip, load_board(arguments.board), arguments.data_dir)
    print(report)
    return 1 if report.problems else 0
