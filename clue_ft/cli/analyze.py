"""Error analysis from saved scores: each class, calibration, slices, shortcuts, what changed, and suspect labels.

clue-ft analyze RUN
clue-ft analyze study/tnews-*-poly-seed* --against study/tnews-*-base-seed*
clue-ft analyze folds --suspects suspects.xlsx
"""

import argparse
import json
import logging
from pathlib import Path

from clue_ft.cli.options import add_data_dir, path
from clue_ft.inference.challenges import score_challenges
from clue_ft.plugins.plugin import import_plugin
from clue_ft.reports.analysis.analysis import Analysis, open_subjects
from clue_ft.reports.analysis.output import as_terminal, check_format, save_charts, write_analysis
from clue_ft.reports.analysis.spreadsheet import write_spreadsheet
from clue_ft.results.dev import DataAccess
from clue_ft.results.trust import Trust
from clue_ft.utils.errors import UserError
from clue_ft.utils.garbage import pausing_gc

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=path, help="a run, the seeds of one config, or a folder of either")
    parser.add_argument("--against", nargs="+", type=path, default=[], metavar="RUN", help="a baseline, named so too")
    parser.add_argument("--split", choices=("dev", "test_public"), default="dev", help="(%(default)s)")
    parser.add_argument("--by", metavar="COLUMN", help="slice by this column of the data", action="append", default=[])
    parser.add_argument(
        "--slice", metavar="MODULE.FUNCTION", help="slice by a function of an example", action="append", default=[]
    )
    parser.add_argument(
        "--challenge", metavar="NAME=FILE", help="also score this labelled file", action="append", default=[]
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, with every example listed")
    parser.add_argument("--output", type=path, metavar="FILE", help=".md, .tex or .txt")
    parser.add_argument("--figures", type=path, metavar="DIR", help="save the reliability and coverage plots")
    parser.add_argument("--figure-format", choices=("pdf", "png"), default="pdf", help="(%(default)s)")
    parser.add_argument(
        "--suspects", type=path, metavar="FILE", help="write the training rows to mend, as .xlsx or .csv"
    )
    parser.add_argument("--trust-code", action="store_true", help="import the reader or head that the run names")
    add_data_dir(parser, default="the run's own; it may also hold your own files, if they have moved")


@pausing_gc()
def main(arguments: argparse.Namespace) -> int:
    if arguments.output:
        check_format(arguments.output)
    functions = {
        name.rpartition(".")[2]: import_plugin("--slice", name, {}).function("example") for name in arguments.slice
    }
    trust = Trust(arguments.trust_code, "--trust-code")
    access = DataAccess(arguments.data_dir, trust)
    subject, baseline = open_subjects(arguments.runs, arguments.against, arguments.split, access)
    files = dict(map(_named_file, arguments.challenge))
    if len(files) < len(arguments.challenge):
        raise UserError("Two challenge sets have one name. Name each, as in --challenge NAME=FILE.")
    if files:
        score_challenges([*subject.runs, *(baseline.runs if baseline else ())], files, access, trust)
    if arguments.suspects:
        write_spreadsheet(subject, arguments.suspects)
    analysis = Analysis(subject, baseline, arguments.by, functions)
    print(json.dumps(analysis.as_json(), ensure_ascii=False) if arguments.json else as_terminal(analysis))
    if arguments.output:
        write_analysis(analysis, arguments.output)
    figures = save_charts(analysis, arguments.figures, arguments.figure_format) if arguments.figures else ()
    if arguments.figures and not analysis.calibration:
        log.warning("There is no figure to save. %s", analysis.absent["ece"])
    for file in filter(None, (arguments.suspects, arguments.output, *figures)):
        log.info("Wrote %s", file)
    return 0


def _named_file(text: str) -> tuple[str, Path]:
    """A file without a name goes by its own."""
    name, equals, file = text.partition("=")
    return (name, path(file)) if equals and not path(text).exists() else (path(text).stem, path(text))
