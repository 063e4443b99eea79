"""Pack each task's best run into a zip for cluebenchmarks.com, and check it."""

import argparse

from clue_ft.catalog import load_board
from clue_ft.cli.options import add_board, path
from clue_ft.leaderboard.submit import submit
from clue_ft.run_folder import find_runs


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=path, help="run folders, or folders above them")
    add_board(parser)
    parser.add_argument("--output", type=path, default="submit.zip", metavar="FILE", help="(%(default)s)")
    parser.add_argument("--select", choices=["best"], default="best", help="how to choose among a task's runs")
    parser.add_argument("--unofficial", action="store_true", help="accept predictions made on other test files")


def main(arguments: argparse.Namespace) -> int:
    print(submit(find_runs(arguments.runs), load_board(arguments.board), arguments.output, arguments.unofficial))
    return 0
