"""Predict with a finished run. Without --input it predicts the whole test set into the run's folder."""

import argparse
import sys

from clue_ft.cli.options import add_data_dir, path
from clue_ft.errors import UserError
from clue_ft.files import write_text
from clue_ft.run_folder import RunFolder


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
    add_data_dir(parser, default="the run's own")


def main(arguments: argparse.Namespace) -> int:
    folder = RunFolder.open(arguments.run)
    if arguments.input and arguments.output and arguments.input.resolve() == arguments.output.resolve():
        raise UserError(f"--output would overwrite the input, {arguments.input}. Choose another file.")
    if arguments.probabilities and not arguments.input:
        raise UserError("--probabilities needs --input. Those of the test set are in the run's scores/ folder.")
    from clue_ft.predict import predict_file, predict_test

    written = arguments.output
    if arguments.input:
        text = predict_file(folder, arguments.input, arguments.output, arguments.probabilities)
    else:
        file = predict_test(folder, arguments.data_dir, arguments.test_version, arguments.diagnostics)
        text, written = file.read_text(encoding="utf-8"), written or file
        if arguments.output:
            write_text(arguments.output, text)
    sys.stdout.write(f"Wrote {written}\n" if written else text)
    return 0
