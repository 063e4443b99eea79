"""Compare finished runs: models by tasks beside published scores, or variants against a baseline, with p-values."""

import argparse

from clue_ft.cli.options import add_board, add_data_dir, add_runs, path
from clue_ft.config.catalog import load_board
from clue_ft.reports.baseline import baseline_table
from clue_ft.reports.comparison import describe_difference, find_pair
from clue_ft.reports.formats import as_terminal
from clue_ft.reports.output import check_ending, write_report
from clue_ft.reports.table import Study, configs_table, models_table
from clue_ft.results.dev import dev_examples
from clue_ft.results.finished import read_runs
from clue_ft.utils.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    add_runs(parser)
    parser.add_argument("--output", type=path, metavar="FILE", help=".html, .md, .tex, .csv or .txt (the terminal)")
    parser.add_argument("--baseline", metavar="VARIANT", help="test each other variant's difference from this one")
    parser.add_argument("--configs", action="store_true", help="a row for each config, and not for each model")
    parser.add_argument("--compare", nargs=2, type=path, metavar="RUN", help="test the gap between two runs' configs")
    parser.add_argument("--figures", type=path, metavar="DIR", help="save the curves, and the score by each swept key")
    parser.add_argument("--figure-format", choices=("pdf", "png"), default="pdf", help="(%(default)s)")
    add_board(parser)
    add_data_dir(parser, default="the runs' own; the page and the tests of significance read dev")


def main(arguments: argparse.Namespace) -> int:
    if output := arguments.output:
        check_ending(output)
    if arguments.baseline is not None and arguments.configs:
        raise UserError("--baseline and --configs are two different tables. Ask for one at a time.")
    runs = read_runs([*arguments.runs, *(arguments.compare or ())])
    study = Study(runs, load_board(arguments.board), arguments.data_dir)
    if arguments.baseline is not None:
        table = baseline_table(study, arguments.baseline, arguments.data_dir)
    else:
        table = configs_table(study, list(study.tasks)) if arguments.configs else models_table(study)
    comparison = None
    if arguments.compare:
        pair = find_pair(study, arguments.compare)
        comparison = describe_difference(study, pair, dev_examples(pair[0].best, arguments.data_dir))
        table.notes.append(comparison)
    print(as_terminal(table), end="")
    if output:
        write_report(output, study, table, arguments.data_dir, comparison)
        print(f"Wrote {output}")
    if arguments.figures:
        from clue_ft.reports.figures import save_figures  # which imports matplotlib

        for file in save_figures(study, arguments.figures, arguments.figure_format):
            print(f"Wrote {file}")
    return 0
