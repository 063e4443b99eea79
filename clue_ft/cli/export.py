"""Write a run's model as a folder that works without clue_ft, and check it on dev.

clue-ft export RUN --output my-model
clue-ft export RUN --output my-model --format onnx --int8
"""

import argparse

from clue_ft.cli.options import add_data_dir, path
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=path, help="a run folder")
    parser.add_argument("--output", type=path, metavar="DIR", required=True, help="new, empty, or an unedited export")
    parser.add_argument("--format", choices=("transformers", "onnx"), help="(transformers, or with --int8, onnx)")
    parser.add_argument("--int8", action="store_true", help="quantize the ONNX model, to a quarter of the size")
    parser.add_argument("--examples", type=int, default=500, metavar="N", help="of dev, to check on (%(default)s)")
    parser.add_argument(
        "--demonstrations", action="store_true", help="let it hold the training examples of head.shots, as plain text"
    )
    parser.add_argument("--trust-code", action="store_true", help="let the run import the Python code that it names")
    add_data_dir(parser, default="the run's own")


def main(arguments: argparse.Namespace) -> int:
    run = FinishedRun(RunFolder.open(arguments.run))
    from clue_ft.export.export import Options, export  # which imports torch
    from clue_ft.results.trust import Trust

    format = arguments.format or ("onnx" if arguments.int8 else "transformers")
    options = Options(format, arguments.int8, arguments.examples, arguments.data_dir, arguments.demonstrations)
    print(export(run, arguments.output, options, Trust(arguments.trust_code, "--trust-code")))
    return 0
