"""Compare finished runs: models by tasks beside published scores, or variants against a baseline, with p-values."""

import argparse

from clue_ft.cli.options import add_board, add_data_dir, add_runs, path
from clue_ft.config.catalog import load_board
from clue_ft.reports.formats import as_terminal
from clue_ft.reports.report import make_report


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
    report = make_report(
        arguments.runs,
        load_board(arguments.board),
        arguments.data_dir,
        baseline=arguments.baseline,
        configs=arguments.configs,
        compare=arguments.compare or (),
        output=arguments.output,
    )
    print(as_terminal(report.table), end="")
    if arguments.output:
        report.write(arguments.output)
        print(f"Wrote {arguments.output}")
    if arguments.figures:
        from clue_ft.reports.figures import save_figures  # which imports matplotlib

        for file in save_figures(report.study, arguments.figures, arguments.figure_format):
            print(f"Wrote {file}")
    return 0
