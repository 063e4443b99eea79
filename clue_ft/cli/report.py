"""Compare finished runs: models by tasks, as mean ± sd over seeds, beside published scores."""

import argparse

from clue_ft.cli.options import add_board, add_data_dir, add_runs, path
from clue_ft.config.catalog import load_board
from clue_ft.reports.comparison import describe_difference, find_pair
from clue_ft.reports.formats import BY_ENDING, as_terminal
from clue_ft.reports.page import as_page
from clue_ft.reports.table import Study, configs_table, models_table
from clue_ft.results.dev import dev_examples
from clue_ft.results.finished import read_runs
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import write_text

_PAGES = (".html", ".htm")


def configure(parser: argparse.ArgumentParser) -> None:
    add_runs(parser)
    parser.add_argument("--output", type=path, metavar="FILE", help=".html, .md, .tex, .csv or .txt (the terminal)")
    parser.add_argument("--configs", action="store_true", help="a row for each config, and not for each model")
    parser.add_argument("--compare", nargs=2, type=path, metavar="RUN", help="test the gap between two runs' configs")
    add_board(parser)
    add_data_dir(parser, default="the runs' own; the page and --compare read dev")


def main(arguments: argparse.Namespace) -> int:
    output = arguments.output
    ending = output.suffix.lower() if output else ".txt"
    if ending not in (*_PAGES, *BY_ENDING):
        raise UserError(f"Cannot tell a format from {output}. End its name with .html, {', '.join(BY_ENDING)}.")
    study = Study(read_runs([*arguments.runs, *(arguments.compare or ())]), load_board(arguments.board))
    table = configs_table(study, list(study.tasks)) if arguments.configs else models_table(study)
    comparison = None
    if arguments.compare:
        pair = find_pair(study, arguments.compare)
        comparison = describe_difference(study, pair, dev_examples(pair[0].best, arguments.data_dir))
        table.notes.append(comparison)
    print(as_terminal(table), end="")
    if output:
        write_text(
            output, as_page(study, arguments.data_dir, comparison) if ending in _PAGES else BY_ENDING[ending](table)
        )
        print(f"Wrote {output}")
    return 0
