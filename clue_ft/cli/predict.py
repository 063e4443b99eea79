"""Predict with a finished run. Without --input it predicts the whole test set into the run's folder."""

import argparse
import sys

from clue_ft.cli.options import add_data_dir, add_encoding, path
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import write_text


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
    parser.add_argument("--trust-code", action="store_true", help="let the run import the Python code that it names")
    add_encoding(parser, "--input")
    add_data_dir(parser, default="the run's own")


def main(arguments: argparse.Namespace) -> int:
    folder = RunFolder.open(arguments.run)
    if arguments.input and arguments.output and arguments.input.resolve() == arguments.output.resolve():
        raise UserError(f"--output would overwrite the input, {arguments.input}. Choose another file.")
    if arguments.probabilities and not arguments.input:
        raise UserError("--probabilities needs --input. Those of the test set are in the run's scores/ folder.")
    from clue_ft.pipeline.predict import RunPredictor, predict_file, predict_test
    from clue_ft.pipeline.trust import Trust

    predictor, written = RunPredictor(folder, Trust(arguments.trust_code, "--trust-code")), arguments.output
    if arguments.input:
        text = predict_file(predictor, arguments.input, arguments.output, arguments.probabilities, arguments.encoding)
    else:
        file = predict_test(predictor, arguments.data_dir, arguments.test_version, arguments.diagnostics)
        text, written = file.read_text(encoding="utf-8"), written or file
        if arguments.output:
            write_text(arguments.output, text)
    sys.stdout.write(f"Wrote {written}\n" if written else text)
    return 0
