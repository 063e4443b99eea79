"""Predict with a finished run. Without --input it predicts the whole test set into the run's folder."""

import argparse
import sys

from clue_ft.cli.options import add_data_dir, add_encoding, path
from clue_ft.data.io.text import Dialect
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder
from clue_ft.results.outputs import is_predictions, record_output
from clue_ft.results.protection import check_output
from clue_ft.utils.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=path, help="a run folder")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--input", type=path, metavar="FILE", help="a table, or a file in the task's format")
    source.add_argument("--test-version", metavar="VERSION", help="1.1 or 1.0 (the run's own)")
    source.add_argument("--diagnostics", action="store_true", help="CLUE's diagnostics set, for an NLI run")
    parser.add_argument(
        "--output",
        type=path,
        metavar="FILE",
        help="where to write (with --input: stdout); .csv, .tsv, .xlsx or .parquet for a table",
    )
    parser.add_argument("--probabilities", action="store_true", help="give them also for a file in CLUE's format")
    parser.add_argument("--top-k", type=int, metavar="K", help="give only the K likeliest labels' probabilities")
    parser.add_argument("--header", action=argparse.BooleanOptionalAction, help="whether --input has one (guessed)")
    parser.add_argument("--delimiter", metavar="TEXT", help="between the cells of --input, such as tab (guessed)")
    parser.add_argument(
        "--quotes", action=argparse.BooleanOptionalAction, help="whether quotation marks quote its cells (guessed)"
    )
    parser.add_argument("--sheet", metavar="NAME", help="of a workbook with several tables, or all")
    parser.add_argument("--trust-code", action="store_true", help="let the run import the Python code that it names")
    add_encoding(parser, "--input")
    add_data_dir(parser, default="the run's own")


def main(arguments: argparse.Namespace) -> int:
    folder = RunFolder.open(arguments.run)
    if arguments.output:
        check_output(arguments.output, [FinishedRun(folder)], filter(None, [arguments.input]), [is_predictions])
    if arguments.output and arguments.output.suffix.lower() in (".xls", ".xlsm", ".ods"):
        raise UserError(f"Cannot write {arguments.output}. For a spreadsheet, end its name with .xlsx.")
    if arguments.top_k is not None and arguments.top_k < 1:
        raise UserError("--top-k takes a number of labels, from 1.")
    if (arguments.probabilities or arguments.top_k) and not arguments.input:
        raise UserError("--probabilities needs --input. Those of the test set are in the run's scores/ folder.")
    from clue_ft.inference.predict import RunPredictor, predict_file, predict_test
    from clue_ft.results.trust import Trust

    predictor = RunPredictor(folder, Trust(arguments.trust_code, "--trust-code"))
    output = arguments.output
    if arguments.input:
        dialect = Dialect(arguments.encoding, arguments.header, arguments.delimiter, arguments.quotes, arguments.sheet)
        text = predict_file(predictor, arguments.input, output, arguments.probabilities, arguments.top_k, dialect)
        sys.stdout.write(f"Wrote {output}\n" if output else text)
    else:
        written = predict_test(predictor, arguments.data_dir, arguments.test_version, arguments.diagnostics, output)
        print(f"Wrote {written}")
    if output:
        record_output(output, "predictions")
    return 0
